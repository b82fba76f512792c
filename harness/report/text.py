"""Numbers and names as people read them."""

import math
from collections.abc import Iterable

from harness.compare.result import Finding
from harness.compare.standings import Key
from harness.compare.unpaired import Conditions
from harness.tasks import Board

PORTABLE = "†"
PORTABLE_NOTE = f"{PORTABLE} Went through portable aiter, so the time says nothing about an MI355X."
_MODES = {
    "ranked": "ranked mode",
    "benchmark": "benchmark mode (one input, reused)",
    "unknown": "mode not stated",
    "test": "checked, not timed",
}


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten(text: str, width: int) -> str:
    """Drops the middle, since names tend to differ at their ends."""
    return text if len(text) <= width else f"{text[: width // 2 - 1]}...{text[2 - width // 2 :]}"


def micros(us: float | None, portable: bool = False) -> str:
    """At least four significant digits."""
    if not us or not 0 < us < math.inf:
        return ""
    decimals = min(3, max(0, 3 - math.floor(math.log10(float(f"{us:.4g}")))))
    return f"{us:,.{decimals}f}{PORTABLE if portable else ''}"


def times(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:#.3g}×"


def change(ratio: float | None, like: float | None = None) -> str:
    """A percentage, or a factor where that reads better for the ratio, or for the one it should look `like`."""
    if ratio is None:
        return ""
    return f"{ratio - 1:+z.1%}" if 0.1 < (like or ratio) < 2 else times(ratio)


def interval(finding: Finding) -> str:
    if finding.low is None or finding.high is None:
        return ""
    if finding.high > 100 * finding.low:
        return "very wide"
    return f"{change(finding.low, finding.ratio)} to {change(finding.high, finding.ratio)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sentence(text: str) -> str:
    return text if text.endswith(".") else f"{text}."


def column(board: Board, shape: Key) -> str:
    """A shape's name where space is short. `legend` explains it."""
    if (values := dict(shape)) not in board.benchmarks:
        return board.label(values)
    return "/".join(str(values.get(key, "-")) for key in board.label_keys)


def legend(board: Board) -> str:
    return "/".join(board.label_keys)


def columns(board: Board, shapes: Iterable[Key]) -> list[str]:
    return [column(board, shape) for shape in shapes]


def protocol(shared: Conditions) -> str:
    parts = [_MODES[shared.mode]]
    if shared.origin == "imported":
        parts.append("from leaderboard logs")
    if shared.threads:
        parts.append(count(shared.threads, "thread"))
    return ", ".join(parts)
