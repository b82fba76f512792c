"""Gated activations."""

import torch.nn.functional as F
from torch import Tensor

from harness.portable.ops.enums import ActivationType
from harness.portable.ops.memory import window
from harness.portable.ops.stand_in import stand_in


def gated(gate_and_up: Tensor, activation: ActivationType) -> Tensor:
    gate, up = gate_and_up.float().chunk(2, dim=-1)
    return (F.silu(gate) if activation == ActivationType.Silu else F.gelu(gate)) * up


def _activate(out: Tensor, source: Tensor, activation: ActivationType) -> None:
    values = gated(window(source, source.dtype, *source.shape), activation)
    window(out, out.dtype, *values.shape).copy_(values)


@stand_in
def silu_and_mul(out: Tensor, input: Tensor) -> None:
    _activate(out, input, ActivationType.Silu)


@stand_in
def gelu_and_mul(out: Tensor, input: Tensor) -> None:
    _activate(out, input, ActivationType.Gelu)


@stand_in
def moe_sum(input: Tensor, output: Tensor) -> None:
    output.copy_(input.float().sum(1))
