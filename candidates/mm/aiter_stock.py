#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""aiter with its stock settings: the Triton quantizer, then the assembly GEMM."""

import aiter
from aiter import dtypes
from aiter.ops.triton.quant import dynamic_mxfp4_quant
from aiter.utility.fp4_utils import e8m0_shuffle
from task import input_t, output_t


def custom_kernel(data: input_t) -> output_t:
    a, _, _, b_shuffle, b_scale_sh = data
    codes, scales = dynamic_mxfp4_quant(a)
    return aiter.gemm_a4w4(codes.view(dtypes.fp4x2), b_shuffle, e8m0_shuffle(scales).view(dtypes.fp8_e8m0), b_scale_sh)
