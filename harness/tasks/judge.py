"""Whether an output matches one of its problem's recipes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

# One element may be off by these multiples of the row tolerance, times the row's RMS and times its own size.
_ELEMENT_RMS, _ELEMENT_OWN = 8, 4
_TINY = 1e-30  # so that a row of zeros demands zeros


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


@dataclass(frozen=True)
class Judgement:
    """An output against one recipe: the one it matches, or else the nearest."""

    expected: Expected
    residual: Tensor
    error: float
    worst_row: float
    fault: str | None


def judge(answers: Iterable[Expected], got: Tensor) -> Judgement:
    misses = []
    for expected in answers:
        judgement = _against(expected, got)
        if judgement.fault is None:
            return judgement
        misses.append(judgement)
    return min(misses, key=lambda miss: miss.error)


def leaderboard_margin(expected: Expected, got: Tensor, tolerance: float) -> float:
    """The largest error over what the leaderboard allows."""
    want = expected.values.bfloat16().float()
    return float(((got - want).abs() / (tolerance * (1 + want.abs()))).max())


def row_errors(residual: Tensor, values: Tensor) -> Tensor:
    return (residual.norm(dim=1) / values.norm(dim=1).clamp(min=_TINY)).nan_to_num(nan=torch.inf)


def _against(expected: Expected, got: Tensor) -> Judgement:
    residual = got - expected.values
    judgement = _assess(expected, residual)
    if judgement.fault is None:
        return judgement
    errors = row_errors(residual, expected.values)
    suspects = int((errors > expected.tolerance.overall).sum())
    for row in errors.topk(suspects).indices.tolist():
        residual[row] = expected.settle(row, residual[row])
        if row_errors(residual[row : row + 1], expected.values[row : row + 1]) > expected.tolerance.row:
            break  # one row decides, and the others cost time
    return _assess(expected, residual)


def _assess(expected: Expected, residual: Tensor) -> Judgement:
    values, tolerance = expected.values, expected.tolerance
    errors = row_errors(residual, values)
    rms = values.square().mean(1, keepdim=True).sqrt()
    allowed = tolerance.row * (_ELEMENT_RMS * rms + _ELEMENT_OWN * values.abs())
    figures = torch.stack([errors.square().mean().sqrt(), errors.max(), (residual.abs() > allowed).sum()])
    error, worst_row, outliers = figures.tolist()
    if worst_row > tolerance.row or error > tolerance.overall:
        fault: str | None = (
            f"relative error {error:.3g} overall and {worst_row:.3g} in the worst row; "
            f"{tolerance.overall:.2g} and {tolerance.row:.2g} are allowed"
        )
    elif outliers:
        fault = f"{outliers:.0f} of {values.numel()} values are further off than rounding explains"
    else:
        fault = expected.objection(residual)
    return Judgement(expected, residual, error, worst_row, fault)
