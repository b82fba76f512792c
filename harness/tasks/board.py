"""What is known about a leaderboard without torch: its shapes, their names and their cost."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

Shape = dict[str, int]


class Work(NamedTuple):
    """The least that one call must do."""

    bytes: float  # read from memory; writes may still be in the cache when the call ends
    operations: float


@dataclass(frozen=True)
class Board:
    name: str
    leaderboard: str
    keys: tuple[str, ...]
    label_keys: tuple[str, ...]  # enough to tell the official shapes apart
    benchmarks: tuple[Shape, ...]  # the score is the geometric mean over these
    tests: tuple[Shape, ...]
    shape_sets: Mapping[str, tuple[Shape, ...]]  # names that --shape accepts, besides "all" and "tests"
    cpu_shapes: tuple[Shape, ...]  # what a CPU times when no shape is named
    tolerance: float  # the leaderboard's own rtol and atol
    telltales: tuple[str, ...]  # words that only this task's submissions use
    published_us: tuple[float, ...]  # aiter on an MI355X, per benchmark shape, from the task text
    standings_us: Mapping[int, float]  # final place -> score
    objection: Callable[[Shape], str | None]  # why a complete shape is invalid
    work: Callable[[Shape], Work]  # expected, over the task's input distribution
    input_bytes: Callable[[Shape], float]  # roughly

    def label(self, shape: Shape) -> str:
        """A short name for `shape` that `--shape` reads back."""
        keys = self.label_keys if shape in self.benchmarks + self.tests else self.keys
        return ",".join(f"{key}={shape[key]}" for key in keys)


def shapes(keys: tuple[str, ...], *rows: tuple[int, ...]) -> tuple[Shape, ...]:
    return tuple(dict(zip(keys, row, strict=True)) for row in rows)
