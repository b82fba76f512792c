"""Versions that took turns in one session: whatever slowed a round slowed both sides, and cancels."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import geometric_mean

from harness.compare.estimate import error_parts, location, log_ratio, mean, samples_by_round, sampling_variance
from harness.compare.interval import LOOKS, Interval, alpha_at
from harness.store.record import ShapeResult

LEAST_PAIRS = 4  # fewer say less about the noise than what is known of separate runs
# A coarse clock can give a few pairs the very same ratio. That is no evidence of zero noise.
_LEAST_SPREAD = 0.001
_BORROWED_FREEDOM = 11
# One round in this many is dropped at each end. That costs degrees of freedom, which a CPU's stalls are worth sooner.
_TRIM_GPU, _TRIM_CPU = 16, 8


class Pairs:
    """One shape's rounds, without those of the most extreme ratios, so that one disturbed process hides nothing."""

    def __init__(self, samples: dict[int, tuple[list[float], list[float]]], on_cpu: bool) -> None:
        # On a GPU the two calls of a turn share much of their noise, such as their place in the cycle of launches.
        logs = {round_: log_ratio(*sides, by_turn=not on_cpu) for round_, sides in samples.items()}
        self.count, cut = len(logs), len(logs) // (_TRIM_CPU if on_cpu else _TRIM_GPU)
        kept = sorted(logs, key=lambda round_: logs[round_])[cut : self.count - cut]
        self.freedom = len(kept) - 1
        # Split by the ratio, so that a table's times and its change agree.
        level = geometric_mean(location(side) for round_ in kept for side in samples[round_])
        step = math.exp(mean([logs[round_] for round_ in kept]) / 2)
        self.old_us, self.new_us = level / step, level * step
        parts = error_parts(list(logs.values()), [logs[round_] for round_ in kept])
        self.errors = dict(zip(logs, parts, strict=True))
        # Pairs that agree better than their own samples allow do so by luck, which is how most false alarms arise.
        self.least_variance = mean([sampling_variance(*samples[round_]) for round_ in kept]) / self.count
        self.variance = max(math.hypot(*parts) ** 2, self.least_variance, _LEAST_SPREAD**2 / self.count)


def pair_up(old: ShapeResult, new: ShapeResult, on_cpu: bool) -> Pairs | None:
    before, after = samples_by_round(old.processes), samples_by_round(new.processes)
    samples = {round_: (us, after[round_]) for round_, us in before.items() if round_ in after}
    return Pairs(samples, on_cpu) if len(samples) >= LEAST_PAIRS else None


def interval(shapes: Sequence[Pairs], weights: Sequence[float], ratio: float, questions: int) -> Interval:
    """For the score of `shapes`, which may have had different numbers of rounds.

    One process times every shape, so shapes are not independent. Rounds are, so errors are added up by round.
    """
    by_round: dict[int, float] = defaultdict(float)
    by_freedom: dict[int, float] = defaultdict(float)
    least_variance = 0.0
    for shape, weight in zip(shapes, weights, strict=True):
        least_variance += weight**2 * shape.least_variance
        by_freedom[shape.freedom] += weight**2 * shape.variance
        for round_, error in shape.errors.items():
            by_round[round_] += weight * error
    count = max(shape.count for shape in shapes)
    error = max(math.hypot(*by_round.values()), math.sqrt(least_variance), _LEAST_SPREAD / math.sqrt(count))
    satterthwaite = sum(by_freedom.values()) ** 2 / sum(part**2 / freedom for freedom, part in by_freedom.items())
    return Interval(math.log(ratio), error, min(satterthwaite, max(by_freedom)), alpha_at(count) / questions)


def shape_interval(shape: Pairs, every_shape: Sequence[Pairs], questions: int) -> Interval:
    """At the first look a shape has too few pairs to know its own noise, so it leans on the others.

    It is taken to be at least as noisy as their average, and gets more degrees of freedom in return. That flatters
    a shape much noisier than the rest, which is paid for by using only half of the look's share.
    """
    own = interval([shape], [1], shape.new_us / shape.old_us, questions)
    if shape.count != LOOKS[0] or len(every_shape) < 3:
        return own
    average = mean([other.variance * other.count for other in every_shape]) / shape.count
    return Interval(own.centre, math.sqrt(max(shape.variance, average)), _BORROWED_FREEDOM, own.alpha / 2)


def remedy(found: Interval, pairs: int, threshold: float, questions: int) -> str:
    """What would settle an inconclusive interval, if its estimate and spread hold."""
    for look in (look for look in LOOKS if look > pairs):
        error, freedom = found.error * math.sqrt(pairs / look), look - 1 - 2 * (look // _TRIM_GPU)
        if Interval(found.centre, error, freedom, alpha_at(look) / questions).verdict(threshold) != "inconclusive":
            return f"if this holds, {look} pairs of processes settle it ({math.ceil(look / pairs)} times the --budget)"
    return f"even {LOOKS[-1]} pairs of processes would not settle it at this noise"
