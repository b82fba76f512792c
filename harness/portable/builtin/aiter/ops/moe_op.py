"""The compiled MoE ops, and the wrappers that unpack enums for them."""

import torch
from aiter.jit.core import compiled, get_module
from aiter.ops.enum import ActivationType, QuantType
from torch import Tensor

moe_sum = compiled("module_moe_asm", "moe_sum")
fmoe_g1u1 = get_module("module_moe_asm").fmoe_g1u1
moe_stage1_g1u1 = get_module("module_moe_asm").moe_stage1_g1u1
ck_moe_stage1 = compiled("module_moe_ck2stages", "ck_moe_stage1")
ck_moe_stage2 = compiled("module_moe_ck2stages", "ck_moe_stage2")
moe_cktile2stages_gemm1 = moe_cktile2stages_gemm1_ck = compiled(
    "module_moe_cktile2stages", "cktile_moe_gemm1", returns=2, public="moe_cktile2stages_gemm1_ck"
)
moe_cktile2stages_gemm2 = moe_cktile2stages_gemm2_ck = compiled(
    "module_moe_cktile2stages", "cktile_moe_gemm2", returns=2, public="moe_cktile2stages_gemm2_ck"
)


def ck_moe_stage1_fwd(
    hidden_states: Tensor,
    w1: Tensor,
    w2: Tensor,
    sorted_token_ids: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    out: Tensor,
    topk: int,
    kernelName: str = "",
    w1_scale: Tensor | None = None,
    a1_scale: Tensor | None = None,
    block_m: int = 32,
    sorted_weights: Tensor | None = None,
    quant_type: QuantType = QuantType.No,
    activation: ActivationType = ActivationType.Silu,
    splitk: int | None = 1,
    use_non_temporal_load: bool = False,
    dst_type: torch.dtype | None = None,
) -> Tensor:
    arguments = locals() | {"splitk": int(splitk or 0), "dst_type": None}
    ck_moe_stage1(**arguments | _variant(quant_type, activation, w1))
    return out


def ck_moe_stage2_fwd(
    inter_states: Tensor,
    w1: Tensor,
    w2: Tensor,
    sorted_token_ids: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    out: Tensor,
    topk: int,
    kernelName: str = "",
    w2_scale: Tensor | None = None,
    a2_scale: Tensor | None = None,
    block_m: int = 32,
    sorted_weights: Tensor | None = None,
    quant_type: QuantType = QuantType.No,
    activation: ActivationType = ActivationType.Silu,
    use_non_temporal_load: bool = False,
) -> Tensor:
    ck_moe_stage2(**locals() | _variant(quant_type, activation, w2))
    return out


def _variant(quant_type: QuantType, activation: ActivationType, weights: Tensor) -> dict[str, int]:
    shuffled = getattr(weights, "is_shuffled", False)
    return {"quant_type": quant_type.value, "activation": activation.value, "is_shuffled": shuffled}
