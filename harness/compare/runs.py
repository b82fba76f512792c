"""Two runs in, one comparison out."""

import math
from collections.abc import Sequence

from harness.compare import causes, paired, unpaired
from harness.compare.interval import Interval, questions
from harness.compare.result import Comparison, Finding, ShapeComparison, Side
from harness.compare.standings import key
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
        problem=new.problem,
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
        comparison.notes = causes.caveats(old, new, history)
        _decide(comparison, old, new, history)
    return comparison


def _side(run: Run) -> Side:
    portable = any(result.portable for result in run.shapes)
    return Side(name=run.version.name, run=run.id, sha256=run.version.sha256, status=run.status, portable=portable)


def _rows(old: Run, new: Run, history: Sequence[Run]) -> list[ShapeComparison]:
    """The shapes that both runs have, as yet without verdicts. Those only checked count if their dispatch differs."""
    sources = causes.dispatch_sources(old, history), causes.dispatch_sources(new, history)
    rows = []
    earlier = {key(result.shape): result for result in old.checks + old.shapes}
    for after in new.shapes + [result for result in new.checks if result.shape in new.board.benchmarks]:
        if (before := earlier.get(key(after.shape))) is None:
            continue
        if not (old.result(after.shape) and new.result(after.shape)) and before.dispatch == after.dispatch:
            continue
        row = ShapeComparison(shape=after.shape, old_us=before.us, new_us=after.us)
        row.portable, row.kernels = before.portable or after.portable, causes.kernel_moves(before, after)
        was, now = (causes.dispatch(runs, after.shape) for runs in sources)
        if was and now:
            row.dispatch_diff = causes.dispatch_diff(was, now)
            if new.origin == "imported" and not row.dispatch_diff and before.us and after.us:
                row.unexplained = abs(math.log(after.us / before.us)) > _VISIBLE_MOVE
        if causes.portable_clash(before, after):
            row.reason = _PORTABLE
        elif not (before.us and after.us):
            row.reason = "not timed on both sides"
        rows.append(row)
    return rows


def _decide(comparison: Comparison, old: Run, new: Run, history: Sequence[Run]) -> None:
    timed = [row for row in comparison.shapes if row.old_us and row.new_us]
    # A log may give a score without its shapes' times.
    shapes = new.board.counted([row.shape for row in timed] or new.board.benchmarks)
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
    if blocked := [new.board.label(row.shape) for row in comparison.shapes if row.reason == _PORTABLE]:
        comparison.reason = f"on {' and '.join(blocked)}, {_PORTABLE}"
    else:
        judge.fill(comparison, shapes)
    comparison.paired = any(finding.pairs for finding in (comparison, *timed))


class _Judge:
    """Gives a verdict on the score of any set of shapes; one shape is a set of one."""

    def __init__(self, old: Run, new: Run, threshold: float, questions: int, history: Sequence[Run]) -> None:
        self.old, self.new, self.threshold, self.questions = old, new, threshold, questions
        self.noise = unpaired.Noise(new, history)
        self.together = new.origin == "measured" and new.session is not None and old.session == new.session
        on_cpu = new.environment.kind == "cpu"
        self.pairs = {
            key(after.shape): pairs
            for after in new.shapes
            if self.together and (before := old.result(after.shape))
            if (pairs := paired.pair_up(before, after, on_cpu))
        }

    def fill(self, finding: Finding, shapes: Sequence[Shape]) -> None:
        if all(key(shape) in self.pairs for shape in shapes):
            found = self._paired(finding, [self.pairs[key(shape)] for shape in shapes])
        else:
            assert finding.old_us and finding.new_us
            ratio = finding.new_us / finding.old_us
            found = unpaired.interval(self.old, self.new, shapes, ratio, self.noise, self.questions)
        finding.ratio, finding.low, finding.high = found.ratios()
        finding.confidence, finding.verdict = 1 - found.alpha, found.verdict(self.threshold)
        if finding.verdict == "inconclusive":
            finding.reason = self._advice(found, finding.pairs)

    def _paired(self, finding: Finding, shapes: Sequence[paired.Pairs]) -> Interval:
        finding.pairs = max(shape.count for shape in shapes)
        finding.old_us = self.new.board.score([shape.old_us for shape in shapes])
        finding.new_us = self.new.board.score([shape.new_us for shape in shapes])
        if len(shapes) == 1:
            return paired.shape_interval(shapes[0], list(self.pairs.values()), self.questions)
        weights = self.new.board.weights([shape.new_us for shape in shapes])
        return paired.interval(shapes, weights, finding.new_us / finding.old_us, self.questions)

    def _advice(self, found: Interval, pairs: int) -> str:
        if pairs:
            advice = paired.remedy(found, pairs, self.threshold, self.questions)
        elif self.together:
            advice = f"fewer than {paired.LEAST_PAIRS} pairs of processes ran; compare the files with a larger --budget"
        else:
            advice = f"within the noise between separate runs; {unpaired.remedy(self.new)}"
        bound = abs(found.centre) + found.reach
        if bound < math.log(1.25):
            advice += f"; a --threshold of {math.ceil(1000 * math.expm1(bound)) / 10:g}% would call it the same"
        return advice
