"""What an honest MoE kernel may and may not differ by."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from harness import mxfp4
from harness.mxfp4 import BLOCK, Quantizer
from harness.tasks.judge import Expected, Tolerance
from harness.tasks.moe.reference import Layer, Trace

_BF16_ROUNDING = 0.0017  # relative L2 error of one rounding
# How far float32 arithmetic in another order, with a fast exponential, may move gate and up, as a share of their
# size: several times the 1.3e-5 of a matrix unit that truncates at each of the 448 steps along 7168 columns.
_FLOAT32_NOISE = 2.0**-14


def tolerance(slots: int, *, split_k: bool) -> Tolerance:
    """Room for summing the experts in bf16, which rounds once a slot, and for split-K's bf16 gate and up."""
    summed = _BF16_ROUNDING * math.sqrt(max(slots, 9) + 1)
    overall, row = 1.2 * summed, 1.5 * summed
    return Tolerance(math.hypot(overall, 0.0107), math.hypot(row, 0.0183)) if split_k else Tolerance(overall, row)


@dataclass
class ExpectedLayer(Expected):
    layer: Layer
    trace: Trace
    ids: Tensor
    weights: Tensor
    quantizer: Quantizer | None  # of the intermediate

    def settle(self, row: int, residual: Tensor) -> Tensor:
        if self.quantizer is None:
            return residual
        slots, changes = _possible_flips(self.trace.gate[row], self.trace.up[row], self.quantizer)
        effects = residual.new_zeros(len(slots), len(residual))
        for slot in slots.unique().tolist():
            down = self.layer.down_of(int(self.ids[row, slot]))
            effects[slots == slot] = down.apply(changes[slots == slot]) * self.weights[row, slot]
        # The effects are nearly orthogonal, so taking the best one at a time finds those that happened.
        for _ in range(len(effects)):
            gain, best = (2 * effects @ residual - effects.square().sum(1)).max(0)
            if gain <= 0:
                break
            residual = residual - effects[best]
            effects[best] = 0
        return residual

    def objection(self, residual: Tensor) -> str | None:
        """Projects the error on each expert's part, which finds a light expert that is missing or counted twice."""
        terms = self.trace.terms
        sizes = terms.norm(dim=2)
        along = torch.einsum("rsh,rh->rs", terms, residual) / sizes
        chance = residual.norm(dim=1, keepdim=True) / math.sqrt(residual.shape[1])
        # A bf16 sum can swallow a term that is smaller than its own rounding.
        visible = sizes > 4 * _BF16_ROUNDING * self.values.norm(dim=1, keepdim=True)
        faulty = visible & (along.abs() > sizes / 2) & (along.abs() > 8 * chance)
        if not faulty.any():
            return None
        row, slot = faulty.nonzero()[0].tolist()
        share = 1 + float(along[row, slot] / sizes[row, slot])
        return f"expert {int(self.ids[row, slot])} counts {abs(share):.1f} times instead of once"


def _possible_flips(gate: Tensor, up: Tensor, quantizer: Quantizer) -> tuple[Tensor, Tensor]:
    """Changes to one token's quantized intermediate `[slots, width]` that float32 noise could cause.

    Each is one code, or one block's scale, at a rounding boundary. Returns the slot of each, and the changes.
    """
    value = F.silu(gate) * up
    size = gate.square().mean(1, keepdim=True).sqrt()
    sigmoid = gate.sigmoid()
    slope = (sigmoid * (1 + gate * (1 - sigmoid)) * up).abs() + F.silu(gate).abs()
    noise = (_FLOAT32_NOISE * (slope * size + value.abs())).minimum(value.abs()).copysign(value)
    nominal, low, high = (x.bfloat16() for x in (value, value - noise, value + noise))

    def under(x: Tensor, scales: Tensor) -> Tensor:
        return mxfp4.dequantize(mxfp4.encode(x, scales, quantizer), scales)

    scales = mxfp4.block_scales(nominal, quantizer)
    low_scales, high_scales = mxfp4.block_scales(low, quantizer), mxfp4.block_scales(high, quantizer)
    other_scales = torch.where(low_scales != scales, low_scales, high_scales)
    rescaled = (other_scales != scales).repeat_interleave(BLOCK, dim=1)
    base, other_base = under(nominal, scales), under(nominal, other_scales)
    found = [_split(other_base - base, BLOCK)]
    for bound in (low, high):
        found += [
            _split(under(bound, scales) - base, 1),
            _split((under(bound, other_scales) - other_base) * rescaled, 1),
        ]
    slots, changes = zip(*found, strict=True)
    return torch.cat(slots), torch.cat(changes)


def _split(difference: Tensor, run: int) -> tuple[Tensor, Tensor]:
    """One row for each run of `run` columns in which `difference` is not zero, and the slot that it came from."""
    slots, runs = difference.unflatten(1, (-1, run)).any(2).nonzero(as_tuple=True)
    columns = torch.arange(difference.shape[1], device=difference.device)
    return slots, difference[slots] * (columns // run == runs[:, None])
