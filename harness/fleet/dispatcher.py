"""A campaign spread over a pool of devices. Results are stored here, as they arrive."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from operator import methodcaller
from typing import Any

from harness.fleet.errands import Errand, Pool
from harness.fleet.fairness import Leveller
from harness.measure.campaign import GROUP, Conditions
from harness.measure.progress import Progress
from harness.store.files import Store
from harness.store.record import Run
from harness.submissions import Candidate
from harness.tasks import Shape


class Dispatcher:
    """Has the methods of a Campaign."""

    def __init__(self, pool: Pool, progress: Progress, store: Store | None) -> None:
        self._pool, self._progress, self._store = pool, progress, store

    def conditions(self, candidate: Candidate, shapes: Sequence[Shape]) -> Conditions:
        return self._ask("Asking which device it is", methodcaller("conditions", candidate, shapes))

    def check(self, candidates: Sequence[Candidate], shapes: Sequence[Shape]) -> list[Run]:
        return self._gather("Checking", [methodcaller("check", batch, shapes) for batch in self._batches(candidates)])

    def duel(self, old: Candidate, news: Sequence[Candidate], shapes: Sequence[Shape], threshold: float) -> list[Run]:
        return self._gather("Comparing", [methodcaller("duel", old, [new], shapes, threshold) for new in news])

    def sweep(self, candidates: Sequence[Candidate], shapes: Sequence[Shape]) -> list[Run]:
        batches, anchor = self._batches(candidates), None
        if len(batches) > 1 and self._pool.devices > 1:
            anchor = self._ask("Choosing a common baseline", methodcaller("first_to_pass", candidates, shapes))
        if not anchor:
            return self._gather("Timing", [methodcaller("sweep", batch, shapes) for batch in batches])
        leveller = Leveller()

        def levelled(index: int, runs: list[Run]) -> list[Run]:
            baseline = runs[batches[index].index(anchor)] if anchor in batches[index] else runs.pop()
            return leveller.level(runs, baseline)

        anchored = [batch if anchor in batch else [*batch, anchor] for batch in batches]
        return self._gather("Timing", [methodcaller("sweep", batch, shapes) for batch in anchored], levelled)

    def _batches(self, candidates: Sequence[Candidate]) -> list[Sequence[Candidate]]:
        size = max(1, min(GROUP - 1, math.ceil(len(candidates) / self._pool.devices)))
        return [candidates[start : start + size] for start in range(0, len(candidates), size)]

    def _gather(
        self, title: str, errands: Sequence[Errand], adjust: Callable[[int, list[Run]], list[Run]] | None = None
    ) -> list[Run]:
        arrived = {}
        for index, runs in self._deliveries(title, errands):
            arrived[index] = adjust(index, runs) if adjust else runs
            for run in arrived[index] if self._store else ():
                self._store.save(run)  # type: ignore[union-attr]
        return [run for index in sorted(arrived) for run in arrived[index]]

    def _ask(self, title: str, errand: Errand) -> Any:
        ((_, answer),) = self._deliveries(title, [errand])
        return answer

    def _deliveries(self, title: str, errands: Sequence[Errand]) -> Iterator[tuple[int, Any]]:
        self._progress.stage(f"{title}, on {min(self._pool.devices, len(errands))} of the devices", len(errands))
        pending = {self._pool.submit(errand): index for index, errand in enumerate(errands)}
        failure = None
        for future in as_completed(pending):
            self._progress.step()
            if error := future.exception():
                failure = failure or error  # raised last, so that one bad card does not cost the others' results
                continue
            for warning in future.result().warnings:
                self._progress.warn(warning)
            yield pending[future], future.result().result
        if failure:
            raise failure
