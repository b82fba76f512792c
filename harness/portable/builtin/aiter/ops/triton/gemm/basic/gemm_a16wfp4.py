"""bf16 activations times MXFP4 weights. Despite the name, the activations are quantized on the way."""

import json

import torch
from aiter.ops.triton._triton_kernels.gemm.basic.gemm_a16wfp4 import _get_config
from torch import Tensor

from harness import mxfp4
from harness.portable.ops.quant import quantize
from harness.portable.ops.triton_gemm import Config, Operand, multiply, read, reduce
from harness.portable.ops.triton_gemm import get_splitk as get_splitk


def _chosen(config: Config | str | None, x: Tensor, w: Operand) -> Config:
    if isinstance(config, str):
        return json.loads(config)
    return config or _get_config(len(x), *w.codes.shape, *[True] * w.shuffled)[0]


def gemm_a16wfp4(
    x: Tensor,
    w: Tensor,
    w_scales: Tensor,
    atomic_add: bool = False,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: Config | str | None = None,
) -> Tensor:
    weights = read(w, w_scales)
    parts = multiply("gemm_a16wfp4", Operand(*quantize(x, mxfp4.MM)), weights, _chosen(config, x, weights))
    if atomic_add and y is not None:
        y[: len(x), : len(w)] += reduce(parts, y.dtype, None)
        return y
    return reduce(parts, dtype, y)


def gemm_a16wfp4_preshuffle(
    x: Tensor,
    w: Tensor,
    w_scales: Tensor,
    prequant: bool = True,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: Config | str | None = None,
    skip_reduce: bool = False,
) -> Tensor:
    assert prequant, "prequant == False is not supported yet"
    weights = read(w, w_scales, shuffled_scales=True, shuffled_codes=True)
    activations, config = Operand(*quantize(x, mxfp4.MM)), _chosen(config, x, weights)
    return reduce(multiply("gemm_a16wfp4_preshuffle", activations, weights, config), dtype, y, skip_reduce)


# In aiter these are the same functions with the config as JSON.
gemm_a16wfp4_, gemm_a16wfp4_preshuffle_ = gemm_a16wfp4, gemm_a16wfp4_preshuffle
