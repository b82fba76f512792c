#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""Plain torch with table lookups in place of arithmetic.

A bf16 number has only 65,536 bit patterns, and so has a scale byte with a byte of codes. One gather therefore rounds
an activation, or decodes and scales two weights. A CPU decodes B in slices that stay in its cache.
"""

import functools

import torch
from task import input_t, output_t

CPU_SLICE = 2**19  # weights


@functools.cache
def tables(device):
    """By bf16 pattern: the scale of a block with that maximum, and the nearest E2M1 value. Then the weight pairs."""
    dtype = torch.float32 if device.type == "cpu" else torch.bfloat16  # both are exact; a CPU is slow in bf16
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device="cpu")
    values = torch.cat([magnitudes, -magnitudes])
    index = torch.arange(2**16, dtype=torch.int32, device="cpu")
    powers = index[:256].to(torch.uint8).view(torch.float8_e8m0fnu).float()

    block_scale = powers[((((index & 0x7FFF) + 0x20) >> 7) - 2).clamp(min=0)]
    number = (index << 16).view(torch.float32)
    step = torch.where(number.abs() < 2, 0.5, torch.where(number.abs() < 4, 1.0, 2.0))
    nearest = ((number / step).round() * step).clamp(-6, 6)
    pairs = torch.stack([values[index & 15], values[(index >> 4) & 15]], dim=-1) * powers[index >> 8, None]
    words = pairs.to(dtype).view(torch.int64 if dtype == torch.float32 else torch.int32).flatten()
    return block_scale.bfloat16().to(device), nearest.to(device, dtype), words.to(device)


def look_up(table, numbers):
    return table.index_select(0, numbers.view(torch.uint16).int().flatten()).view(numbers.shape)


def custom_kernel(data: input_t) -> output_t:
    a, b, b_q, _, b_scale_sh = data
    n, k = b.shape
    block_scale, nearest, pairs = tables(a.device)

    blocks = a.view(-1, 32)
    scale = look_up(block_scale, torch.linalg.vector_norm(blocks, torch.inf, dim=-1, keepdim=True))
    x = look_up(nearest, blocks / scale).mul_(scale).view(-1, k)

    rows, columns = b_scale_sh.shape
    tiles = b_scale_sh.view(torch.uint8).view(rows // 32, columns // 8, 4, 16, 2, 2).permute(0, 5, 3, 1, 4, 2)
    scales = tiles.to(torch.int32, memory_format=torch.contiguous_format).view(rows, columns, 1)[:n, : k // 32]
    codes = b_q.view(torch.uint8).view(n, k // 32, 16)

    def decode(codes, scales):
        return pairs.index_select(0, codes.int().add_(scales, alpha=256).flatten()).view(x.dtype).view(-1, k)

    if a.device.type != "cpu":
        return x @ decode(codes, scales).T
    step = max(CPU_SLICE // k, 1)
    parts = [x @ decode(*part).T for part in zip(codes.split(step), scales.split(step), strict=True)]
    return torch.cat(parts, dim=1).bfloat16()
