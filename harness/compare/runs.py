"""Two runs in, one comparison out."""

import math
from collections.abc import Sequence

from harness.compare import causes, paired, unpaired
from harness.compare.interval import Interval, questions
from harness.compare.result import Comparison, Finding, ShapeComparison, Side
from harness.errors import UsageError
from harness.store.record import Run
from harness.tasks import Shape

_VISIBLE_MOVE = 0.02  # smaller moves are too common to point out
_PORTABLE = (
    "aiter dispatches differently, and portable aiter's times say nothing about that choice; "
    "measure on ROCm, or import both versions' leaderboard logs"
)


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold < 1:
        raise UsageError(f"the threshold must be at least 0% and under 100%, not {threshold:.0%}")


def compare_runs(old: Run, new: Run, threshold: float = 0.01, history: Sequence[Run] = ()) -> Comparison:
    """Is `new` faster than `old`? `history` teaches run-to-run noise, and the dispatch of imported runs."""
    check_threshold(threshold)
    comparison = Comparison(
        task=new.task,
        device=new.environment.device,
        mode=new.mode,
        old=_side(old),
        new=_side(new),
        threshold=threshold,
        reason=causes.obstacle(old, new),
        shapes=_rows(old, new, history),
    )
    comparison.portable = any(row.portable for row in comparison.shapes)
    if comparison.reason is None:
        comparison.notes = causes.caveats(old, new)
        _decide(comparison, old, new, history)
    return comparison


def _side(run: Run) -> Side:
    portable = any(result.portable for result in run.shapes)
    return Side(name=run.version.name, run=run.id, sha256=run.version.sha256, status=run.status, portable=portable)


def _rows(old: Run, new: Run, history: Sequence[Run]) -> list[ShapeComparison]:
    """The shapes that both runs have, as yet without verdicts."""
    sources = causes.dispatch_sources(old, history), causes.dispatch_sources(new, history)
    rows = []
    for after in new.shapes:
        if (before := old.result(after.shape)) is None:
            continue
        row = ShapeComparison(shape=after.shape, old_us=before.us, new_us=after.us)
        row.portable, row.kernels = before.portable or after.portable, causes.kernel_moves(before, after)
        was, now = (causes.dispatch(runs, after.shape) for runs in sources)
        if was and now:
            row.dispatch_diff = causes.dispatch_diff(was, now)
            if new.origin == "imported" and not row.dispatch_diff and before.us and after.us:
                row.unexplained = abs(math.log(after.us / before.us)) > _VISIBLE_MOVE
        if before.portable and after.portable and row.dispatch_diff:
            row.reason = _PORTABLE
        elif not (before.us and after.us):
            row.reason = "not timed on both sides"
        rows.append(row)
    return rows


def _decide(comparison: Comparison, old: Run, new: Run, history: Sequence[Run]) -> None:
    timed = [row for row in comparison.shapes if row.old_us and row.new_us]
    # A log may give a score without its shapes' times.
    shapes = [row.shape for row in timed] or list(new.board.benchmarks)
    comparison.old_us, comparison.new_us = unpaired.score_us(old, shapes), unpaired.score_us(new, shapes)
    if not (comparison.old_us and comparison.new_us):
        comparison.reason = "the runs have no timed shape in common; time both on the same shapes"
        return
    if timed and len(timed) < max(len(old.shapes), len(new.shapes)):
        comparison.notes.append(f"Only the shapes that both runs timed are compared: {len(timed)} of them.")

    judge = _Judge(old, new, comparison.threshold, questions(len(timed)), history)
    for row in timed:
        if row.reason is None:
            judge.fill(row, [row.shape])
    if blocked := [new.board.label(row.shape) for row in timed if row.verdict == "not-comparable"]:
        comparison.reason = f"on {' and '.join(blocked)}, {_PORTABLE}"
    else:
        judge.fill(comparison, shapes)
    comparison.pairs = len(judge.rounds(shapes))
    comparison.paired = comparison.pairs > 1


class _Judge:
    """Gives a verdict on the geometric mean of any set of shapes; one shape is a set of one."""

    def __init__(self, old: Run, new: Run, threshold: float, questions: int, history: Sequence[Run]) -> None:
        self.old, self.new, self.threshold, self.questions = old, new, threshold, questions
        self.noise = unpaired.Noise(new, history)
        together = new.session is not None and old.session == new.session
        self._rounds = [
            (after.shape, paired.rounds(before, after))
            for after in new.shapes
            if together and (before := old.result(after.shape))
        ]

    def rounds(self, shapes: Sequence[Shape]) -> paired.Rounds:
        chosen = [rounds for shape, rounds in self._rounds if shape in shapes]
        return paired.combine(chosen) if chosen else {}

    def fill(self, finding: Finding, shapes: Sequence[Shape]) -> None:
        rounds = self.rounds(shapes)
        if len(rounds) > 1:
            finding.pairs = len(rounds)
            finding.old_us, finding.new_us = paired.times(list(rounds.values()))
            found = paired.interval(rounds, self.questions)
        else:
            assert finding.old_us and finding.new_us
            ratio = finding.new_us / finding.old_us
            found = unpaired.interval(self.old, self.new, shapes, ratio, self.noise, self.questions)
        finding.ratio, finding.low, finding.high = found.ratios()
        finding.confidence, finding.verdict = 1 - found.alpha, found.verdict(self.threshold)
        if finding.verdict == "inconclusive":
            finding.reason = self._advice(found, len(rounds))

    def _advice(self, found: Interval, pairs: int) -> str:
        if pairs > 1:
            advice = paired.remedy(found, self.threshold, self.questions)
        elif pairs == 1:
            advice = "one pair of processes shows nothing of the noise; raise --budget"
        else:
            advice = f"within the noise between separate runs; {unpaired.remedy(self.new)}"
        bound = abs(found.centre) + found.reach
        if bound < math.log(1.25):
            advice += f"; a --threshold of {math.ceil(1000 * math.expm1(bound)) / 10:g}% would call it the same"
        return advice
