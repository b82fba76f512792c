"""Intervals on a log ratio, the false-alarm budget that sets their level, and the verdict they give."""

import functools
import importlib
import math
from types import ModuleType
from typing import Literal, NamedTuple

Verdict = Literal["faster", "slower", "same", "inconclusive", "not-comparable"]

FALSE_ALARMS = 0.01  # per comparison: over every shape, the overall ratio and every look

# Pairs of processes -> that look's share of FALSE_ALARMS. A small share costs most where pairs are few, so the early
# looks get most. The shares leave 1% for a stop after the last look.
_SHARES = {6: 0.35, 12: 0.15, 18: 0.19, 24: 0.16, 30: 0.06, 36: 0.02, 48: 0.02}
_SHARES |= dict.fromkeys((72, 96, 144, 192), 0.01)
LOOKS = tuple(_SHARES)


def alpha_at(pairs: int) -> float:
    """The false-alarm rate that a comparison of this many pairs may use.

    Only a spent time budget stops sampling between looks. No look follows, so that stop gets all that is unspent.
    """
    unspent = 1 - sum(share for look, share in _SHARES.items() if look < pairs)
    return FALSE_ALARMS * _SHARES.get(pairs, unspent)


def questions(shapes: int) -> int:
    """How many intervals share the rate (Bonferroni). With one shape, the overall ratio is that shape's."""
    return shapes + 1 if shapes > 1 else 1


@functools.cache
def load_statistics() -> ModuleType:
    """Takes up to a second, which commands that compare nothing are spared."""
    return importlib.import_module("scipy.special")


class Interval(NamedTuple):
    """A Student's t interval on log(new / old)."""

    centre: float
    error: float
    freedom: float
    alpha: float

    @property
    def reach(self) -> float:
        return float(load_statistics().stdtrit(self.freedom, 1 - self.alpha / 2)) * self.error

    def ratios(self) -> tuple[float, float, float]:
        """The estimate and its lower and upper ends."""
        reach = min(self.reach, 50)  # two noisy pairs can overflow exp
        return math.exp(self.centre), math.exp(self.centre - reach), math.exp(self.centre + reach)

    def verdict(self, threshold: float) -> Verdict:
        size, reach, band = abs(self.centre), self.reach, math.log1p(threshold)
        if size + reach <= band:
            return "same"
        if size > max(reach, band):
            return "slower" if self.centre > 0 else "faster"
        return "inconclusive"
