"""aiter's MXFP4 quantizers. They differ only in when a scale rounds up and in how ties break."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from harness.mxfp4.decode import BLOCK, decode_e8m0, dequantize


@dataclass(frozen=True)
class Quantizer:
    round_up_from: float  # the scale doubles once the mantissa of the block's maximum reaches this
    ties_to_even: bool  # otherwise away from zero


WEIGHT = Quantizer(round_up_from=1.5, ties_to_even=True)
MM = Quantizer(round_up_from=1.75, ties_to_even=True)
MOE_ACT = Quantizer(round_up_from=1.75, ties_to_even=False)

_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
_MANTISSA_BITS = 23


def block_scales(x: Tensor, quantizer: Quantizer) -> Tensor:
    """The E8M0 scale of each block of 32 along the last axis."""
    largest = x.unflatten(-1, (-1, BLOCK)).abs().amax(-1).float()
    bits = largest.view(torch.int32)
    carry = int((2 - quantizer.round_up_from) * 2**_MANTISSA_BITS)
    scales = (((bits + carry) >> _MANTISSA_BITS) - 2).clamp_(min=0)
    if quantizer == WEIGHT:
        # aiter's torch quantizer rounds a subnormal quotient here, which gives 1 where the formula gives 0.
        scales = torch.where((largest > 2.0**-125) & (scales == 0), 1, scales)
    return torch.where(largest.isfinite(), scales, 255).to(torch.uint8)


@functools.cache
def _code_table(ties_to_even: bool, device: torch.device) -> Tensor:
    """The code of every bfloat16 bit pattern."""
    patterns = torch.arange(2**16, dtype=torch.int32)
    magnitude = (patterns << 16).view(torch.float32).abs()
    codes = (patterns >> 15) * 8
    for below, midpoint in enumerate(_MIDPOINTS):
        stays_on_tie = ties_to_even and below % 2 == 0
        codes += magnitude > midpoint if stays_on_tie else magnitude >= midpoint
    return codes.to(device, torch.uint8)


def encode(x: Tensor, scales: Tensor, quantizer: Quantizer) -> Tensor:
    """The packed codes of `x` under the given scales."""
    scaled = x.unflatten(-1, (-1, BLOCK)) / decode_e8m0(scales).unsqueeze(-1)
    bits = scaled.reshape(-1).view(torch.int32)
    if x.dtype != torch.bfloat16:
        # Midpoints have two mantissa bits, so one sticky bit keeps all that the lower half can decide.
        bits |= (bits & 0xFFFF).clamp_(max=1) << 16
    patterns = bits.bitwise_right_shift_(16).bitwise_and_(0xFFFF)
    codes = _code_table(quantizer.ties_to_even, x.device).index_select(0, patterns).view(torch.int16)
    return (codes | (codes >> 4)).to(torch.uint8).view(*x.shape[:-1], x.shape[-1] // 2)


def quantize(x: Tensor, quantizer: Quantizer) -> tuple[Tensor, Tensor]:
    """`[..., K]` bf16, fp16 or fp32 values to `[..., K/2]` packed codes and `[..., K/32]` scales."""
    scales = block_scales(x, quantizer)
    return encode(x, scales, quantizer), scales


def round_trip(x: Tensor, quantizer: Quantizer) -> Tensor:
    """The float32 values that `x` has once quantized."""
    return dequantize(*quantize(x, quantizer))
