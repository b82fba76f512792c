"""The MoE layer in float32, one expert at a time, with each rounding step spelled out."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from harness import mxfp4
from harness.mxfp4 import Quantizer
from harness.tasks.matrix import Matrix


@dataclass(frozen=True)
class Recipe:
    input: Quantizer | None
    intermediate: Quantizer | None
    rounds_intermediate: bool  # to bf16, before it is quantized
    # Only for naming mistakes:
    swaps_gate_and_up: bool = False
    misread: Callable[[Matrix], Matrix] | None = None


A4W4 = Recipe(mxfp4.MOE_ACT, mxfp4.MOE_ACT, rounds_intermediate=True)
A16W4 = Recipe(None, None, rounds_intermediate=False)


@dataclass(frozen=True)
class Layer:
    """The experts, stacked by rows."""

    gate_up: Matrix  # [experts * 2 * width, hidden]
    down: Matrix  # [experts * hidden, width]

    @property
    def hidden(self) -> int:
        return 2 * self.gate_up.packed.shape[1]

    @property
    def width(self) -> int:
        return 2 * self.down.packed.shape[1]

    def gate_up_of(self, expert: int) -> Matrix:
        return self.gate_up.rows(expert * 2 * self.width, 2 * self.width)

    def down_of(self, expert: int) -> Matrix:
        return self.down.rows(expert * self.hidden, self.hidden)


@dataclass(frozen=True)
class Trace:
    """The stages of a forward pass, each as `[tokens, slots, ...]`."""

    gate: Tensor
    up: Tensor
    terms: Tensor  # each slot's weighted part of the output


def forward(layer: Layer, x: Tensor, ids: Tensor, weights: Tensor, recipe: Recipe) -> Trace:
    slots = ids.shape[1]
    experts, order = ids.flatten().sort()
    used, counts = (column.tolist() for column in experts.unique_consecutive(return_counts=True))

    def by_expert(rows: Tensor, matrix_of: Callable[[int], Matrix]) -> Tensor:
        read = recipe.misread or (lambda matrix: matrix)
        return torch.cat([read(matrix_of(e)).apply(part) for e, part in zip(used, rows.split(counts), strict=True)])

    gate, up = by_expert(_activations(x, recipe.input)[order // slots], layer.gate_up_of).chunk(2, dim=1)
    if recipe.swaps_gate_and_up:
        gate, up = up, gate
    intermediate = F.silu(gate) * up
    if recipe.rounds_intermediate:
        intermediate = intermediate.bfloat16()
    terms = by_expert(_activations(intermediate, recipe.intermediate), layer.down_of)
    terms *= weights.flatten()[order, None]
    restore = order.argsort()
    return Trace(*(stage[restore].unflatten(0, ids.shape) for stage in (gate, up, terms)))


def _activations(x: Tensor, quantizer: Quantizer | None) -> Tensor:
    return mxfp4.round_trip(x, quantizer) if quantizer else x.float()
