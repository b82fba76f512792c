"""What is known about a leaderboard without torch: its shapes, their names, their cost and how they are ranked."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean, geometric_mean
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

Value = int | float | bool | str
Shape = dict[str, Any]  # each is a Value, and on the built-in boards an int
Ranking = Literal["geom", "mean", "last"]

KEY = r"[A-Za-z_][A-Za-z0-9_]{0,39}"
VALUE = r"\[[-0-9, ]{0,400}\]|[\w.+-]{1,80}"
_SCORE_NAMES = {"geom": "geomean", "mean": "mean", "last": "last shape"}


class Work(NamedTuple):
    """The least that one call must do."""

    bytes: float  # read from memory; writes may still be in the cache when the call ends
    operations: float


class Described(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A leaderboard that is not built in. Its runs carry this, so that reading them needs no problem folder."""

    leaderboard: str
    keys: tuple[str, ...]  # a shape may lack some of them
    benchmarks: Annotated[tuple[Shape, ...], msgspec.Meta(min_length=1)]
    tests: tuple[Shape, ...]
    ranking: Ranking
    sha256: str | None = None  # of the problem's files

    @property
    def board(self) -> "Board":
        return _board(msgspec.json.encode(self))


@dataclass(frozen=True)
class Board:
    name: str
    leaderboard: str
    keys: tuple[str, ...]
    label_keys: tuple[str, ...]  # enough to tell the official shapes apart
    benchmarks: tuple[Shape, ...]
    tests: tuple[Shape, ...]
    cpu_shapes: tuple[Shape, ...]  # what a CPU times when no shape is named
    ranking: Ranking = "geom"
    described: Described | None = None  # None for a built-in board
    shape_sets: Mapping[str, tuple[Shape, ...]] = field(default_factory=dict)  # --shape's names besides all and tests
    tolerance: float = 0  # the leaderboard's own rtol and atol
    telltales: tuple[str, ...] = ()  # words that only this task's submissions use
    published_us: tuple[float, ...] = ()  # aiter on an MI355X, per benchmark shape, from the task text
    standings_us: Mapping[int, float] = field(default_factory=dict)  # final place -> score
    objection: Callable[[Shape], str | None] = lambda _: None  # why a complete shape is invalid
    work: Callable[[Shape], Work] = lambda _: Work(0, 0)  # expected, over the task's input distribution
    input_bytes: Callable[[Shape], float] = lambda _: 0  # roughly

    @property
    def official(self) -> tuple[Shape, ...]:
        return self.benchmarks + self.tests

    @property
    def required_keys(self) -> list[str]:
        """What makes a shape complete."""
        return [key for key in self.keys if all(key in shape for shape in self.official)]

    def label(self, shape: Shape) -> str:
        """A short name for `shape` that `--shape` reads back."""
        keys = self.label_keys if shape in self.official else self.keys
        return ",".join(f"{key}={shape[key]}" for key in keys if key in shape)

    def counted(self, shapes: Sequence[Shape]) -> list[Shape]:
        """Those of `shapes` that their score depends on."""
        if self.ranking != "last":
            return list(shapes)
        return [self.benchmarks[-1]] if self.benchmarks[-1] in shapes else list(shapes[-1:])

    def score(self, times: Sequence[float]) -> float:
        """The ranking rule, applied to times in the order of their shapes."""
        return {"geom": geometric_mean, "mean": fmean}[self.ranking](times) if self.ranking != "last" else times[-1]

    def weights(self, times: Sequence[float]) -> list[float]:
        """The share of a small change in each counted shape's time that reaches the score."""
        return [us / sum(times) if self.ranking == "mean" else 1 / len(times) for us in times]

    @property
    def score_name(self) -> str:
        return _SCORE_NAMES[self.ranking]


@cache
def _board(encoded: bytes) -> Board:
    described = msgspec.json.decode(encoded, type=Described)
    official = described.benchmarks + described.tests
    varying = tuple(key for key in described.keys if any(shape.get(key) != official[0].get(key) for shape in official))
    telling = varying and all(shape.keys() & varying for shape in official)
    name = "-".join(re.findall(r"[a-z0-9_]+", described.leaderboard.lower()))[:60]
    return Board(
        name=f"{name}-problem".lstrip("-") if name in ("", "moe", "mm") else name,
        leaderboard=described.leaderboard,
        keys=described.keys,
        label_keys=varying if telling else described.keys,
        benchmarks=described.benchmarks,
        tests=described.tests,
        cpu_shapes=described.benchmarks[:1],
        ranking=described.ranking,
        described=described,
    )


def read_value(text: str) -> Value:
    """A shape's value as task.yml, a log or --shape spells it. A list stays text, so that shapes can be hashed."""
    if re.fullmatch(r"[-+]?[0-9]+", text):
        return int(text)
    if re.fullmatch(r"[-+]?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]{1,2})?", text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text.replace(" ", ""))


def shapes(keys: tuple[str, ...], *rows: tuple[int, ...]) -> tuple[Shape, ...]:
    return tuple(dict(zip(keys, row, strict=True)) for row in rows)
