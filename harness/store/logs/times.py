"""Times as the service prints them."""

import re

from harness.store.logs.job import NUMBER

_MICROSECONDS = {"ns": 1e-3, "us": 1, "µs": 1, "\u03bcs": 1, "ms": 1e3, "s": 1e6}
_UNIT = rf"(?:{'|'.join(_MICROSECONDS)})\b"
TIME = rf"{NUMBER} ?{_UNIT}"
_PLUS_MINUS = r" ?(?:±|\+/?-) ?"
_MEAN = re.compile(
    rf"(?:(?:⏱|:stopwatch:) ?|(?<![\w.,])(?={NUMBER}{_PLUS_MINUS}))({NUMBER})(?:{_PLUS_MINUS}({NUMBER}))? ?({_UNIT})"
)
_BEST = re.compile(rf"(?:⚡|:zap:) ?({TIME})")
_WORST = re.compile(rf"(?:🐌|:snail:) ?({TIME})")


def microseconds(number: str, unit: str) -> float:
    return float(f"{float(number) * _MICROSECONDS[unit]:.12g}")  # 2.15 ms is 2150, not 2149.9999999999995


def mean_in(line: str) -> tuple[float, float] | None:
    """The mean and its standard error, which is not printed when it is zero."""
    found = _MEAN.search(line)
    return (microseconds(found[1], found[3]), microseconds(found[2] or "0", found[3])) if found else None


def extremes_in(line: str) -> tuple[float | None, float | None]:
    best, worst = _BEST.search(line), _WORST.search(line)
    return score(best[1]) if best else None, score(worst[1]) if worst else None


def score(text: str) -> float | None:
    """A time with its unit, or in seconds without one. None where the client lost it."""
    found = re.fullmatch(rf"({NUMBER}) ?({_UNIT})?", text)
    # One client version rounds seconds to four decimals, which leaves nothing of 9 or 125 µs.
    if not found or (found[2] in (None, "s") and re.fullmatch(r"0\.\d{4}", found[1])):
        return None
    return microseconds(found[1], found[2] or "s") or None
