"""MXFP4 x MXFP4 matrix products, and the table that picks their kernels."""

import functools
from typing import Any

import torch
from aiter.jit.core import AITER_CONFIGS, compiled
from aiter.jit.utils.chip_info import get_cu_num
from aiter.jit.utils.chip_info import get_gfx as get_gfx
from aiter.jit.utils.torch_guard import torch_compile_guard
from aiter.ops.gemm_op_common import get_padded_m
from torch import Tensor

from harness.mxfp4 import round_up

gemm_a4w4_asm = compiled("module_gemm_a4w4_asm", "gemm_a4w4_asm", returns=4)
gemm_a4w4_blockscale = compiled("module_gemm_a4w4_blockscale", "gemm_a4w4_blockscale", returns=4)
gemm_a4w4_blockscale_tune = compiled("module_gemm_a4w4_blockscale_tune", "gemm_a4w4_blockscale_tune", returns=4)


@functools.lru_cache(maxsize=1024)
def get_GEMM_config(M: int, N: int, K: int) -> dict[str, Any] | None:
    state = vars(get_GEMM_config)  # submissions add rows to `get_GEMM_config.gemm_dict`
    if "gemm_dict" not in state:
        import pandas as pd

        table = pd.read_csv(AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE).drop_duplicates()
        state["gemm_dict"] = table.set_index(["cu_num", "M", "N", "K"]).to_dict("index")
    keys = ((get_cu_num(), rows, N, K) for rows in (M, get_padded_m(M, N, K, 0), get_padded_m(M, N, K, 1)))
    return next((state["gemm_dict"][key] for key in keys if key in state["gemm_dict"]), None)


def gemm_a4w4_fake(A: Tensor, B: Tensor, *args: Any) -> Tensor:
    return A.new_empty(*A.shape[:-1], len(B), dtype=torch.bfloat16)


@torch_compile_guard(gen_fake=gemm_a4w4_fake)
def gemm_a4w4(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    bias: Tensor | None = None,
    dtype: torch.dtype = torch.bfloat16,
    alpha: float | None = 1.0,
    beta: float | None = 0.0,
    bpreshuffle: bool | None = True,
) -> Tensor:
    rows = A.view(-1, A.shape[-1])
    out = A.new_empty(round_up(len(rows), 32), len(B), dtype=dtype)
    tuned = get_GEMM_config(len(rows), len(B), 2 * A.shape[-1])
    kernel, split = ("", 0) if tuned is None else (tuned["kernelName"], tuned.get("splitK"))
    if tuned is not None and "_ZN" not in kernel:
        gemm_a4w4_blockscale(rows, B, A_scale, B_scale, out, splitK=split or 0)
    else:
        gemm_a4w4_asm(rows, B, A_scale, B_scale, out, kernel, bias, alpha, beta, bpreshuffle, log2_k_split=split)
    return out[: len(rows)].view(*A.shape[:-1], len(B))
