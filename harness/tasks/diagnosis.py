"""Explaining a wrong output: its likely cause, and where it is wrong."""

from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from harness.tasks.judge import Judgement, row_errors

Mistakes = Callable[[Tensor], Iterable[tuple[str, Tensor]]]  # given rows: each cause, and the values it would give

_ROWS_TRIED = 2  # each known mistake is recomputed for this many of the worst rows
_MUCH_CLOSER = 0.4
_LISTED = 5
_MAP_ROWS, _MAP_COLUMNS = 8, 48
_SHADES, _LEVELS = "·░▒▓█", (1, 4, 16, 64)  # in multiples of the row tolerance


def explain(output: Tensor, sample: Tensor | None, judgement: Judgement, mistakes: Mistakes) -> str:
    """`sample` is the rows that were judged, if not all."""
    expected, residual = judgement.expected, judgement.residual
    numbers = torch.arange(len(output), device=output.device) if sample is None else sample
    errors = row_errors(residual, expected.values)
    worst = errors.topk(min(_LISTED, len(errors))).indices
    relative = residual / expected.values.square().mean(1, keepdim=True).sqrt().clamp(min=1e-30)
    columns = relative.abs().amax(0).topk(min(_LISTED, residual.shape[1])).indices.tolist()

    lines = [f"matches no recipe. Against {expected.recipe}: {judgement.fault}"]
    if cause := _cause(mistakes, output, numbers[worst[:_ROWS_TRIED]], expected.values[worst[:_ROWS_TRIED]]):
        lines[0] = f"{cause}.\nThe output {lines[0]}"
    else:
        lines[0] = f"the output {lines[0]}"
    rows = ", ".join(f"{int(numbers[row])} ({float(errors[row]):.2g})" for row in worst)
    lines.append(f"worst rows: {rows}; worst columns: {', '.join(map(str, columns))}")
    lines.append(f"error heat map, {'all' if sample is None else 'sampled'} rows down, columns across:")
    return "\n".join([*lines, *_heat_map(relative[numbers.argsort()] / expected.tolerance.row)])


def _cause(mistakes: Mistakes, output: Tensor, rows: Tensor, right: Tensor) -> str | None:
    got = output[rows].float()
    if not output.any():
        return "every value is zero"
    cause, values = min(mistakes(rows), key=lambda mistake: _distance(got, mistake[1]))
    # Among unrelated outputs one is always nearest, so it must be near in itself too.
    if _distance(got, values) < min(_MUCH_CLOSER * _distance(got, right), 0.1):
        return cause
    gain = float((got * right).sum() / right.square().sum())
    if _distance(got, gain * right) < min(_MUCH_CLOSER * _distance(got, right), 0.02):
        return f"the values are {gain:.3g} times what they should be"
    return None


def _distance(got: Tensor, values: Tensor) -> float:
    return float(row_errors(got - values, values).mean())


def _heat_map(errors: Tensor) -> list[str]:
    size = (min(_MAP_ROWS, errors.shape[0]), min(_MAP_COLUMNS, errors.shape[1]))
    cells = F.adaptive_avg_pool2d(errors.square().cpu()[None], size)[0].sqrt()
    shades = torch.bucketize(cells, torch.tensor(_LEVELS)).tolist()
    legend = ", ".join(f"{shade} over {level}×" for shade, level in zip(_SHADES[1:], _LEVELS, strict=True))
    return [*("  " + "".join(_SHADES[shade] for shade in row) for row in shades), f"  {legend} the tolerance"]
