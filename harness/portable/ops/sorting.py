"""Sorting (token, slot) pairs into blocks of one expert each, and reading such a list back."""

from typing import NamedTuple

import torch
from torch import Tensor

from harness.portable import journal
from harness.portable.ops.memory import window
from harness.portable.ops.stand_in import cannot_tell, refuse_graph_capture, stand_in

_SLOT_SHIFT = 24


def token_and_slot(sorted_ids: Tensor) -> tuple[Tensor, Tensor]:
    return (sorted_ids & (2**_SLOT_SHIFT - 1)).long(), (sorted_ids >> _SLOT_SHIFT).long()


@stand_in
def moe_sorting_fwd(
    topk_ids: Tensor,
    topk_weights: Tensor,
    sorted_token_ids: Tensor,
    sorted_weights: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    moe_buf: Tensor,
    num_experts: int,
    unit_size: int,
    local_expert_mask: Tensor | None = None,
    num_local_tokens: Tensor | None = None,
    dispatch_policy: int = 0,  # picks between kernels that give the same list
) -> None:
    if topk_weights.dtype != torch.float32:
        raise RuntimeError("topk_weights must be FP32 (float32)")
    if topk_ids.dtype != torch.int32:
        cannot_tell(f"aiter sorts int32 expert ids, not {topk_ids.dtype}")
    refuse_graph_capture(topk_ids)
    tokens, topk = topk_ids.shape
    if num_local_tokens is not None:
        tokens = int(num_local_tokens.flatten()[0])
    experts, pairs = window(topk_ids, torch.int32, tokens * topk).long().sort(stable=True)
    if ((experts < 0) | (experts >= num_experts)).any():
        cannot_tell("topk_ids names an expert that does not exist")
    first = (experts * tokens + pairs // topk).diff(prepend=experts.new_full((1,), -1)) != 0
    if not first.all():  # usual in the dummy inputs of a warm-up
        journal.doubt("topk_ids repeated an expert within a token. Only ROCm can tell which of them aiter keeps.")
        experts, pairs = experts[first], pairs[first]
    if local_expert_mask is not None:
        local = local_expert_mask != 0
        experts, pairs = (local.cumsum(0) - 1)[experts][local[experts]], pairs[local[experts]]

    counts = experts.bincount(minlength=num_experts)
    blocks = (counts + unit_size - 1) // unit_size
    padding = blocks * unit_size - counts
    places = torch.arange(len(pairs), device=pairs.device) + (padding.cumsum(0) - padding)[experts]
    length = int(blocks.sum()) * unit_size

    ids = window(sorted_token_ids, torch.int32, length).fill_(topk << _SLOT_SHIFT | tokens)
    ids[places] = (pairs % topk << _SLOT_SHIFT | pairs // topk).int()
    weights = window(topk_weights, torch.float32, tokens * topk)
    window(sorted_weights, torch.float32, length).zero_()[places] = weights[pairs]
    window(sorted_expert_ids, torch.int32, length // unit_size)[places // unit_size] = experts.int()
    num_valid_ids[:1], num_valid_ids[1:2] = length, tokens
    window(moe_buf, moe_buf.dtype, min(tokens * moe_buf.shape[-1], moe_buf.numel())).zero_()
    vars(sorted_expert_ids)["unit_size"] = unit_size


class Entries(NamedTuple):
    """The sorted entries that are not padding."""

    place: Tensor
    token: Tensor
    slot: Tensor
    expert: Tensor
    length: int  # of the list in use, with its padding


def read_entries(sorted_ids: Tensor, expert_ids: Tensor, valid: Tensor, tokens: int, tile: int) -> Entries:
    """The list as a kernel with `tile` rows to a block reads it."""
    refuse_graph_capture(sorted_ids)
    unit = getattr(expert_ids, "unit_size", tile)
    if unit != tile:
        journal.doubt(
            f"Tokens were sorted in blocks of {unit} (block_m), but a kernel with {tile} rows to a tile read them. "
            "It takes one expert from the list for each tile, so by its source it applies the wrong experts, which "
            "the leaderboard misses when its reference gets the same settings. Make the two equal, or check on ROCm."
        )
    length = min(int(valid.flatten()[0]), len(sorted_ids))
    token, slot = token_and_slot(window(sorted_ids, torch.int32, length))
    place = (token < tokens).nonzero().flatten()
    listed = window(expert_ids, torch.int32, -(-length // unit))
    expert = listed[(place // tile).clamp_(max=len(listed) - 1)].long()  # a real kernel reads on, past the end
    return Entries(place, token[place], slot[place], expert, length)
