"""One comparison, in tables and sentences."""

from harness.compare import Comparison
from harness.compare.interval import FALSE_ALARMS
from harness.compare.result import Finding, Setting
from harness.compare.standings import SHORT_HASH, key
from harness.report import text
from harness.report.table import Table, table
from harness.tasks import Shape

_KERNELS_PER_SHAPE = 4
_NAME_IN_HEADER = 12


def names(comparison: Comparison) -> tuple[str, str]:
    """Old and new, told apart even if they share a label."""
    old, new = sides = comparison.old, comparison.new
    first, second = (text.shorten(side.name, 60) for side in sides)
    if first != second:
        return first, second
    marks = (old.sha256, new.sha256) if old.sha256 and new.sha256 and old.sha256 != new.sha256 else (old.run, new.run)
    return f"{first} ({marks[0][:SHORT_HASH]})", f"{second} ({marks[1][:SHORT_HASH]})"


def _headers(comparison: Comparison, unit: str = "") -> list[str]:
    sides = names(comparison)
    return [f"{side}{unit}" for side in (sides if max(map(len, sides)) <= _NAME_IN_HEADER else ("Old", "New"))]


def _label(comparison: Comparison, shape: Shape, brief: bool) -> str:
    return text.column(comparison.board, key(shape)) if brief else comparison.board.label(shape)


def findings(comparison: Comparison, brief: bool = False) -> list[tuple[str, Finding]]:
    """Each shape's, then the score's."""
    return [
        *((_label(comparison, row.shape, brief), row) for row in comparison.shapes),
        (comparison.board.score_name, comparison),
    ]


def shapes(comparison: Comparison, brief: bool = False) -> Table:
    rows = [
        [
            label,
            text.micros(finding.old_us, finding.portable and comparison.old.portable),
            text.micros(finding.new_us, finding.portable and comparison.new.portable),
            text.change(finding.ratio),
            text.interval(finding),
            finding.verdict,
        ]
        for label, finding in findings(comparison, brief)
        if finding.old_us or finding.new_us
    ]
    return table(["Shape", *_headers(comparison, " µs"), "Change", "Interval", "Verdict"], rows)


def headline(comparison: Comparison) -> str:
    """What follows the overall verdict. A shape that regressed is named here, since the score can hide it."""
    regressed = [row for row in comparison.shapes if row.verdict == "slower"]
    if not regressed or (len(comparison.shapes) == 1 and comparison.verdict == "slower"):
        return _overall(comparison)
    listed = "; ".join(f"{comparison.board.label(row.shape)} ({text.change(row.ratio)})" for row in regressed)
    return f"{_overall(comparison)} Regressed: {listed if len(regressed) < len(comparison.shapes) else 'every shape'}."


def _overall(comparison: Comparison) -> str:
    old, new = names(comparison)
    if comparison.ratio is None:
        return text.sentence(comparison.reason or "")
    amount = text.change(comparison.ratio)
    size = f"{amount} {'in' if amount.endswith('%') else 'the'} time (interval {text.interval(comparison)})"
    if comparison.verdict == "same":
        return f"{new} is within {100 * comparison.threshold:g}% of {old}: {size}."
    if comparison.verdict == "inconclusive":
        return f"{new} against {old} is {size}{'' if comparison.regressed else f': {comparison.reason}'}."
    return f"{new} is {comparison.verdict} than {old}: {size}."


def remarks(comparison: Comparison) -> list[str]:
    label = comparison.board.label
    notes = []
    if comparison.verdict == "inconclusive" and comparison.regressed:
        notes.append(f"The score is unsettled: {comparison.reason}.")
    if moved := [label(row.shape) for row in comparison.shapes if row.unexplained]:
        notes.append(f"Moved although aiter's dispatch did not change, which may be noise: {'; '.join(moved)}.")
    open_rows = [row for row in comparison.shapes if row.verdict == "inconclusive"]
    if open_rows and comparison.verdict != "inconclusive":
        nearest = max(open_rows, key=lambda row: row.ratio or 0)
        notes.append(f"{text.count(len(open_rows), 'shape')} unsettled. On {label(nearest.shape)}: {nearest.reason}.")
    if comparison.portable:
        notes.append(text.PORTABLE_NOTE)
    return notes + comparison.notes


def method(comparison: Comparison) -> str:
    if all(finding.ratio is None for _, finding in findings(comparison)):
        return ""
    if not comparison.paired:
        return "Not paired, so the intervals allow for run-to-run noise and rest on an estimate of it."
    pairs = sorted({finding.pairs for _, finding in findings(comparison) if finding.pairs})
    number = f"{pairs[0]} to {pairs[-1]}" if len(pairs) > 1 else pairs[0]
    return f"{number} pairs of fresh processes, interleaved. The intervals hold jointly at {1 - FALSE_ALARMS:.0%}."


def dispatch(comparison: Comparison, brief: bool = False) -> Table:
    rows = [
        [_label(comparison, row.shape, brief), setting, *map(_setting, values)]
        for row in comparison.shapes
        for setting, values in row.dispatch_diff.items()
    ]
    return table(["Shape", "Setting", *_headers(comparison)], rows)


def _setting(value: Setting) -> str:
    return "unset" if value in (None, "") else text.shorten(str(value), 100)


def kernels(comparison: Comparison, brief: bool = False) -> Table:
    """The kernels that moved most, on the shapes that may have changed."""
    rows = [
        [
            _label(comparison, row.shape, brief),
            text.micros(move.old_us),
            text.micros(move.new_us),
            f"{move.new_us - move.old_us:+z,.{2 if abs(move.new_us - move.old_us) < 100 else 0}f}",
            text.shorten(move.name, 80),
        ]
        for row in comparison.shapes
        if row.verdict != "same"
        for move in row.kernels[:_KERNELS_PER_SHAPE]
    ]
    return table(["Shape", *_headers(comparison, " µs"), "Move µs", "Kernel"], rows)
