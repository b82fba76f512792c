"""The interface between a task and the judge: inputs, and what a right answer to them looks like."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from harness.tasks.board import Board, Shape, Work

Inputs = tuple[Tensor | dict[str, int], ...]


class Tolerance(NamedTuple):
    """Bounds on relative L2 error."""

    overall: float
    row: float


@dataclass
class Expected:
    """One recipe's float32 answer for the rows being judged."""

    recipe: str
    values: Tensor
    tolerance: Tolerance

    def settle(self, row: int, residual: Tensor) -> Tensor:
        """What is left of a row's error after the roundings that could honestly have gone the other way."""
        return residual

    def objection(self, residual: Tensor) -> str | None:
        """A fault that is too small for the tolerance to show."""
        return None


class Problem(ABC):
    """One set of inputs. References are computed on demand and kept for the next candidate."""

    data: Inputs
    output_shape: tuple[int, int]
    work: Work
    rows: Tensor | None = None  # the output rows that are judged; None for all

    @abstractmethod
    def answers(self, first: str | None = None) -> Iterator[Expected]:
        """Each right answer, starting with recipe `first` or else with the leaderboard's own."""

    @abstractmethod
    def mistakes(self, rows: Tensor) -> Iterator[tuple[str, Tensor]]:
        """Known mistakes, each with the values that it would give for `rows`."""


class Workload(Protocol):
    """A seeded sequence of problems of one shape. No two are alike."""

    probes: Sequence[str]  # kinds of input that the task's own distribution rarely gives

    def draw(self, probe: str | None = None, *, sampled: bool = False) -> Problem:
        """The next problem. If `sampled`, the task may judge a secret sample of the rows."""


def workload(board: Board, shape: Shape, device: torch.device, seed: int) -> Workload:
    generator = torch.Generator(device).manual_seed(seed)
    return importlib.import_module(f"harness.tasks.{board.name}.workload").Workload(shape, generator)
