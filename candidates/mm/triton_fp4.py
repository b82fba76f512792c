#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""A straightforward Triton GEMM that reads the FP4 weights directly: one launch to quantize A, one to multiply.

On AMD, `tl.dot_scaled` hands codes and scales to the FP4 matrix units. Elsewhere each tile is decoded to bf16, which
holds every MXFP4 value exactly. It also shows how to index the shuffled scales in place.
"""

import torch
import triton
import triton.language as tl
from task import input_t, output_t


@triton.jit
def quantize_kernel(x_ptr, codes_ptr, scales_ptr, blocks, BLOCKS: tl.constexpr):
    """Round blocks of 32 bf16 values to MXFP4, with ties to even."""
    block = tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS)[:, None]
    x = tl.load(x_ptr + block * 32 + tl.arange(0, 32), mask=block < blocks, other=0.0).to(tl.float32)
    largest = tl.max(tl.abs(x), axis=1, keep_dims=True).to(tl.int32, bitcast=True)
    scale = tl.maximum(((largest + 0x200000) >> 23) - 2, 0)
    v = tl.abs(x) * ((254 - scale) << 23).to(tl.float32, bitcast=True)
    code = tl.where(x < 0, 8, 0)
    code += (v > 0.25).to(tl.int32) + (v > 1.25).to(tl.int32) + (v > 2.5).to(tl.int32) + (v > 5).to(tl.int32)
    code += (v >= 0.75).to(tl.int32) + (v >= 1.75).to(tl.int32) + (v >= 3.5).to(tl.int32)
    low, high = tl.split(tl.reshape(code, (BLOCKS, 16, 2)))
    tl.store(codes_ptr + block * 16 + tl.arange(0, 16), (low | (high << 4)).to(tl.uint8), mask=block < blocks)
    tl.store(scales_ptr + block, scale.to(tl.uint8), mask=block < blocks)


@triton.jit
def decode(codes, scales):
    """The low nibbles of `codes` as scaled bf16. Moved into an fp16, a code is its value times 2^-14."""
    bits = codes.to(tl.uint16)
    values = (((bits & 7) << 9) | ((bits & 8) << 12)).to(tl.float16, bitcast=True).to(tl.float32) * 16384.0
    powers = (scales.to(tl.int32) << 23).to(tl.float32, bitcast=True)
    blocks = tl.reshape(values, (scales.shape[0], scales.shape[1], 16)) * powers[:, :, None]
    return tl.reshape(blocks, codes.shape).to(tl.bfloat16)


@triton.jit
def accumulate(total, x, x_scales, w, w_scales, NATIVE: tl.constexpr):
    """Add x times the transpose of w. The order of k is free, so the two nibbles need no interleaving."""
    if NATIVE:
        total = tl.dot_scaled(x, x_scales, "e2m1", tl.trans(w), w_scales, "e2m1", total)
    else:
        total = tl.dot(decode(x, x_scales), tl.trans(decode(w, w_scales)), total)
        total = tl.dot(decode(x >> 4, x_scales), tl.trans(decode(w >> 4, w_scales)), total)
    return total


@triton.jit
def matmul_kernel(
    a_ptr, a_scales_ptr, b_ptr, b_scales_ptr, out_ptr, m, n,
    K: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, NATIVE: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) % tl.cdiv(m, BLOCK_M) * BLOCK_M + tl.arange(0, BLOCK_M)
    column = tl.program_id(0) // tl.cdiv(m, BLOCK_M) * BLOCK_N + tl.arange(0, BLOCK_N)
    # Rows past the edge repeat the last one and are not stored, which keeps the scales' uninitialised pad out.
    i, j = tl.minimum(row, m - 1)[:, None], tl.minimum(column, n - 1)[:, None]
    b_scales_ptr += j // 32 * ((K + 255) // 256 * 256) + j % 16 * 4 + j % 32 // 16

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(K // BLOCK_K):
        byte = step * (BLOCK_K // 2) + tl.arange(0, BLOCK_K // 2)
        block = step * (BLOCK_K // 32) + tl.arange(0, BLOCK_K // 32)
        a = tl.load(a_ptr + i * (K // 2) + byte)
        a_scales = tl.load(a_scales_ptr + i * (K // 32) + block)
        b = tl.load(b_ptr + j * (K // 2) + byte)
        b_scales = tl.load(b_scales_ptr + (block // 8 * 256 + block % 4 * 64 + block % 8 // 4 * 2))
        total = accumulate(total, a, a_scales, b, b_scales, NATIVE)
    inside = (row[:, None] < m) & (column < n)
    tl.store(out_ptr + row[:, None] * n + column, total.to(tl.bfloat16), mask=inside)


def quantize(x):
    rows, k = x.shape
    codes = torch.empty(rows, k // 2, dtype=torch.uint8, device=x.device)
    scales = torch.empty(rows, k // 32, dtype=torch.uint8, device=x.device)
    quantize_kernel[(triton.cdiv(scales.numel(), 128),)](x, codes, scales, scales.numel(), BLOCKS=128)
    return codes, scales


def custom_kernel(data: input_t) -> output_t:
    a, b, b_q, _, b_scale_sh = data
    (m, k), n = a.shape, len(b)
    native = triton.runtime.driver.active.get_current_target().backend == "hip"
    block_m, block_n = (32, 32) if m <= 32 else (64, 64)
    block_k = min(k & -k, 256)  # the largest power of two that divides k
    out = torch.empty(m, n, dtype=torch.bfloat16, device=a.device)
    matmul_kernel[(triton.cdiv(m, block_m) * triton.cdiv(n, block_n),)](
        *quantize(a), b_q.view(torch.uint8), b_scale_sh.view(torch.uint8), out, m, n,
        K=k, BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=block_k, NATIVE=native,
    )  # fmt: skip
    return out
