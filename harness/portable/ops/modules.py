"""Stands in for the `module_*` extensions that aiter would build with hipcc."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from harness.portable.journal import UnsupportedError
from harness.portable.ops import activation, ck, cktile, enums, gemm, quant, sorting

OPS: dict[str, Callable[..., Any]] = {
    "ActivationType": enums.ActivationType,
    "QuantType": enums.QuantType,
    "ck_moe_stage1": ck.ck_moe_stage1,
    "ck_moe_stage2": ck.ck_moe_stage2,
    "cktile_moe_gemm1": cktile.cktile_moe_gemm1,
    "cktile_moe_gemm2": cktile.cktile_moe_gemm2,
    "dynamic_per_group_scaled_quant_fp4": quant.dynamic_per_group_scaled_quant_fp4,
    "gelu_and_mul": activation.gelu_and_mul,
    "gemm_a4w4_asm": gemm.gemm_a4w4_asm,
    "gemm_a4w4_blockscale": gemm.gemm_a4w4_blockscale,
    "gemm_a4w4_blockscale_tune": gemm.gemm_a4w4_blockscale_tune,
    "get_padded_m": gemm.get_padded_m,
    "moe_sorting_fwd": sorting.moe_sorting_fwd,
    "moe_sorting_opus_fwd": sorting.moe_sorting_fwd,
    "moe_sum": activation.moe_sum,
    "silu_and_mul": activation.silu_and_mul,
}


def _exported(name: str) -> Callable[..., Any]:
    if name.startswith("_"):
        raise AttributeError(name)

    def call(*args: Any, **kwargs: Any) -> Any:
        if name not in OPS:
            raise UnsupportedError(f"aiter's compiled op {name} has no portable version. Run this on ROCm.")
        return OPS[name](*args, **kwargs)

    if name in OPS:
        functools.update_wrapper(call, OPS[name], updated=())
    # aiter parses an op's docstring as a pybind11 signature, unless it starts like that of an enum.
    call.__doc__ = "Members:"
    return call


def fill(module: ModuleType) -> None:
    vars(module).update({name: _exported(name) for name in OPS}, __getattr__=_exported, __file__=__file__)
