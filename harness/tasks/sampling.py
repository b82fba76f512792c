"""Random tensors that both tasks draw."""

import torch
from torch import Generator, Tensor

from harness.mxfp4 import BLOCK

_TIES = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)


def normal(generator: Generator, *size: int) -> Tensor:
    # Drawing in bf16 is several times slower on a CPU, and gives the same distribution.
    dtype = torch.float32 if generator.device.type == "cpu" else torch.bfloat16
    return torch.randn(size, dtype=dtype, device=generator.device, generator=generator).bfloat16()


def integers(generator: Generator, low: int, high: int, *size: int, dtype: torch.dtype = torch.int32) -> Tensor:
    """Uniform from `low` to `high`, both included."""
    return torch.randint(low, high + 1, size, dtype=dtype, device=generator.device, generator=generator)


def with_ties_and_zeros(generator: Generator, x: Tensor) -> Tensor:
    """Half of the blocks hold only exact ties, an eighth only zeros, and the last of several rows is zero."""
    blocks = x.unflatten(-1, (-1, BLOCK))
    midpoints = torch.tensor(_TIES, dtype=x.dtype, device=x.device)
    ties = midpoints[integers(generator, 0, len(_TIES) - 1, *blocks.shape)]
    ties[..., 0] = 5  # fixes the scale under every quantizer
    kind = integers(generator, 0, 7, *blocks.shape[:-1], 1)
    mixed = torch.where(kind < 4, ties.copysign(blocks) / 2, blocks * (kind < 7)).flatten(-2)
    if len(mixed) > 2:
        mixed[-1] = 0
    return mixed


def with_wide_scales(
    generator: Generator, x: Tensor, *, per_row: tuple[int, int], per_block: tuple[int, int]
) -> Tensor:
    """Rows and blocks multiplied by powers of two, with exponents from the given ranges."""
    blocks = x.unflatten(-1, (-1, BLOCK))
    rows = integers(generator, *per_row, len(x), 1, 1)
    rows[-1], rows[0] = per_row  # a few rows would often miss the ends of the range
    exponents = rows + integers(generator, *per_block, *blocks.shape[:-1], 1)
    return (blocks * torch.exp2(exponents.to(x.dtype))).flatten(-2)


def as_fp4(packed: Tensor, *, shuffled: bool = False) -> Tensor:
    tensor = packed.view(torch.float4_e2m1fn_x2)
    if shuffled:
        vars(tensor)["is_shuffled"] = True  # aiter picks its kernels by this attribute
    return tensor


def as_e8m0(scales: Tensor) -> Tensor:
    return scales.view(torch.float8_e8m0fnu)
