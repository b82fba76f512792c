"""From raw samples to one time."""

import math
from collections.abc import Iterable, Sequence

from harness.store.record import Process

# Device events can read zero, or slightly less, around a very short call. Ratios need a positive time.
_SHORTEST_US = 1e-3


def location(samples: Sequence[float]) -> float:
    """The interquartile mean: the median for three samples, and the smaller of two, as stalls only add time."""
    if len(samples) < 3:
        return max(min(samples), _SHORTEST_US)
    cut = max(1, len(samples) // 4)
    middle = sorted(samples)[cut:-cut]
    return max(math.fsum(middle) / len(middle), _SHORTEST_US)


def locations(processes: Iterable[Process]) -> dict[int, float]:
    """Each round's time."""
    samples: dict[int, list[float]] = {}
    for process in processes:
        samples.setdefault(process.round, []).extend(process.us)
    return {round_: location(us) for round_, us in samples.items() if us}


def typical_us(processes: Iterable[Process]) -> float:
    """A shape's time. Each process counts once, however many samples it took."""
    return location([location(process.us) for process in processes if process.us])


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def variance(values: Sequence[float]) -> float:
    centre = mean(values)
    return math.fsum((value - centre) ** 2 for value in values) / (len(values) - 1)
