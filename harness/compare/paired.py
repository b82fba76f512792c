"""Versions that took turns in one session: whatever slowed a round slowed both sides, and cancels."""

import math
from collections.abc import Sequence

from harness.compare.estimate import geomean, locations, mean, variance
from harness.compare.interval import LOOKS, Interval, alpha_at
from harness.store.record import ShapeResult

Rounds = dict[int, tuple[float, float]]  # round -> old and new time

# A coarse clock can give a few pairs the very same ratio. That is no evidence of zero noise.
_LEAST_SPREAD = 0.001


def rounds(old: ShapeResult, new: ShapeResult) -> Rounds:
    before, after = locations(old.processes), locations(new.processes)
    return {round_: (us, after[round_]) for round_, us in before.items() if round_ in after}


def combine(shapes: Sequence[Rounds]) -> Rounds:
    """Each round's geometric means. One process times every shape, so shapes are not independent, but rounds are."""
    complete = sorted(set.intersection(*map(set, shapes)))
    return {round_: times([shape[round_] for shape in shapes]) for round_ in complete}


def times(pairs: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return geomean(old for old, _ in pairs), geomean(new for _, new in pairs)


def interval(pairs: Rounds, questions: int) -> Interval:
    logs = [math.log(new / old) for old, new in pairs.values()]
    return _interval(mean(logs), max(math.sqrt(variance(logs)), _LEAST_SPREAD), len(logs), questions)


def _interval(centre: float, spread: float, pairs: int, questions: int) -> Interval:
    return Interval(centre, spread / math.sqrt(pairs), pairs - 1, alpha_at(pairs) / questions)


def remedy(found: Interval, threshold: float, questions: int) -> str:
    """What would settle an inconclusive interval, if its estimate and spread hold."""
    pairs = round(found.freedom) + 1
    spread = found.error * math.sqrt(pairs)
    for look in LOOKS:
        if look > pairs and _interval(found.centre, spread, look, questions).verdict(threshold) != "inconclusive":
            return f"about {look} pairs of processes should settle it ({math.ceil(look / pairs)} times the --budget)"
    return f"even {LOOKS[-1]} pairs of processes would not settle it at this noise"
