"""`fused_moe` for MXFP4 weights.

Submissions replace nearly every name in this module, so each step looks the next one up here at the time of the
call, and passes its arguments by position or by name just as aiter does.
"""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import aiter
from aiter import ActivationType, QuantType, dtypes
from aiter import get_hip_quant as get_quant
from aiter import logger as logger
from aiter.jit.core import AITER_CONFIGS
from aiter.jit.utils.chip_info import get_cu_num
from aiter.jit.utils.chip_info import get_gfx as get_gfx
from aiter.jit.utils.torch_guard import torch_compile_guard
from aiter.ops.flydsl.utils import is_flydsl_available
from aiter.ops.triton.quant.fused_mxfp4_quant import fused_dynamic_mxfp4_quant_moe_sort
from aiter.utility import fp4_utils
from harness.portable import checkout
from harness.portable.ops.gemm import next_power_of_2 as nextPow2
from harness.portable.ops.stand_in import cannot_tell

Sorted = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]
Table = dict[Any, Any]

BLOCK_SIZE_M = 32
_USE_OPUS_MOE_SORTING = os.getenv("AITER_USE_OPUS_MOE_SORTING") == "1"
_KEY_COLUMNS = (
    "cu_num token model_dim inter_dim expert topk act_type dtype q_dtype_a q_dtype_w q_type use_g1u1 doweight_stage1"
)
_MOST_TOKENS_FOR_FUSED_QUANT = 1024

cfg_2stages: Table | None = None  # read from CSV only while it is None
quant_remap = {QuantType.per_128x128: QuantType.per_1x128}
_MXFP4 = (ActivationType.Silu, QuantType.per_1x32, dtypes.bf16, dtypes.fp4x2, dtypes.fp4x2, True, False)
fused_moe_1stage_dict = {"gfx950": {_MXFP4: aiter.fmoe_g1u1}}


@dataclass
class MOEMetadata:
    stage1: Any
    stage2: Any
    block_m: int
    ksplit: int
    run_1stage: bool = False
    has_bias: bool = False
    use_non_temporal_load: bool = True


def get_padded_M(M: int) -> int:
    return nextPow2(M) if M < 1024 else 1024 if M < 2048 else 2048 if M < 16384 else 16384


@functools.lru_cache(maxsize=2048)
def get_inter_dim(w1_shape: torch.Size, w2_shape: torch.Size) -> tuple[int, int, int]:
    experts, model_dim, packed_width = w2_shape
    return experts, model_dim, packed_width * (model_dim // w1_shape[-1])


@functools.lru_cache(maxsize=2048)
def get_block_size_M(token: int, topk: int, expert: int, inter_dim: int) -> int:
    """The size that takes the fewest rounds of the compute units, and then leaves the fewest idle."""
    units, columns = get_cu_num(), -(-inter_dim // 128)

    def cost(block: int) -> tuple[int, int]:
        groups = columns * (token * topk + (expert + 1) * block - topk - 1) // block
        return -(-groups // units), units - groups % units

    return min((32, 64, 128), key=cost)


@functools.lru_cache(maxsize=2048)
def use_nt(token: int, topk: int, e: int) -> bool:
    forced = int(os.getenv("AITER_USE_NT", "-1"))
    return token * topk < 64 * e if forced == -1 else bool(forced)


@functools.lru_cache(maxsize=2048)
def get_ksplit(token: int, topk: int, expert: int, inter_dim: int, model_dim: int) -> int:
    if forced := int(os.getenv("AITER_KSPLIT", "0")):
        return forced
    most = -(-get_cu_num() // (token * topk * -(-inter_dim // 128))) if token * topk <= expert else 0
    return max((split for split in range(2, most + 1) if model_dim % (256 * split) == 0), default=0)


def _read_table(tag: str = "") -> Table:
    import pandas as pd

    rows = pd.read_csv(AITER_CONFIGS.AITER_CONFIG_FMOE_FILE)
    tags = rows["_tag"].fillna("") if "_tag" in rows else pd.Series("", index=rows.index)
    return rows[tags == tag].set_index(_KEY_COLUMNS.split()).to_dict("index")


def _tuned_row(key: tuple[Any, ...]) -> dict[str, Any] | None:
    global cfg_2stages
    if cfg_2stages is None:
        cfg_2stages = _read_table()
    if cfg_2stages.get(key) is None and os.getenv("AITER_ONLINE_TUNE") == "1":
        checkout.note_online_tuning()
        cfg_2stages = _read_table()  # as after real tuning, injected rows are gone
    row = cfg_2stages.get(key)
    names = (str(row.get(f"kernelName{stage}")) for stage in (1, 2)) if row else ()
    if any(name.startswith("flydsl_") for name in names) and not is_flydsl_available():
        row = _read_table("flydsl_fallback").get(key)
    return None if int(os.getenv("AITER_BYPASS_TUNE_CONFIG", "0")) else row


@functools.lru_cache(maxsize=2048)
def get_2stage_cfgs(
    token: int,
    model_dim: int,
    inter_dim: int,
    expert: int,
    topk: int,
    dtype: torch.dtype,
    q_dtype_a: torch.dtype,
    q_dtype_w: torch.dtype,
    q_type: QuantType,
    use_g1u1: bool,
    activation: ActivationType,
    doweight_stage1: bool,
    hidden_pad: int,
    intermediate_pad: int,
    is_shuffled: bool = True,
) -> MOEMetadata:
    if (q_type, q_dtype_w) != (QuantType.per_1x32, dtypes.fp4x2) or activation == ActivationType.Swiglu:
        cannot_tell(f"fused_moe is portable for MXFP4 weights only, not {q_dtype_w} with {q_type} and {activation}")
    types = map(str, (activation, dtype, q_dtype_a, q_dtype_w, q_type))
    row = _tuned_row((get_cu_num(), token, model_dim, inter_dim, expert, topk, *types, use_g1u1, doweight_stage1))
    non_temporal = use_nt(token, topk, expert) if row is None else False
    if row is None:
        block_m = get_block_size_M(token, topk, expert, inter_dim)
        ksplit, first, second = get_ksplit(token, topk, expert, inter_dim, model_dim), "", ""
    else:
        block_m, ksplit, first, second = (row[name] for name in ("block_m", "ksplit", "kernelName1", "kernelName2"))

    def stage(function: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
        return functools.partial(function, activation=activation, **settings)

    if row is not None and row.get("run_1stage"):
        return MOEMetadata(stage(fused_moe_1stage, kernelName=first, quant_type=q_type), None, block_m, ksplit, True)
    if ksplit > 1 and is_shuffled:
        padding = {"n_pad_zeros": intermediate_pad // 64 * 64 * (1 + use_g1u1), "k_pad_zeros": hidden_pad // 128 * 128}
        return MOEMetadata(
            stage(cktile_moe_stage1, split_k=ksplit, **padding),
            stage(cktile_moe_stage2, n_pad_zeros=hidden_pad // 64 * 64, k_pad_zeros=intermediate_pad // 128 * 128),
            64 if token >= 16384 else 32 if token >= 2048 else 16,
            ksplit,
        )
    stage2 = stage(aiter.ck_moe_stage2_fwd, kernelName=second, quant_type=q_type, use_non_temporal_load=non_temporal)
    if first and "ck2stages" not in first:
        return MOEMetadata(stage(asm_stage1, kernelName=first, quant_type=q_type), stage2, block_m, ksplit)
    if second and second.startswith("flydsl_") and is_flydsl_available():
        stage2 = functools.partial(_flydsl_stage2_wrapper, kernelName=second)
    settings = {"quant_type": q_type, "dtype": dtype, "splitk": ksplit, "use_non_temporal_load": non_temporal}
    return MOEMetadata(stage(ck_moe_stage1, kernelName=first, **settings), stage2, block_m, int(ksplit))


def moe_sorting(
    topk_ids: Tensor,
    topk_weights: Tensor,
    num_experts: int,
    model_dim: int,
    moebuf_dtype: torch.dtype,
    block_size: int = BLOCK_SIZE_M,
    expert_mask: Tensor | None = None,
    num_local_tokens: Tensor | None = None,
    dispatch_policy: int = 0,
) -> Sorted:
    return _moe_sorting_impl(*locals().values(), use_opus=_USE_OPUS_MOE_SORTING)  # type: ignore[misc]


def _moe_sorting_impl(
    topk_ids: Tensor,
    topk_weights: Tensor,
    num_experts: int,
    model_dim: int,
    moebuf_dtype: torch.dtype,
    block_size: int,
    expert_mask: Tensor | None,
    num_local_tokens: Tensor | None,
    dispatch_policy: int,
    use_opus: bool,
) -> Sorted:
    (tokens, topk), block = topk_ids.shape, int(block_size)
    length = (tokens - 1) * topk + num_experts * block
    ids, experts, valid = (topk_ids.new_empty(size, dtype=dtypes.i32) for size in (length, -(-length // block), 2))
    weights, out = ids.new_empty(length, dtype=dtypes.fp32), ids.new_empty(tokens, model_dim, dtype=moebuf_dtype)
    buffers = ids, weights, experts, valid, out
    sort = aiter.moe_sorting_opus_fwd if use_opus else aiter.moe_sorting_fwd
    sort(topk_ids, topk_weights, *buffers, num_experts, block, expert_mask, num_local_tokens, dispatch_policy)
    return buffers


def fused_moe(
    hidden_states: Tensor,
    w1: Tensor,
    w2: Tensor,
    topk_weight: Tensor,
    topk_ids: Tensor,
    expert_mask: Tensor | None = None,
    activation: ActivationType = ActivationType.Silu,
    quant_type: QuantType = QuantType.No,
    doweight_stage1: bool = False,
    w1_scale: Tensor | None = None,
    w2_scale: Tensor | None = None,
    a1_scale: Tensor | None = None,
    a2_scale: Tensor | None = None,
    block_size_M: int | None = None,
    num_local_tokens: Tensor | None = None,
    moe_sorting_dispatch_policy: int = 0,
    dtype: torch.dtype | None = None,
    hidden_pad: int = 0,
    intermediate_pad: int = 0,
    bias1: Tensor | None = None,
    bias2: Tensor | None = None,
    splitk: int = 0,
) -> Tensor:
    plain = locals() | {"activation": activation.value, "quant_type": quant_type.value}
    del plain["splitk"]  # aiter ignores it
    return fused_moe_(**plain | {"block_size_M": block_size_M or -1})


def fused_moe_fake(hidden_states: Tensor, w1: Tensor, w2: Tensor, *args: Any) -> Tensor:
    return hidden_states.new_empty(len(hidden_states), w2.shape[1])


@torch_compile_guard(gen_fake=fused_moe_fake)
def fused_moe_(
    hidden_states: Tensor,
    w1: Tensor,
    w2: Tensor,
    topk_weight: Tensor,
    topk_ids: Tensor,
    expert_mask: Tensor | None = None,
    activation: int = 0,
    quant_type: int = 0,
    doweight_stage1: bool = False,
    w1_scale: Tensor | None = None,
    w2_scale: Tensor | None = None,
    a1_scale: Tensor | None = None,
    a2_scale: Tensor | None = None,
    block_size_M: int = -1,
    num_local_tokens: Tensor | None = None,
    moe_sorting_dispatch_policy: bool = False,
    dtype: torch.dtype | None = None,
    hidden_pad: int = 0,
    intermediate_pad: int = 0,
    bias1: Tensor | None = None,
    bias2: Tensor | None = None,
) -> Tensor:
    (tokens, topk), dtype = topk_ids.shape, dtype or hidden_states.dtype
    experts, model_dim, inter_dim = get_inter_dim(w1.shape, w2.shape)
    assert w1.shape[1] in (inter_dim, 2 * inter_dim), f"Invalid MoE weight: {w1.shape=} {w2.shape=}"
    assert dtype in (dtypes.fp16, dtypes.bf16), f"Fused_moe unsupported out dtype: {dtype}"
    gated, kind, quant = w1.shape[1] != inter_dim, ActivationType(activation), QuantType(quant_type)
    metadata = get_2stage_cfgs(
        *(get_padded_M(tokens), model_dim, inter_dim, experts, topk, dtype, dtypes.fp4x2, w1.dtype, quant, gated, kind),
        *(doweight_stage1, hidden_pad, intermediate_pad, getattr(w1, "is_shuffled", False)),
    )
    block = int(metadata.block_m if block_size_M == -1 else block_size_M)
    every_expert, policy = experts if expert_mask is None else expert_mask.numel(), moe_sorting_dispatch_policy
    buffers = moe_sorting(
        topk_ids, topk_weight, every_expert, model_dim, dtype, block, expert_mask, num_local_tokens, policy
    )
    if metadata.run_1stage:
        run, rest = metadata.stage1, {"M": tokens, "device": topk_ids.device}
    else:
        run, rest = fused_moe_2stages, {"activation": kind, "quant_type": quant, "bias1": bias1, "bias2": bias2}
        rest |= {"hidden_pad": hidden_pad, "intermediate_pad": intermediate_pad}
    return run(
        *(hidden_states, w1, w2, topk, *buffers, gated, block),
        doweight_stage1=doweight_stage1,
        q_dtype_a=dtypes.fp4x2,
        q_dtype_w=w1.dtype,
        w1_scale=w1_scale,
        w2_scale=w2_scale,
        a1_scale=a1_scale,
        a2_scale=a2_scale,
        num_local_tokens=num_local_tokens,
        **rest,
    )


def fused_moe_2stages(
    hidden_states: Tensor,
    w1: Tensor,
    w2: Tensor,
    topk: int,
    sorted_ids: Tensor,
    sorted_weights: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    moe_out: Tensor,
    isG1U1: bool,
    block_size_M: int,
    activation: ActivationType = ActivationType.Silu,
    quant_type: QuantType = QuantType.No,
    doweight_stage1: bool = False,
    q_dtype_a: Any = None,
    q_dtype_w: Any = None,
    w1_scale: Any = None,
    w2_scale: Any = None,
    a1_scale: Tensor | None = None,
    a2_scale: Tensor | None = None,
    num_local_tokens: Tensor | None = None,
    hidden_pad: int = 0,
    intermediate_pad: int = 0,
    bias1: Tensor | None = None,  # aiter passes biases on only for Swiglu
    bias2: Tensor | None = None,
) -> Tensor:
    tokens, shuffled = len(hidden_states), getattr(w1, "is_shuffled", False)
    experts, model_dim, inter_dim = get_inter_dim(w1.shape, w2.shape)
    metadata = get_2stage_cfgs(
        *(get_padded_M(tokens), model_dim, inter_dim, experts, topk, moe_out.dtype, q_dtype_a, q_dtype_w, quant_type),
        *(isG1U1, activation, doweight_stage1, hidden_pad, intermediate_pad, shuffled),
    )
    order = {"sorted_ids": sorted_ids, "num_valid_ids": num_valid_ids, "token_num": tokens, "block_size": block_size_M}

    def prepared(x: Tensor, scale: Tensor | None, slots: int) -> tuple[Tensor, Tensor | None]:
        """Split-K reads bf16. The other paths read MXFP4, with its scales in sorted order."""
        if metadata.ksplit > 1 and shuffled:
            return x.to(moe_out.dtype), None
        rows = x.view(tokens * slots, -1) if x.dim() > 2 else x
        if tokens <= _MOST_TOKENS_FOR_FUSED_QUANT:
            codes, scales = fused_dynamic_mxfp4_quant_moe_sort(rows, topk=slots, **order)
        else:
            quantize = get_quant(quant_type)
            codes, scales = quantize(rows, scale, q_dtype_a, num_rows=num_local_tokens, num_rows_factor=slots)
            scales = fp4_utils.moe_mxfp4_sort(scales.view(tokens, slots, -1), **order)
        return codes.view(tokens, slots, -1) if x.dim() > 2 else codes, scales

    common = w1, w2, sorted_ids, sorted_expert_ids, num_valid_ids
    x, scales = prepared(hidden_states, a1_scale, 1)
    intermediate = metadata.stage1(
        *(x, *common, moe_out.new_empty(tokens, topk, inter_dim), topk),
        block_m=block_size_M,
        a1_scale=scales,
        w1_scale=w1_scale.view(dtypes.fp8_e8m0),
        sorted_weights=sorted_weights if doweight_stage1 else None,
    )
    x, scales = prepared(intermediate.view(tokens, topk, inter_dim), a2_scale, topk)
    metadata.stage2(
        *(x, *common, moe_out, topk),
        block_m=block_size_M,
        a2_scale=scales,
        w2_scale=w2_scale.view(dtypes.fp8_e8m0),
        sorted_weights=None if doweight_stage1 else sorted_weights,
    )
    return moe_out


def ck_moe_stage1(
    hidden_states: Tensor,
    w1: Tensor,
    w2: Tensor,
    sorted_token_ids: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    out: Tensor,
    topk: int,
    block_m: int,
    a1_scale: Tensor | None,
    w1_scale: Tensor | None,
    kernelName: str = "",
    sorted_weights: Tensor | None = None,
    quant_type: QuantType = QuantType.No,
    activation: ActivationType = ActivationType.Gelu,
    splitk: int = 1,  # aiter heeds it only for fp8
    use_non_temporal_load: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    aiter.ck_moe_stage1_fwd(
        *(hidden_states, w1, w2, sorted_token_ids, sorted_expert_ids, num_valid_ids, out, topk, kernelName),
        *(w1_scale, a1_scale, block_m, sorted_weights, quant_type, activation, 0, use_non_temporal_load, out.dtype),
    )
    return out


def cktile_moe_stage1(
    hidden_states: Tensor,
    w1: Tensor,
    w2: Tensor,
    sorted_token_ids: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    out: Tensor | None,  # aiter returns a new tensor and leaves this one alone
    topk: int,
    block_m: int,
    a1_scale: Tensor | None,
    w1_scale: Tensor | None,
    sorted_weights: Tensor | None = None,
    n_pad_zeros: int = 0,
    k_pad_zeros: int = 0,
    bias1: Tensor | None = None,
    activation: ActivationType = ActivationType.Silu,
    split_k: int = 1,
    dtype: torch.dtype = torch.bfloat16,
) -> Tensor:
    result = hidden_states.new_empty(len(hidden_states), topk, w1.shape[1] // 2, dtype=dtype)
    sums = result.new_zeros(len(result), topk, w1.shape[1]) if split_k > 1 else result
    aiter.moe_cktile2stages_gemm1(
        *(hidden_states, w1, sums, sorted_token_ids, sorted_expert_ids, num_valid_ids, topk, n_pad_zeros, k_pad_zeros),
        *(sorted_weights, a1_scale, w1_scale, bias1, activation, block_m, split_k),
    )
    if split_k > 1:
        (aiter.silu_and_mul if activation == ActivationType.Silu else aiter.gelu_and_mul)(result, sums)
    return result


def cktile_moe_stage2(
    a2: Tensor,
    w1: Tensor,
    w2: Tensor,
    sorted_token_ids: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    out: Tensor,
    topk: int,
    w2_scale: Tensor | None,
    a2_scale: Tensor | None,
    block_m: int,
    activation: ActivationType = ActivationType.Swiglu,
    sorted_weights: Tensor | None = None,
    zeros_out: bool = False,  # aiter ignores it
    n_pad_zeros: int = 0,
    k_pad_zeros: int = 0,
    bias2: Tensor | None = None,
) -> Tensor:
    aiter.moe_cktile2stages_gemm2(
        *(a2, w2, out, sorted_token_ids, sorted_expert_ids, num_valid_ids, topk, n_pad_zeros, k_pad_zeros),
        *(sorted_weights, a2_scale, w2_scale, bias2, activation, block_m),
    )
    return out


def fused_moe_1stage(*args: Any, **kwargs: Any) -> Tensor:
    cannot_tell("aiter's one-stage MoE is a binary kernel whose rounding is not published")


def asm_stage1(*args: Any, kernelName: str = "", **kwargs: Any) -> Tensor:
    cannot_tell(f"{kernelName!r} is not a ck2stages kernel, so aiter looks for it among its assembly kernels")


def _flydsl_stage2_wrapper(*args: Any, kernelName: str = "", **kwargs: Any) -> None:
    parameters = aiter.ops.flydsl.moe_kernels.get_flydsl_kernel_params(kernelName)
    if parameters is None:
        raise ValueError(f"Invalid FlyDSL kernel name: {kernelName}")
    aiter.ops.flydsl.flydsl_moe_stage2(*args, **parameters | kwargs)
