"""Converting to and from MXFP4."""

import torch
import torch.nn.functional as F
from aiter.utility import dtypes
from torch import Tensor

from harness import mxfp4
from harness.portable.ops import quant
from harness.portable.ops.quant import moe_mxfp4_sort as moe_mxfp4_sort

_ONE = 127  # as an E8M0 byte


def mxfp4_to_f32(x: Tensor) -> Tensor:
    return mxfp4.decode_e2m1(x.view(torch.uint8))


def e8m0_to_f32(scale_e8m0_biased: Tensor) -> Tensor:
    return mxfp4.decode_e8m0(scale_e8m0_biased.view(torch.uint8))


def f32_to_mxfp4(x: Tensor) -> Tensor:
    blocks = F.pad(x.float().flatten(), (0, -x.numel() % mxfp4.BLOCK))
    ones = torch.full((len(blocks) // mxfp4.BLOCK,), _ONE, dtype=torch.uint8, device=x.device)
    return mxfp4.encode(blocks, ones, mxfp4.WEIGHT)[: x.numel() // 2].view(*x.shape[:-1], -1).view(dtypes.fp4x2)


def f32_to_e8m0(x: Tensor) -> Tensor:
    """The nearest power of two, rounding up from a mantissa of 1.5."""
    magnitude = x.view(torch.int32) & 0x7FFFFFFF
    exponent = ((magnitude.long() + 0x400000) >> 23).clamp_(max=255) * (magnitude != 0x400000)
    return exponent.to(torch.uint8).view(dtypes.fp8_e8m0)


def e8m0_shuffle(scale: Tensor | None) -> Tensor | None:
    if scale is None or scale.dtype == torch.float32:
        return scale
    assert scale.dim() == 2, "scale must be a 2D tensor"
    if scale.element_size() > 1:
        return mxfp4.shuffle_scales(scale)  # submissions shuffle indices to learn the permutation
    return mxfp4.shuffle_scales(scale.view(torch.uint8)).view(scale.dtype)


def dynamic_mxfp4_quant(x: Tensor, scaling_mode: str = "even", shuffle: bool = False) -> tuple[Tensor, Tensor]:
    """Ties go away from zero, unlike those of the function of this name in `aiter.ops.triton.quant`."""
    codes, scales = quant.quantize(x, mxfp4.MOE_ACT)
    padded = F.pad(scales, (0, -scales.shape[1] % 8, 0, -len(scales) % 256), value=_ONE)
    return codes.view(dtypes.fp4x2), (mxfp4.shuffle_scales(padded) if shuffle else padded).view(dtypes.fp8_e8m0)
