"""From raw samples to one time, and its error."""

import math
from collections.abc import Iterable, Sequence

from harness.store.record import Process

# Device events can read zero, or slightly less, around a very short call. Ratios need a positive time.
_SHORTEST_US = 1e-3


def _middle(samples: Sequence[float]) -> list[float]:
    cut = max(1, len(samples) // 4)
    return sorted(samples)[cut:-cut]


def location(samples: Sequence[float]) -> float:
    """The interquartile mean: the median for three samples, and the smaller of two, as stalls only add time."""
    return max(min(samples) if len(samples) < 3 else mean(_middle(samples)), _SHORTEST_US)


def log_ratio(old: Sequence[float], new: Sequence[float], *, by_turn: bool) -> float:
    """Of two processes' times. `by_turn` takes the interquartile mean of each turn's own ratio instead."""
    if by_turn and len(turns := _logs_by_turn(old, new)) >= 3:
        return mean(_middle([after - before for before, after in turns]))
    return math.log(location(new) / location(old))


def _logs_by_turn(old: Sequence[float], new: Sequence[float]) -> list[tuple[float, float]]:
    return list(zip(*([math.log(max(us, _SHORTEST_US)) for us in side] for side in (old, new)), strict=False))


def error_parts(values: Sequence[float], kept: Sequence[float]) -> list[float]:
    """Each value's part in the standard error of a trimmed mean, that of the sorted `kept`. The parts add in squares.

    They come from the winsorized values (Tukey and McLaughlin's t test).
    """
    clamped = [min(max(value, kept[0]), kept[-1]) for value in values]
    centre, scale = mean(clamped), math.sqrt(len(kept) * (len(kept) - 1))
    return [(value - centre) / scale for value in clamped]


def sampling_variance(old: Sequence[float], new: Sequence[float]) -> float:
    """Of the log ratio of two processes' times. Their samples took turns, so noise that a turn shares cancels."""
    turns = _logs_by_turn(old, new)
    if len(turns) < 3:
        return 0
    sides = zip(*turns, strict=True)
    # The middle of three samples has no spread, so the two fastest stand in.
    return math.dist(*(error_parts(logs, _middle(logs) if len(logs) > 3 else sorted(logs)[:2]) for logs in sides)) ** 2


def samples_by_round(processes: Iterable[Process]) -> dict[int, list[float]]:
    samples: dict[int, list[float]] = {}
    for process in processes:
        if process.us:
            samples.setdefault(process.round, []).extend(process.us)
    return samples


def typical_us(processes: Iterable[Process]) -> float:
    """A shape's time. Each process counts once, however many samples it took."""
    return location([location(process.us) for process in processes if process.us])


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def variance(values: Sequence[float]) -> float:
    centre = mean(values)
    return math.fsum((value - centre) ** 2 for value in values) / (len(values) - 1)
