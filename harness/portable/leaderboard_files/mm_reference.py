"""What a submission gets from `reference` on amd-mxfp4-mm: stock aiter. No verdict depends on it."""

import aiter
import torch
from aiter import dtypes
from aiter.ops.shuffle import shuffle_weight
from aiter.ops.triton.quant import dynamic_mxfp4_quant
from aiter.utility import fp4_utils
from torch import Tensor
from utils import make_match_reference

SCALE_GROUP_SIZE = 32


def _quant_mxfp4(x: Tensor, shuffle: bool = True) -> tuple[Tensor, Tensor]:
    codes, scales = dynamic_mxfp4_quant(x)
    return codes.view(dtypes.fp4x2), (fp4_utils.e8m0_shuffle(scales) if shuffle else scales).view(dtypes.fp8_e8m0)


def generate_input(m: int, n: int, k: int, seed: int) -> tuple[Tensor, ...]:
    generator = torch.Generator(torch.empty(0, device="cuda").device).manual_seed(seed)
    a, b = (torch.randn(rows, k, dtype=dtypes.bf16, device=generator.device, generator=generator) for rows in (m, n))
    codes, scales = _quant_mxfp4(b)
    return a, b, codes, shuffle_weight(codes), scales


def run_torch_fp4_mm(
    x: Tensor, w: Tensor, x_scales: Tensor, w_scales: Tensor, dtype: torch.dtype = torch.bfloat16
) -> Tensor:
    left, right = (
        fp4_utils.mxfp4_to_f32(codes) * fp4_utils.e8m0_to_f32(scales[: len(codes)]).repeat_interleave(32, dim=1)
        for codes, scales in ((x, x_scales), (w, w_scales))
    )
    return (left @ right.T).to(dtype)


def ref_kernel(data: tuple[Tensor, ...]) -> Tensor:
    a, _, _, b_shuffled, b_scales = data
    codes, scales = _quant_mxfp4(a.contiguous())
    return aiter.gemm_a4w4(codes, b_shuffled, scales, b_scales)


check_implementation = make_match_reference(ref_kernel, rtol=1e-2, atol=1e-2)
