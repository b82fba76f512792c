#!POPCORN leaderboard amd-moe-mxfp4
#!POPCORN gpu MI355X
"""A straightforward Triton MoE that reads the FP4 weights directly and never waits for the device.

Routing packs the (token, expert) pairs into tiles of one expert each, and one grouped GEMM serves both stages.
On AMD, `tl.dot_scaled` hands codes and scales to the FP4 matrix units. Elsewhere each tile is decoded to bf16, which
holds every MXFP4 value exactly.
"""

import torch
import triton
import triton.language as tl
from task import input_t, output_t


@triton.jit
def quantize_kernel(x_ptr, codes_ptr, scales_ptr, blocks, BLOCKS: tl.constexpr):
    """Round blocks of 32 bf16 values to MXFP4, with ties away from zero."""
    block = tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS)[:, None]
    x = tl.load(x_ptr + block * 32 + tl.arange(0, 32), mask=block < blocks, other=0.0).to(tl.float32)
    largest = tl.max(tl.abs(x), axis=1, keep_dims=True).to(tl.int32, bitcast=True)
    scale = tl.maximum(((largest + 0x200000) >> 23) - 2, 0)
    v = tl.abs(x) * ((254 - scale) << 23).to(tl.float32, bitcast=True)
    code = tl.where(x < 0, 8, 0)
    code += (v >= 0.25).to(tl.int32) + (v >= 0.75).to(tl.int32) + (v >= 1.25).to(tl.int32) + (v >= 1.75).to(tl.int32)
    code += (v >= 2.5).to(tl.int32) + (v >= 3.5).to(tl.int32) + (v >= 5).to(tl.int32)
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
def route_kernel(
    ids_ptr, tiles_used_ptr, tile_expert_ptr, tile_pairs_ptr, pairs, BLOCK_M: tl.constexpr, CHUNK: tl.constexpr
):
    """One program per expert counts its pairs, claims enough tiles, and lists the pairs in them."""
    expert = tl.program_id(0)
    count = 0
    for first in range(0, pairs, CHUNK):
        pair = first + tl.arange(0, CHUNK)
        count += tl.sum((tl.load(ids_ptr + pair, mask=pair < pairs, other=-1) == expert).to(tl.int32))
    place = (tl.atomic_add(tiles_used_ptr, tl.cdiv(count, BLOCK_M)) + 1) * BLOCK_M  # the counter starts at -1
    for first in range(0, pairs, CHUNK):
        pair = first + tl.arange(0, CHUNK)
        mine = tl.load(ids_ptr + pair, mask=pair < pairs, other=-1) == expert
        places = place + tl.cumsum(mine.to(tl.int32), 0) - 1
        tl.store(tile_pairs_ptr + places, pair, mask=mine)
        tl.store(tile_expert_ptr + places // BLOCK_M, expert, mask=mine & (places % BLOCK_M == 0))
        place += tl.sum(mine.to(tl.int32))


@triton.jit
def experts_kernel(
    x_ptr, x_scales_ptr, w_ptr, w_scales_ptr, out_ptr, tile_expert_ptr, tile_pairs_ptr, routing_ptr,
    N: tl.constexpr, K: tl.constexpr, TOP_K: tl.constexpr, GATED: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, NATIVE: tl.constexpr,
):  # fmt: skip
    """Write one row per pair: silu(gate) * up if GATED, otherwise the weighted down projection."""
    tile = tl.program_id(0) // (N // BLOCK_N)
    expert = tl.load(tile_expert_ptr + tile).to(tl.int64)
    if expert < 0:
        return
    pair = tl.load(tile_pairs_ptr + tile * BLOCK_M + tl.arange(0, BLOCK_M))[:, None].to(tl.int64)
    column = tl.program_id(0) % (N // BLOCK_N) * BLOCK_N + tl.arange(0, BLOCK_N)
    i = tl.maximum(pair, 0) // (TOP_K if GATED else 1)
    j = expert * (2 * N if GATED else N) + column[:, None]

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    up = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(K // BLOCK_K):
        byte = step * (BLOCK_K // 2) + tl.arange(0, BLOCK_K // 2)
        block = step * (BLOCK_K // 32) + tl.arange(0, BLOCK_K // 32)
        x = tl.load(x_ptr + i * (K // 2) + byte)
        x_scales = tl.load(x_scales_ptr + i * (K // 32) + block)
        w = tl.load(w_ptr + j * (K // 2) + byte)
        w_scales = tl.load(w_scales_ptr + j * (K // 32) + block)
        total = accumulate(total, x, x_scales, w, w_scales, NATIVE)
        if GATED:
            w = tl.load(w_ptr + (j + N) * (K // 2) + byte)
            w_scales = tl.load(w_scales_ptr + (j + N) * (K // 32) + block)
            up = accumulate(up, x, x_scales, w, w_scales, NATIVE)
    if GATED:
        total = total / (1 + tl.exp(-total)) * up
    else:
        total *= tl.load(routing_ptr + i)
    tl.store(out_ptr + pair * N + column, total.to(tl.bfloat16), mask=pair >= 0)


def quantize(x):
    rows, k = x.shape
    codes = torch.empty(rows, k // 2, dtype=torch.uint8, device=x.device)
    scales = torch.empty(rows, k // 32, dtype=torch.uint8, device=x.device)
    quantize_kernel[(triton.cdiv(scales.numel(), 128),)](x, codes, scales, scales.numel(), BLOCKS=128)
    return codes, scales


def custom_kernel(data: input_t) -> output_t:
    hidden_states, gate_up_weight, down_weight, gate_up_scale, down_scale, *_, topk_weights, topk_ids, config = data
    experts, pairs, top_k = len(down_weight), topk_ids.numel(), topk_ids.shape[1]
    native = triton.runtime.driver.active.get_current_target().backend == "hip"
    block_m = 32 if pairs <= 32 * experts else 64

    tiles = pairs // block_m + min(experts, pairs)  # enough for any routing
    plan = torch.full((tiles * block_m + tiles + 1,), -1, dtype=torch.int32, device=topk_ids.device)
    tile_pairs, tile_expert, tiles_used = plan.split([tiles * block_m, tiles, 1])
    route_kernel[(experts,)](topk_ids, tiles_used, tile_expert, tile_pairs, pairs, BLOCK_M=block_m, CHUNK=1024)

    def apply_experts(x, weights, scales, n, gated):
        out = torch.empty(pairs, n, dtype=torch.bfloat16, device=x.device)
        block_n = 64 if gated else 128
        experts_kernel[(tiles * (n // block_n),)](
            *quantize(x), weights.view(torch.uint8), scales.view(torch.uint8), out,
            tile_expert, tile_pairs, topk_weights,
            N=n, K=x.shape[1], TOP_K=top_k, GATED=gated,
            BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=256 if native else 128, NATIVE=native,
        )  # fmt: skip
        return out

    intermediate = apply_experts(hidden_states, gate_up_weight, gate_up_scale, config["d_expert_pad"], gated=True)
    y = apply_experts(intermediate, down_weight, down_scale, config["d_hidden"], gated=False)
    return y.view(*topk_ids.shape, -1).sum(1)
