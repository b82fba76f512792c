"""CK-tile's two MoE stages, in which activations stay in bf16."""

import torch
from torch import Tensor

from harness.portable.ops.experts import Activations, Experts
from harness.portable.ops.memory import FP4, window
from harness.portable.ops.product import add_atomically
from harness.portable.ops.sorting import read_entries
from harness.portable.ops.stand_in import cannot_tell, stand_in

_BLOCK_SIZES = (16, 32, 64)
_TILE_K = 256


def _check(x: Tensor, weights: Tensor, out: Tensor, bias: Tensor | None, block_m: int) -> None:
    if weights.dtype != FP4 or x.dtype not in (torch.bfloat16, torch.float16, torch.float8_e4m3fn):
        raise RuntimeError("Unsupported scales/output dtype!")
    if (x.dtype, out.dtype) != (torch.bfloat16, torch.bfloat16) or bias is not None:
        cannot_tell(f"CK-tile MoE is portable only from bf16 to bf16 without bias, not from {x.dtype} to {out.dtype}")
    if block_m not in _BLOCK_SIZES:
        raise RuntimeError(f"Unsupported block_m value for CK-tile MoE heuristic dispatch: {block_m}")


def _activations(x: Tensor, count: int, rows: Tensor, skipped_columns: int | None) -> Activations:
    values = window(x, x.dtype, count, x.shape[-1]).float()
    values[:, x.shape[-1] - (skipped_columns or 0) :] = 0
    return lambda chosen: values.index_select(0, rows[chosen])


@stand_in
def cktile_moe_gemm1(
    XQ: Tensor,
    WQ: Tensor,
    Y: Tensor,
    sorted_ids: Tensor,
    sorted_expert_ids: Tensor,
    max_token_ids: Tensor,
    topk: int,
    n_padded_zeros: int | None = 0,  # computed all the same; the task's padding is zero
    k_padded_zeros: int | None = 0,
    topk_weight: Tensor | None = None,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    exp_bias: Tensor | None = None,
    activation: int | None = 0,
    block_m: int = 32,
    split_k: int | None = 1,
) -> Tensor:
    _check(XQ, WQ, Y, exp_bias, block_m)
    tokens, k = len(XQ), XQ.shape[-1]
    if split_k is None or split_k < 2:
        cannot_tell(
            "Without split-K, CK-tile's stage 1 expects gate and up interleaved, which the task's weights are not"
        )
    if k % (split_k * _TILE_K):
        cannot_tell(f"ksplit {split_k} does not cut {k} columns into whole tiles of {_TILE_K}")
    if topk_weight is not None:
        cannot_tell("CK-tile's stage 1 was given routing weights")
    entries = read_entries(sorted_ids, sorted_expert_ids, max_token_ids, tokens, block_m)
    experts = Experts.read(WQ, w_scale, k, shuffled=True)
    target = window(Y, Y.dtype, tokens, topk, WQ.shape[1])
    for chosen, parts in experts.apply(entries, _activations(XQ, tokens, entries.token, k_padded_zeros), k // split_k):
        pairs = entries.token[chosen], entries.slot[chosen]
        target[pairs] = add_atomically(target[pairs], parts)
    return Y


@stand_in
def cktile_moe_gemm2(
    XQ: Tensor,
    WQ: Tensor,
    Y: Tensor,
    sorted_ids: Tensor,
    sorted_expert_ids: Tensor,
    max_token_ids: Tensor,
    topk: int,
    n_padded_zeros: int | None = 0,
    k_padded_zeros: int | None = 0,
    topk_weight: Tensor | None = None,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    exp_bias: Tensor | None = None,
    activation: int | None = 0,
    block_m: int = 32,
    split_k: int | None = 1,
) -> Tensor:
    _check(XQ, WQ, Y, exp_bias, block_m)
    if topk_weight is None or (split_k or 1) > 1 or n_padded_zeros:
        cannot_tell("CK-tile's stage 2 is portable only with routing weights, no split-K and no padded outputs")
    tokens = len(XQ)
    entries = read_entries(sorted_ids, sorted_expert_ids, max_token_ids, tokens, block_m)
    experts = Experts.read(WQ, w_scale, XQ.shape[-1], shuffled=True)
    read = _activations(XQ, tokens * topk, entries.token * topk + entries.slot, k_padded_zeros)
    experts.add_to_tokens(window(Y, Y.dtype, tokens, WQ.shape[1]), entries, read, topk_weight, topk)
    return Y
