"""Composable Kernel's two MoE stages, in which activations and weights are both MXFP4."""

import re

import torch
from torch import Tensor

from harness import mxfp4
from harness.portable import journal
from harness.portable.ops.activation import gated
from harness.portable.ops.enums import ActivationType, QuantType
from harness.portable.ops.experts import Activations, Experts
from harness.portable.ops.memory import FP4, read_scales, window
from harness.portable.ops.sorting import Entries, read_entries
from harness.portable.ops.stand_in import cannot_tell, stand_in

_BLOCK_SIZES = (32, 64, 128)
# The kernels built for shuffled weights, as threads x M x N x K, the waves and the pipeline.
_WIDE = {f"256x{rows}x128x128_1x4_v3" for rows in _BLOCK_SIZES}
_KERNELS = {
    1: {*_WIDE, "64x32x32x128_1x1_v3"},
    2: {*_WIDE, "64x32x32x128_1x1_v1", "64x64x128x128_1x1_v3", "64x128x128x128_1x1_v3"},
}
_NAMES = {
    1: r"gemm1_(\w+)_MulABScaleShuffled_(v\d)_Nswizzle0_Quant3_MulRoutedWeight0_silu",
    2: r"gemm2_(\w+)_MulABScaleExpertWeightShuffled_(v\d)_Nswizzle0_Quant3_MulRoutedWeight1",
}


def _tile_rows(stage: int, name: str | None, block_m: int, *, usual_variant: bool) -> int:
    """A kernel that is found by name has its own tile; otherwise block_m picks one."""
    if name and usual_variant:
        match = re.fullmatch(f"moe_ck2stages_{_NAMES[stage]}_FP4X2_FP4X2_B16", name)
        if match and "_".join(match.groups()) in _KERNELS[stage]:
            return int(match[1].split("x")[1])
        journal.note(f"aiter has no CK kernel {name}, so it chose one by block_m.")
    if block_m not in _BLOCK_SIZES:
        raise RuntimeError(f"Unsupported block_m value for moe heuristic dispatch: {block_m}")
    return block_m


def _check_types(x: Tensor, weights: Tensor, out: Tensor, quant_type: int, splitk: int | None) -> None:
    if (x.dtype, weights.dtype, QuantType(quant_type)) != (FP4, FP4, QuantType.per_1x32):
        cannot_tell(f"CK MoE was given {x.dtype} x {weights.dtype} with {QuantType(quant_type)}, not MXFP4 x MXFP4")
    if (splitk or 0) > 1:
        cannot_tell("CK's MXFP4 MoE was asked for split-K, which aiter uses only for fp8")
    if out.dtype not in (torch.bfloat16, torch.float16):
        raise RuntimeError("Out dtype only support BFloat16/Float16!")


def _activations(x: Tensor, count: int, rows: Tensor, scales: Tensor | None, entries: Entries) -> Activations:
    """Codes are in input order, but their scales are in sorted order."""
    if scales is None:
        cannot_tell("CK's MXFP4 MoE was given no activation scales")
    codes = window(x, torch.uint8, count, x.shape[-1])
    sorted_scales = read_scales(scales, entries.length, x.shape[-1] // 16)[entries.place]
    return lambda chosen: mxfp4.dequantize(codes.index_select(0, rows[chosen]), sorted_scales.index_select(0, chosen))


@stand_in
def ck_moe_stage1(
    hidden_states: Tensor,
    w1: Tensor,
    w2: Tensor,
    sorted_token_ids: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    out: Tensor,
    topk: int,
    kernelName: str | None = None,
    w1_scale: Tensor | None = None,
    a1_scale: Tensor | None = None,
    block_m: int = 32,
    sorted_weights: Tensor | None = None,
    quant_type: int = 0,
    activation: int = 0,
    splitk: int | None = 1,
    use_non_temporal_load: bool = False,
    dst_type: str | None = None,
    is_shuffled: bool = True,
) -> None:
    if (splitk or 0) > 1 and out.dtype != torch.float32:
        raise RuntimeError("Out dtype only support Float when splitk_local > 1!")
    _check_types(hidden_states, w1, out, quant_type, splitk)
    kind, tokens = ActivationType(activation), len(hidden_states)
    if kind not in (ActivationType.Silu, ActivationType.Gelu):
        cannot_tell(f"CK MoE has no {kind}")
    usual = is_shuffled and sorted_weights is None and kind == ActivationType.Silu
    tile = _tile_rows(1, kernelName, block_m, usual_variant=usual)
    entries = read_entries(sorted_token_ids, sorted_expert_ids, num_valid_ids, tokens, tile)
    experts = Experts.read(w1, w1_scale, 2 * hidden_states.shape[-1], shuffled=is_shuffled)
    target = window(out, out.dtype, tokens, topk, w1.shape[1] // 2)
    for chosen, (values,) in experts.apply(
        entries, _activations(hidden_states, tokens, entries.token, a1_scale, entries)
    ):
        if sorted_weights is not None:
            values *= sorted_weights[entries.place[chosen], None]  # before the activation, as aiter does
        target[entries.token[chosen], entries.slot[chosen]] = gated(values, kind).to(out.dtype)


@stand_in
def ck_moe_stage2(
    inter_states: Tensor,
    w1: Tensor,
    w2: Tensor,
    sorted_token_ids: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    out: Tensor,
    topk: int,
    kernelName: str | None = None,
    w2_scale: Tensor | None = None,
    a2_scale: Tensor | None = None,
    block_m: int = 32,
    sorted_weights: Tensor | None = None,
    quant_type: int = 0,
    activation: int = 0,
    splitk: int | None = 1,
    use_non_temporal_load: bool = False,
    dst_type: str | None = None,
    is_shuffled: bool = True,
) -> None:
    _check_types(inter_states, w2, out, quant_type, splitk)
    tokens = len(inter_states)
    tile = _tile_rows(2, kernelName, block_m, usual_variant=is_shuffled and sorted_weights is not None)
    entries = read_entries(sorted_token_ids, sorted_expert_ids, num_valid_ids, tokens, tile)
    experts = Experts.read(w2, w2_scale, 2 * inter_states.shape[-1], shuffled=is_shuffled)
    read = _activations(inter_states, tokens * topk, entries.token * topk + entries.slot, a2_scale, entries)
    experts.add_to_tokens(window(out, out.dtype, tokens, w2.shape[1]), entries, read, sorted_weights, topk)
