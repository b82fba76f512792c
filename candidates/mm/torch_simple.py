#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""The task spelled out in plain torch: quantize A, decode B, multiply in fp32.

Start here to learn the number format. Every step is a full pass over memory, which is why it is slow.
"""

import functools

import torch
from task import input_t, output_t


@functools.cache
def e2m1_values(device):
    """Made once, because a copy from the host would make every call wait for the device."""
    return torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], device=device)


def decode_scales(scales):
    """Byte s means 2^(s-127)."""
    return scales.view(torch.float8_e8m0fnu).float()


def fake_quantize(x):
    """The fp32 values of `x` after rounding to MXFP4, in blocks of 32 with ties to even."""
    blocks = x.float().unflatten(-1, (-1, 32))
    mantissa, exponent = torch.frexp(blocks.abs().amax(-1, keepdim=True))
    scale = decode_scales((exponent + 124 + (mantissa >= 0.875)).clamp(min=0).to(torch.uint8))
    scaled = blocks / scale
    step = torch.where(scaled.abs() < 2, 0.5, torch.where(scaled.abs() < 4, 1.0, 2.0))
    return (((scaled / step).round() * step).clamp(-6, 6) * scale).flatten(-2)


def dequantize(packed, scales):
    """Look each code up by itself. The low nibble comes first."""
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).flatten()
    blocks = e2m1_values(packed.device).index_select(0, codes.int()).view(*scales.shape, 32)
    return blocks.mul_(decode_scales(scales).unsqueeze(-1)).flatten(-2)


def unshuffle_scales(shuffled, n, k):
    rows, columns = shuffled.shape
    tiles = shuffled.view(rows // 32, columns // 8, 4, 16, 2, 2)
    return tiles.permute(0, 5, 3, 1, 4, 2).reshape(rows, columns)[:n, : k // 32]


def custom_kernel(data: input_t) -> output_t:
    a, b, b_q, _, b_scale_sh = data
    scales = unshuffle_scales(b_scale_sh.view(torch.uint8), *b.shape)
    return (fake_quantize(a) @ dequantize(b_q.view(torch.uint8), scales).T).bfloat16()
