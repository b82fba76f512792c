#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""The shortest useful Triton GEMM: A is rounded to its MXFP4 values but kept as bf16, which holds them exactly.

That leaves only B for `tl.dot_scaled` to decode, on any GPU. It also shows how to index the shuffled scales in place,
and how splitting k fills the card when A has few rows.
"""

import torch
import triton
import triton.language as tl
from task import input_t, output_t


@triton.jit
def round_kernel(a_ptr, x_ptr, blocks, BLOCKS: tl.constexpr):
    """Round blocks of 32 values to MXFP4, with ties to even."""
    block = tl.program_id(0) * BLOCKS + tl.arange(0, BLOCKS)[:, None]
    a = tl.load(a_ptr + block * 32 + tl.arange(0, 32), mask=block < blocks, other=0.0).to(tl.float32)
    largest = tl.max(tl.abs(a), axis=1, keep_dims=True).to(tl.int32, bitcast=True)
    scale = (tl.maximum(((largest + 0x200000) >> 23) - 2, 1) << 23).to(tl.float32, bitcast=True)
    v = tl.abs(a) / scale
    size = tl.where(v > 0.25, 0.5, 0.0) + tl.where(v >= 0.75, 0.5, 0.0) + tl.where(v > 1.25, 0.5, 0.0)
    size += tl.where(v >= 1.75, 0.5, 0.0) + tl.where(v > 2.5, 1.0, 0.0) + tl.where(v >= 3.5, 1.0, 0.0)
    size += tl.where(v > 5, 2.0, 0.0)
    tl.store(x_ptr + block * 32 + tl.arange(0, 32), tl.where(a < 0, -size, size) * scale, mask=block < blocks)


@triton.jit
def matmul_kernel(
    x_ptr, b_ptr, b_scales_ptr, parts_ptr, m, n,
    K: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) % tl.cdiv(m, BLOCK_M) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    column = tl.program_id(0) // tl.cdiv(m, BLOCK_M) * BLOCK_N + tl.arange(0, BLOCK_N)
    # Rows past the edge repeat the last one and are not stored, which keeps the scales' uninitialised pad out.
    i, j = tl.minimum(row, m - 1), tl.minimum(column, n - 1)[:, None]
    b_scales_ptr += j // 32 * ((K + 255) // 256 * 256) + j % 16 * 4 + j % 32 // 16

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.program_id(1), K // BLOCK_K, tl.num_programs(1)):
        x = tl.load(x_ptr + i * K + step * BLOCK_K + tl.arange(0, BLOCK_K))
        b = tl.load(b_ptr + j * (K // 2) + step * (BLOCK_K // 2) + tl.arange(0, BLOCK_K // 2))
        block = step * (BLOCK_K // 32) + tl.arange(0, BLOCK_K // 32)
        b_scales = tl.load(b_scales_ptr + (block // 8 * 256 + block % 4 * 64 + block % 8 // 4 * 2))
        total = tl.dot_scaled(x, None, "bf16", tl.trans(b), b_scales, "e2m1", total)
    tl.store(parts_ptr + (tl.program_id(1) * m + row) * n + column, total, mask=(row < m) & (column < n))


def custom_kernel(data: input_t) -> output_t:
    a, _, b_q, _, b_scale_sh = data
    (m, k), n = a.shape, len(b_q)
    x = torch.empty_like(a)
    round_kernel[(triton.cdiv(m * k, 1024),)](a, x, m * k // 32, BLOCKS=32)

    block_m = min(max(triton.next_power_of_2(m), 16), 64)
    tiles = triton.cdiv(m, block_m) * triton.cdiv(n, 64)
    splits = max(1, min(256 // tiles, k // 1024))
    parts = torch.empty(splits, m, n, dtype=torch.float32 if splits > 1 else torch.bfloat16, device=a.device)
    matmul_kernel[(tiles, splits)](
        x, b_q.view(torch.uint8), b_scale_sh.view(torch.uint8), parts, m, n,
        K=k, BLOCK_M=block_m, BLOCK_N=64, BLOCK_K=min(k & -k, 128),
    )  # fmt: skip
    return parts.sum(0).bfloat16() if splits > 1 else parts[0]
