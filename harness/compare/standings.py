"""Many runs in, one line per version out: its times, its score, and whether it may be ranked at all."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from harness.compare.causes import portable_clash
from harness.compare.unpaired import Conditions, conditions, identity
from harness.store.record import Run, ShapeResult
from harness.submissions.names import natural_key
from harness.tasks import Board, Shape
from harness.tasks.board import Value

Key = frozenset[tuple[str, Value]]  # a shape, hashable
SHORT_HASH = 10
_MODES = ("ranked", "benchmark", "unknown", "test")


def key(shape: Shape) -> Key:
    return frozenset(shape.items())


@dataclass(eq=False)
class Entry:
    """One version under one set of conditions."""

    name: str
    runs: list[Run]  # oldest first
    failure: Run | None = None
    results: dict[Key, ShapeResult] = field(default_factory=dict)  # each shape's newest time; none if it failed
    score: float | None = None

    @property
    def status(self) -> str:
        return self.failure.status if self.failure else "pass"

    @property
    def portable(self) -> bool:
        return any(result.portable for result in self.results.values())

    def us(self, shape: Key) -> float | None:
        return self.results[shape].us if shape in self.results else None

    def score_over(self, shapes: Sequence[Key]) -> float | None:
        times = [us for shape in shapes if (us := self.us(shape))]
        return self.runs[-1].board.score(times) if times and len(times) == len(shapes) else None

    def ratio_to(self, other: "Entry | None") -> float | None:
        """None where either has no score, or the two are not comparable."""
        if not (other and other.score and self.score):
            return None
        if any(
            portable_clash(other.results[shape], self.results[shape]) for shape in other.results.keys() & self.results
        ):
            return None
        return self.score / other.score


class Winner(NamedTuple):
    entry: Entry
    us: float


@dataclass(eq=False)
class Standings:
    """The versions whose times may be held against each other."""

    conditions: Conditions
    board: Board  # as the newest run knows it
    entries: list[Entry]  # in the order in which they were written, as far as names and dates tell
    shapes: list[Key]  # all that were timed, the official ones first
    scored: list[Key]  # what a score is made of

    @property
    def official(self) -> bool:
        return self.scored == [key(shape) for shape in self.board.counted(self.board.benchmarks)]

    @property
    def like_the_leaderboard(self) -> bool:
        """Whether the scores may be set beside the published ones."""
        return self.official and bool(self.board.published_us) and "MI355X" in self.conditions.device.upper()

    @cached_property
    def history(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.score]

    @cached_property
    def ranking(self) -> list[Entry]:
        return sorted(self.history, key=lambda entry: entry.score or 0)

    @cached_property
    def previous(self) -> dict[Entry, Entry]:
        return dict(zip(self.history[1:], self.history, strict=False))

    @property
    def best(self) -> Entry | None:
        return self.ranking[0] if self.ranking else None

    @cached_property
    def baseline(self) -> Entry | None:
        """The first version. Beating portable aiter means nothing, so that is the last resort."""
        return min(self.history, key=lambda entry: entry.portable, default=None)

    @cached_property
    def winners(self) -> dict[Key, Winner]:
        timed = {
            shape: [Winner(entry, us) for entry in self.entries if (us := entry.us(shape))] for shape in self.shapes
        }
        return {
            shape: min(rivals, key=lambda rival: (rival.us, rival.entry.score or math.inf))
            for shape, rivals in timed.items()
        }

    @property
    def dispatched_score(self) -> float | None:
        """The score of sending each shape to the version that is best at it."""
        if not self.scored or any(shape not in self.winners for shape in self.scored):
            return None
        return self.board.score([self.winners[shape].us for shape in self.scored])


def standings(runs: Iterable[Run]) -> list[Standings]:
    """One for each set of conditions, the ranked mode first."""
    groups: dict[Conditions, list[Run]] = defaultdict(list)
    checks: dict[tuple[str, str, str], list[Run]] = defaultdict(list)
    for run in sorted(runs, key=_age):
        groups[conditions(run)].append(run)
        if run.mode == "test":
            checks[_subject(run)].append(run)
    order = sorted(groups, key=lambda c: (c.task, c.device, _MODES.index(c.mode), c.origin, c.threads or 0))
    return [_standings(shared, groups[shared][-1].board, _entries(groups[shared], checks)) for shared in order]


def _age(run: Run) -> tuple[str, str]:
    return run.created, run.id


def _subject(run: Run) -> tuple[str, str, str]:
    return run.task, run.environment.device, identity(run)


def _entries(runs: Sequence[Run], checks: dict[tuple[str, str, str], list[Run]]) -> list[Entry]:
    versions: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        versions[identity(run)].append(run)
    entries = [_entry(own, checks.get(_subject(own[0]), [])) for own in versions.values()]

    # Numbered names (v9, v10) go by their numbers. Otherwise only the date says which came first.
    families: dict[str, int] = {}

    def place(entry: Entry) -> tuple[int, object]:
        name = entry.name.casefold()
        if entry.runs[0].origin == "imported":  # the lb_ of lb_v224 is a mode, not another line of work
            name = re.sub(r"^.*?(?<![a-z])(?=v[0-9])", "", name, count=1)
        family = re.split(r"[0-9]", name, maxsplit=1)[0]
        return families.setdefault(family, len(families)), natural_key(name)

    entries.sort(key=place)

    labels = {entry: {run.version.name for run in entry.runs} for entry in entries}
    uses = Counter(label for own in labels.values() for label in own)
    for entry in entries:
        if any(uses[label] > 1 for label in labels[entry]) and (sha256 := entry.runs[0].version.sha256):
            entry.name += f" ({sha256[:SHORT_HASH]})"
    return entries


def _entry(runs: list[Run], checks: list[Run]) -> Entry:
    names = list(dict.fromkeys(run.version.name for run in runs))
    name = " = ".join(names if len(names) < 3 else (names[0], "...", names[-1]))
    failure = _open_failure(sorted({run.id: run for run in runs + checks}.values(), key=_age))
    passed = [run for run in runs if run.status == "pass"]
    if failure or not passed:
        return Entry(name, runs, failure or runs[-1])
    return Entry(name, runs, results={key(r.shape): r for run in passed for r in run.shapes if r.us})


def _open_failure(runs: Sequence[Run]) -> Run | None:
    """A failure stands until a later run passes the same shapes. One on a user's own shape does not cost the score."""
    passed_later: dict[str, set[Key]] = {}  # by mode: a check cannot clear what only timing reveals
    for run in reversed(runs):
        results = run.shapes + run.checks
        if run.status == "pass":
            for mode in (run.mode, "test"):
                passed_later.setdefault(mode, set()).update(key(result.shape) for result in results)
        elif run.status != "unsupported":
            failed = [result.shape for result in results if result.status != "pass"]
            official = {key(shape) for shape in failed if shape in run.board.official}
            cleared = run.mode in passed_later and official <= passed_later[run.mode]
            if not cleared and (official or not failed):
                return run
    return None


def _standings(shared: Conditions, board: Board, entries: list[Entry]) -> Standings:
    benchmarks, official = ([*map(key, shapes)] for shapes in (board.benchmarks, board.counted(board.benchmarks)))
    timed = {shape for entry in entries for shape in entry.results}
    shapes = [shape for shape in benchmarks if shape in timed]
    shapes += sorted(timed.difference(benchmarks), key=lambda shape: natural_key(board.label(dict(shape))))
    for entry in entries:
        entry.score = entry.score_over(official) or _score_without_shapes(entry)
    if any(entry.score for entry in entries):
        return Standings(shared, board, entries, shapes, official)

    # Nobody has a leaderboard score, as is usual on a CPU. Rank on the shapes that most versions were timed on.
    sets = Counter(frozenset(entry.results) for entry in entries if entry.results)
    usual = max(sets, key=lambda chosen: (sets[chosen], len(chosen)), default=frozenset())
    scored = [key(shape) for shape in board.counted([dict(shape) for shape in shapes if shape in usual])]
    for entry in entries:
        entry.score = entry.score_over(scored)
    return Standings(shared, board, entries, shapes, scored)


def _score_without_shapes(entry: Entry) -> float | None:
    """Some logs give the score and nothing else."""
    scores = [run.geomean_us for run in entry.runs if run.geomean_us and not run.shapes]
    return scores[-1] if scores and not entry.failure else None
