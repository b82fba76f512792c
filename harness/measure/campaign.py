"""The order of work in a session: check, time, and store each run as soon as it is finished."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from harness.compare import compare_runs
from harness.store.files import Store
from harness.store.record import Environment, Mode, Run
from harness.submissions import Candidate
from harness.tasks import Shape

if TYPE_CHECKING:
    from harness.measure.ledger import Ledger
    from harness.measure.session import Referral, Session

GROUP = 12  # candidates that are finished before the next are begun


class Conditions(NamedTuple):
    environment: Environment
    mode: Mode
    shapes: Sequence[Shape]


class Campaign:
    """Each method takes candidates of one task, and the chosen shapes or none for the device's default."""

    def __init__(self, session: "Session", store: Store | None) -> None:
        self._session, self._store = session, store

    def conditions(self, candidate: Candidate, shapes: Sequence[Shape]) -> Conditions:
        session = self._session
        return Conditions(session.environment, session.mode, shapes or session.default_shapes(candidate.board))

    def check(self, candidates: Sequence[Candidate], shapes: Sequence[Shape]) -> list[Run]:
        return [run for group in _in_groups(candidates) for run in self._finish(self._checked(group, shapes)).values()]

    def first_to_pass(self, candidates: Sequence[Candidate], shapes: Sequence[Shape]) -> Candidate | None:
        return next((each for each in candidates if self._checked([each], shapes)[0].worst.passing), None)

    def sweep(self, candidates: Sequence[Candidate], shapes: Sequence[Shape]) -> list[Run]:
        return [run for group in _in_groups(candidates) for run in self._measure(group, shapes, None)]

    def duel(self, old: Candidate, news: Sequence[Candidate], shapes: Sequence[Shape], threshold: float) -> list[Run]:
        """Sample until it is settled whether each of `news` is faster. Returns old and new, pair after pair."""

        def open_shapes(runs: list[Run]) -> list[Shape]:
            return compare_runs(runs[0], runs[1], threshold).unsettled

        return [run for new in news for run in self._measure([old, new], shapes, open_shapes)]

    def _checked(self, candidates: Sequence[Candidate], shapes: Sequence[Shape]) -> list["Ledger"]:
        ledgers = self._session.ledgers(candidates, shapes)
        self._session.check(ledgers)
        return ledgers

    def _measure(
        self, candidates: Sequence[Candidate], shapes: Sequence[Shape], referral: "Referral | None"
    ) -> list[Run]:
        session, ledgers = self._session, self._checked(candidates, shapes)
        if referral and not shapes:
            session.survey(ledgers)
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
        runs = {ledger: self._session.scribe.run(ledger) for ledger in ledgers}
        if self._store:
            for run in runs.values():
                self._store.save(run)
        return runs


def _in_groups(candidates: Sequence[Candidate]) -> Iterator[Sequence[Candidate]]:
    return (candidates[start : start + GROUP] for start in range(0, len(candidates), GROUP))
