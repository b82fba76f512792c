"""MXFP4 activations times MXFP4 weights."""

import json

import torch
from aiter.ops.triton._triton_kernels.gemm.basic.gemm_afp4wfp4 import _get_config
from torch import Tensor

from harness.portable.ops.triton_gemm import Config, multiply, read, reduce
from harness.portable.ops.triton_gemm import get_splitk as get_splitk

_USE_GEMM_SPLITK_BF16 = False


def set_use_gemm_splitk_bf16(value: bool) -> None:
    global _USE_GEMM_SPLITK_BF16
    _USE_GEMM_SPLITK_BF16 = value


def _finish(parts: Tensor, dtype: torch.dtype, y: Tensor | None, skip_reduce: bool) -> Tensor:
    return reduce(parts.to(dtype) if _USE_GEMM_SPLITK_BF16 else parts, dtype, y, skip_reduce)


def gemm_afp4wfp4(
    x: Tensor,
    w: Tensor,
    x_scales: Tensor,
    w_scales: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: Config | str | None = None,
    skip_reduce: bool = False,
) -> Tensor:
    chosen = json.loads(config) if isinstance(config, str) else config or _get_config(len(x), *w.shape)[0]
    return _finish(multiply("gemm_afp4wfp4", read(x, x_scales), read(w, w_scales), chosen), dtype, y, skip_reduce)


def gemm_afp4wfp4_preshuffle(
    x: Tensor,
    w: Tensor,
    x_scales: Tensor,
    w_scales: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: Config | None = None,
    use_aot: bool = True,
    skip_reduce: bool = False,
) -> Tensor:
    weights, tall = read(w, w_scales, shuffled_scales=True, shuffled_codes=True), len(x) >= 32
    config = config or _get_config(len(x), *weights.codes.shape, True)[0]
    assert (config["BLOCK_SIZE_M"] >= 32) == tall, "BLOCK_SIZE_M must be 32 or more exactly when M is"
    parts = multiply("gemm_afp4wfp4_preshuffle", read(x, x_scales, shuffled_scales=tall), weights, config)
    return _finish(parts, dtype, y, skip_reduce)


gemm_afp4wfp4_ = gemm_afp4wfp4
gemm_afp4wfp4_preshuffled_weight_scales = gemm_afp4wfp4_preshuffle
