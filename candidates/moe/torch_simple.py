#!POPCORN leaderboard amd-moe-mxfp4
#!POPCORN gpu MI355X
"""The a4w4 recipe spelled out in plain torch, one expert at a time, in fp32.

Start here to learn where the recipe rounds: the hidden states to MXFP4, then silu(gate) * up to bf16 and to MXFP4.
"""

import torch
import torch.nn.functional as F
from task import input_t, output_t

E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0)


def decode_scales(scales):
    """Byte s means 2^(s-127)."""
    return scales.view(torch.float8_e8m0fnu).float()


def fake_quantize(x):
    """The fp32 values of `x` after rounding to MXFP4, in blocks of 32 with ties away from zero."""
    blocks = x.float().unflatten(-1, (-1, 32))
    mantissa, exponent = torch.frexp(blocks.abs().amax(-1, keepdim=True))
    scale = decode_scales((exponent + 124 + (mantissa >= 0.875)).clamp(min=0).to(torch.uint8))
    magnitude = blocks.abs() / scale
    step = torch.where(magnitude < 2, 0.5, torch.where(magnitude < 4, 1.0, 2.0))
    rounded = ((magnitude / step + 0.5).floor() * step).clamp(max=6)
    return (rounded.copysign(blocks) * scale).flatten(-2)


def dequantize(packed, scales, values):
    """Look each code up by itself. The low nibble comes first."""
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).flatten()
    blocks = values.index_select(0, codes.int()).view(*scales.shape, 32)
    return blocks.mul_(decode_scales(scales).unsqueeze(-1)).flatten(-2)


def apply_experts(x, counts, weights, scales):
    """Multiply each expert's run of rows by that expert's matrix."""
    values = torch.tensor(E2M1, device=x.device)
    weights = weights.view(torch.uint8)
    scales = scales.view(torch.uint8).view(*weights.shape[:2], -1)
    runs = enumerate(x.split(counts))
    return torch.cat([rows @ dequantize(weights[e], scales[e], values).T for e, rows in runs if len(rows)])


def custom_kernel(data: input_t) -> output_t:
    hidden_states, gate_up_weight, down_weight, gate_up_scale, down_scale, *_, topk_weights, topk_ids, _ = data
    order = topk_ids.flatten().argsort()
    counts = topk_ids.flatten().bincount().tolist()

    x = fake_quantize(hidden_states)[order // topk_ids.shape[1]]
    gate, up = apply_experts(x, counts, gate_up_weight, gate_up_scale).chunk(2, dim=-1)
    intermediate = fake_quantize((F.silu(gate) * up).bfloat16())
    y = apply_experts(intermediate, counts, down_weight, down_scale)[order.argsort()]
    return y.view(*topk_ids.shape, -1).mul_(topk_weights.unsqueeze(-1)).sum(1).bfloat16()
