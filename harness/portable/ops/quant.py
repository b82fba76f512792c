"""Activation quantizers, and putting their scales in sorted order."""

import torch
from torch import Tensor

from harness import mxfp4
from harness.portable.ops.memory import E8M0, FP4, window
from harness.portable.ops.sorting import token_and_slot
from harness.portable.ops.stand_in import cannot_tell, stand_in

_HIP_LEAST_SCALE = 92  # the kernel takes no block's maximum to be under 1e-10


@stand_in
def quantize(x: Tensor, quantizer: mxfp4.Quantizer) -> tuple[Tensor, Tensor]:
    if x.dim() != 2:
        raise ValueError(f"expected a 2-D tensor, not {tuple(x.shape)}")
    return mxfp4.quantize(x.contiguous(), quantizer)


@stand_in
def dynamic_per_group_scaled_quant_fp4(
    out: Tensor,
    input: Tensor,
    scales: Tensor,
    group_size: int = 32,
    shuffle_scale: bool = True,
    num_rows: Tensor | None = None,
    num_rows_factor: int = 1,
) -> None:
    if group_size != mxfp4.BLOCK:
        cannot_tell(f"The HIP quantizer was asked for groups of {group_size}")
    x = input.reshape(-1, input.shape[-1])
    if num_rows is not None:
        x = x[: int(num_rows.flatten()[0]) * num_rows_factor]
    plain = mxfp4.block_scales(x, mxfp4.WEIGHT).clamp_(min=_HIP_LEAST_SCALE)
    window(out, torch.uint8, len(x), x.shape[1] // 2).copy_(mxfp4.encode(x, plain, mxfp4.WEIGHT))
    stored = mxfp4.shuffle_scales(plain)[: mxfp4.round_up(len(x), 32)] if shuffle_scale else plain
    window(scales, torch.uint8, *stored.shape).copy_(stored)


def moe_mxfp4_sort(
    blockscale_e8m0: Tensor, sorted_ids: Tensor, num_valid_ids: Tensor, token_num: int, block_size: int = 32
) -> Tensor:
    """One shuffled row of scales for each sorted entry, from `[tokens, blocks]` or `[tokens, topk, blocks]`."""
    topk = blockscale_e8m0.shape[1] if blockscale_e8m0.dim() == 3 else 1
    scales = blockscale_e8m0.view(torch.uint8).flatten(0, -2)
    return _sort_scales(scales, sorted_ids, num_valid_ids, token_num, topk, block_size)


@stand_in
def _sort_scales(scales: Tensor, sorted_ids: Tensor, valid: Tensor, tokens: int, topk: int, block_m: int) -> Tensor:
    assert block_m % 32 == 0, f"block_m must be a multiple of 32 to sort MXFP4 scales, not {block_m}"
    token, slot = token_and_slot(sorted_ids)
    used = (torch.arange(len(token), device=token.device) < valid.flatten()[0]) & (token < tokens)
    rows = (token if topk == 1 else token * topk + slot).clamp_(0, len(scales) - 1)
    shuffled = mxfp4.shuffle_scales(scales.index_select(0, rows).mul_(used[:, None]))
    return shuffled[: mxfp4.round_up(len(token), 32)].view(E8M0).view(-1, scales.shape[1])


def fused_dynamic_mxfp4_quant_moe_sort(
    x: Tensor,
    sorted_ids: Tensor,
    num_valid_ids: Tensor,
    token_num: int,
    topk: int,
    block_size: int = 32,
    scaling_mode: str = "even",
) -> tuple[Tensor, Tensor]:
    codes, scales = quantize(x, mxfp4.MOE_ACT)
    return codes.view(FP4), _sort_scales(scales, sorted_ids, num_valid_ids, token_num, topk, block_size)
