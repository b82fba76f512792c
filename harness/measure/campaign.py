"""The order of work in a session: check, time, and store each run as soon as it is finished."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from harness.compare import compare_runs
from harness.store.files import Store
from harness.store.record import Run
from harness.submissions import Candidate
from harness.tasks import Shape

if TYPE_CHECKING:
    from harness.measure.ledger import Ledger
    from harness.measure.session import Referral, Session

_GROUP = 12  # candidates that are finished before the next are begun


class Campaign:
    """Each method takes candidates of one task, and the chosen shapes or none for the device's default."""

    def __init__(self, session: "Session", store: Store | None) -> None:
        self._session, self._store = session, store

    def check(self, candidates: Sequence[Candidate], shapes: Sequence[Shape]) -> Iterator[Run]:
        for group in _in_groups(candidates):
            ledgers = self._session.ledgers(group, shapes)
            self._session.check(ledgers)
            yield from self._finish(ledgers).values()

    def sweep(self, candidates: Sequence[Candidate], shapes: Sequence[Shape]) -> Iterator[Run]:
        for group in _in_groups(candidates):
            yield from self._measure(group, shapes, None)

    def duel(self, old: Candidate, new: Candidate, shapes: Sequence[Shape], threshold: float) -> tuple[Run, Run]:
        """Sample until it is settled whether `new` is faster."""

        def open_shapes(runs: list[Run]) -> list[Shape]:
            comparison = compare_runs(runs[0], runs[1], threshold)
            # The overall verdict needs every shape from every process.
            wanted = ("inconclusive", "faster", "slower", "same")[: 4 if comparison.verdict == "inconclusive" else 1]
            return [row.shape for row in comparison.shapes if row.verdict in wanted]

        before, after = self._measure([old, new], shapes, open_shapes)
        return before, after

    def _measure(
        self, candidates: Sequence[Candidate], shapes: Sequence[Shape], referral: "Referral | None"
    ) -> list[Run]:
        session = self._session
        ledgers = session.ledgers(candidates, shapes)
        session.check(ledgers)
        groups = session.groups(ledgers)
        runs = self._finish(ledger for ledger in ledgers if not any(ledger in group for group in groups))
        for group in groups:
            try:
                session.time(group, referral if len(group) == 2 else None)
                session.profile(group)
            except KeyboardInterrupt:
                self._finish(ledger for ledger in group if ledger.rounds)
                raise
            runs |= self._finish(group)
        return [runs[ledger] for ledger in ledgers]

    def _finish(self, ledgers: Iterable["Ledger"]) -> dict["Ledger", Run]:
        runs = {ledger: self._session.run(ledger) for ledger in ledgers}
        if self._store:
            for run in runs.values():
                self._store.save(run)
        return runs


def _in_groups(candidates: Sequence[Candidate]) -> Iterator[Sequence[Candidate]]:
    return (candidates[start : start + _GROUP] for start in range(0, len(candidates), _GROUP))
