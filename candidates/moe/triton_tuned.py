#!POPCORN leaderboard amd-moe-mxfp4
#!POPCORN gpu MI355X
"""The fast MoE: three overlapping launches, with the weights decoded in registers on Hopper.

`prepare` routes and quantizes, a gated product writes the quantized intermediate, and a second product adds each
expert's part to the output. On Hopper the products are Gluon kernels. Elsewhere they hand codes and scales to
`tl.dot_scaled`, which on the MI355X is the FP4 matrix unit.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from task import input_t, output_t
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

# On Hopper, weights are decoded 2^63 too small and activations stored 2^63 too large, which centres the range of both.
LIFT = tl.constexpr(63)
STEP = tl.constexpr(128)  # columns of k in one stage of the Hopper pipeline


@triton.jit
def round_blocks(x):
    """Blocks along the last axis as signed E2M1 values, with ties away from zero, and their E8M0 scales."""
    largest = tl.max(tl.abs(x), axis=-1, keep_dims=True).to(tl.int32, bitcast=True)
    scale = tl.maximum(((largest + 0x200000) >> 23) - 2, 0)
    size = tl.minimum(tl.abs(x) * ((254 - scale) << 23).to(tl.float32, bitcast=True), 6.0)
    one_mantissa_bit = ((size.to(tl.int32, bitcast=True) + 0x200000) & 0x7FC00000).to(tl.float32, bitcast=True)
    size = tl.where(size < 0.25, 0.0, tl.where(size < 0.75, 0.5, tl.maximum(one_mantissa_bit, 1.0)))
    return tl.where(x < 0, -size, size), scale


@triton.jit
def lifted(x):
    """Quantized blocks as the Hopper products read them."""
    values, scale = round_blocks(x)
    return values * ((scale + LIFT) << 23).to(tl.float32, bitcast=True)


@triton.jit
def store_packed(codes_ptr, scales_ptr, block, x, mask):
    """Quantize the rows of `x`, which are blocks, and store them as MXFP4."""
    values, scale = round_blocks(x)
    size = tl.abs(values)
    code = tl.where(size < 1, (2 * size).to(tl.int32), (size.to(tl.int32, bitcast=True) >> 22) - 252)
    low, high = tl.split(tl.reshape(code + tl.where(values < 0, 8, 0), (x.shape[0], 16, 2)))
    tl.store(codes_ptr + block * 16 + tl.arange(0, 16), (low | (high << 4)).to(tl.uint8), mask=mask)
    tl.store(scales_ptr + block, scale.to(tl.uint8), mask=mask)


@triton.jit
def route(ids_ptr, starts_ptr, order_ptr, pairs, expert, CHUNK: tl.constexpr):
    """List one expert's (token, slot) pairs after those of all lower experts."""
    place = 0
    for first in range(0, pairs, CHUNK):
        pair = first + tl.arange(0, CHUNK)
        place += tl.sum((tl.load(ids_ptr + pair, mask=pair < pairs, other=expert) < expert).to(tl.int32))
    tl.store(starts_ptr + expert, place)
    for first in range(0, pairs, CHUNK):
        pair = first + tl.arange(0, CHUNK)
        mine = (tl.load(ids_ptr + pair, mask=pair < pairs, other=-1) == expert).to(tl.int32)
        tl.store(order_ptr + place + tl.cumsum(mine, 0) - 1, pair, mask=mine != 0)
        place += tl.sum(mine)


@triton.jit
def prepare(
    hidden_ptr, ids_ptr, x_ptr, x_scales_ptr, out_ptr, starts_ptr, order_ptr, done_ptr, pairs, blocks, tiles,
    EXPERTS: tl.constexpr, CHUNK: tl.constexpr, BLOCKS: tl.constexpr, HOPPER: tl.constexpr,
):  # fmt: skip
    """The first programs route, one for each expert and one for the end. The rest quantize, and clear the output."""
    if HOPPER:
        gdc_launch_dependents()
    program = tl.program_id(0)
    if program <= EXPERTS:
        route(ids_ptr, starts_ptr, order_ptr, pairs, program, CHUNK)
        for tile in range(program, tiles, EXPERTS + 1):
            tl.store(done_ptr + tile, 0)
    else:
        block = (program - EXPERTS - 1) * BLOCKS + tl.arange(0, BLOCKS)[:, None]
        element, inside = block * 32 + tl.arange(0, 32), block < blocks
        x = tl.load(hidden_ptr + element, mask=inside, other=0.0).to(tl.float32)
        tl.store(out_ptr + element, 0.0, mask=inside)
        if HOPPER:
            x = tl.reshape(lifted(x).to(tl.bfloat16), (BLOCKS // 4, 4, 4, 2, 4))
            tl.store(x_ptr + element, tl.reshape(tl.permute(x, (0, 2, 4, 1, 3)), (BLOCKS, 32)), mask=inside)
        else:
            store_packed(x_ptr, x_scales_ptr, block, x, inside)


@triton.jit
def find_tile(starts_ptr, tile, lanes, EXPERTS: tl.constexpr, ROUTED: tl.constexpr, CAPS: tl.constexpr):
    """A tile's expert, first place in the order, and count of pairs, which is 0 for a spare tile.

    Each expert's pairs are cut into tiles of at most CAPS[0], or CAPS[1] for a shared expert.
    """
    expert, skipped, seen = 0, 0, 0
    for first in range(0, EXPERTS, lanes.shape[0]):
        each = first + lanes
        counts = tl.load(starts_ptr + tl.minimum(each + 1, EXPERTS)) - tl.load(starts_ptr + tl.minimum(each, EXPERTS))
        tiles = tl.where(each < ROUTED, (counts + CAPS[0] - 1) // CAPS[0], (counts + CAPS[1] - 1) // CAPS[1])
        earlier = seen + tl.cumsum(tiles, 0) <= tile
        expert += tl.sum(earlier.to(tl.int32), 0)
        skipped += tl.sum(tl.where(earlier, tiles, 0), 0)
        seen += tl.sum(tiles, 0)
    cap = tl.where(expert < ROUTED, CAPS[0], CAPS[1])
    place = tl.load(starts_ptr + tl.minimum(expert, EXPERTS)) + (tile - skipped) * cap
    return expert, place, tl.minimum(tl.load(starts_ptr + tl.minimum(expert + 1, EXPERTS)) - place, cap)


@triton.jit
def scaled_product(
    x_ptr, x_scales_ptr, w_ptr, w_scales_ptr, out_ptr, out_scales_ptr, starts_ptr, order_ptr, routing_ptr,
    N: tl.constexpr, K: tl.constexpr, EXPERTS: tl.constexpr, TOP_K: tl.constexpr, GATED: tl.constexpr,
    TOKENS: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    """One tile of pairs times ROWS rows of its expert's weights, on hardware that multiplies MXFP4 itself."""
    tile, block = tl.program_id(0) // (N // ROWS), tl.program_id(0) % (N // ROWS)
    expert, first, count = find_tile(starts_ptr, tile, tl.arange(0, 512), EXPERTS, EXPERTS, (TOKENS, TOKENS))
    if count <= 0:
        return
    inside = tl.arange(0, TOKENS)[:, None] < count
    place = first + tl.minimum(tl.arange(0, TOKENS), count - 1)[:, None]
    pair = tl.load(order_ptr + place)
    row = block * ROWS + tl.arange(0, ROWS)
    i = pair // TOP_K if GATED else place
    j = expert.to(tl.int64) * N + (row // 2 + row % 2 * (N // 2) if GATED else row)[:, None]  # gate and up alternate

    total = tl.zeros((TOKENS, ROWS), tl.float32)
    for step in range(K // 256):
        byte, scale = step * 128 + tl.arange(0, 128), step * 8 + tl.arange(0, 8)
        x, x_scales = tl.load(x_ptr + i * (K // 2) + byte), tl.load(x_scales_ptr + i * (K // 32) + scale)
        w, w_scales = tl.load(w_ptr + j * (K // 2) + byte), tl.load(w_scales_ptr + j * (K // 32) + scale)
        total = tl.dot_scaled(x, x_scales, "e2m1", tl.trans(w), w_scales, "e2m1", total)

    if GATED:
        BLOCKS: tl.constexpr = ROWS // 64
        gate, up = tl.split(tl.reshape(total, (TOKENS * BLOCKS, 32, 2)))
        each = tl.arange(0, TOKENS * BLOCKS)[:, None]
        target = (first + each // BLOCKS) * (N // 64) + block * BLOCKS + each % BLOCKS
        store_packed(out_ptr, out_scales_ptr, target, swiglu(gate, up), each // BLOCKS < count)
    else:
        total *= tl.load(routing_ptr + pair)
        tl.atomic_add(out_ptr + pair // TOP_K * N + row, total.to(tl.bfloat16), mask=inside, sem="relaxed")


@triton.jit
def swiglu(gate, up):
    return (gate / (1 + tl.exp(-gate)) * up).to(tl.bfloat16).to(tl.float32)


@gluon.constexpr_function
def codes_in_shared(rows):
    """[rows, 16] words, in the shuffled order of memory, swizzled so that neither copies nor reads collide."""
    panels = [[16 << bit, 0] for bit in range((rows // 16).bit_length() - 1)]
    return gl.SharedLinearLayout([[0, 1], [0, 2], [1, 0], [2, 0], [4, 0], [8, 0], [1, 4], [2, 8], *panels])


@gluon.constexpr_function
def sums_by_token(tokens, warps):
    """The accumulator's own registers, seen as [tokens, rows]: each thread has four neighbouring rows."""
    registers = [[0, 1], [0, 2], [1, 0], *([8 << bit, 0] for bit in range((tokens // 8).bit_length() - 1))]
    lanes = [[2, 0], [4, 0], [0, 4], [0, 8], [0, 16]]
    across = [[0, 32 << bit] for bit in range(warps.bit_length() - 1)]
    return gl.DistributedLinearLayout(registers, lanes, across, [], [tokens, 32 * warps])


@gluon.constexpr_function
def mma_layout(tokens, warps):
    return gl.NVMMADistributedLayout([3, 0], [warps, 1], [16, tokens, 16])


@gluon.constexpr_function
def stages_within(kilobytes, tokens, warps):
    return max(2, kilobytes * 1024 // (2 * STEP.value * tokens + 80 * 32 * warps))


@gluon.jit
def decode_pair(word, factor, NIBBLE: gl.constexpr):
    """Nibbles NIBBLE and NIBBLE + 4 of each word, as scaled bf16.

    One integer product puts a code's sign on bf16's sign, and its other bits where they mean its value times 2^-126.
    """
    codes = (word >> NIBBLE // 2 * 8) & (0x000F000F << NIBBLE % 2 * 4)
    low, high = gl.inline_asm_elementwise(
        "{ .reg .b32 r; mul.lo.u32 r, $2, $4; and.b32 r, r, 0x81C081C0; mul.rn.bf16x2 r, r, $3; mov.b32 {$0, $1}, r; }",
        "=h,=h,r,r,r", [codes, factor, gl.full_like(codes, 0x1040 >> NIBBLE % 2 * 4)], (gl.bfloat16, gl.bfloat16),
        is_pure=True, pack=1,
    )  # fmt: skip
    return gl.join(low, high)


@gluon.jit
def decode(word, factor):
    """One word from each of four blocks, as 32 columns of the matrix unit's left operand. No value changes thread."""
    even = gl.join(decode_pair(word, factor, 0), decode_pair(word, factor, 2))
    odd = gl.join(decode_pair(word, factor, 1), decode_pair(word, factor, 3))
    values = gl.join(even, odd).reshape(gl.num_warps(), 8, 2, 2, 4, 2, 4)
    return values.permute(2, 0, 3, 1, 6, 4, 5).reshape(word.shape[0], 32)


@gluon.jit
def copy_weights(weights, step, stage, live, K: gl.constexpr, GATED: gl.constexpr):
    codes, codes_ptr, scales, scales_ptr = weights
    rows, column = (0, step) if GATED else (step // (K // STEP) * codes.shape[1], step % (K // STEP))
    codes_ptr += rows * (K // 8) + column * 256
    scales_ptr += rows * (K // 128) + column // 2 * 64
    async_copy.async_copy_global_to_shared(codes.index(stage), codes_ptr, live, cache_modifier=".cg")
    async_copy.async_copy_global_to_shared(scales.index(stage), scales_ptr, live, cache_modifier=".cg")


@gluon.jit
def copy_tokens(parts, x_ptr, step, stage, live, K: gl.constexpr):
    for part in gl.static_range(len(parts)):
        tiles, offsets = parts[part]
        source = x_ptr + step % (K // STEP) * STEP + offsets
        async_copy.async_copy_global_to_shared(tiles.index(stage), source, (offsets >= 0) & live, cache_modifier=".cg")
    async_copy.commit_group()


@gluon.jit
def open_weights(w_ptr, w_scales_ptr, N: gl.constexpr, K: gl.constexpr, GATED: gl.constexpr, STAGES: gl.constexpr):
    """Buffers and first addresses for codes and scales. If GATED, the second half of the rows are the up rows."""
    WARPS: gl.constexpr = gl.num_warps()
    ROWS: gl.constexpr = 32 * WARPS
    GAP: gl.constexpr = (N - ROWS) // 2 if GATED else 0
    CODES: gl.constexpr = gl.BlockedLayout([1, 4], [16, 2], [WARPS, 1], [0, 1])
    row, word = gl.arange(0, ROWS, gl.SliceLayout(1, CODES))[:, None], gl.arange(0, 16, gl.SliceLayout(0, CODES))
    panel = (row // 16 * 16 + row // (ROWS // 2) * GAP) * (K // 8)
    codes_ptr = w_ptr + (panel + row % 16 * 4 + (word // 4 * 64 + word % 4)[None, :])
    SCALES: gl.constexpr = gl.BlockedLayout([4, 1], [8, 4], [WARPS, 1], [0, 1])
    row, block = gl.arange(0, ROWS, gl.SliceLayout(1, SCALES))[:, None], gl.arange(0, 4, gl.SliceLayout(0, SCALES))
    scales_ptr = w_scales_ptr + ((row // 32 * 32 + row // (ROWS // 2) * GAP) * (K // 128) + row % 16 + block[None, :] * 16)
    codes = gl.allocate_shared_memory(gl.int32, [STAGES, ROWS, 16], codes_in_shared(ROWS))
    scales = gl.allocate_shared_memory(gl.int32, [STAGES, ROWS, 4], gl.SwizzledSharedLayout(8, 1, 4, [0, 1]))
    return codes, codes_ptr, scales, scales_ptr


@gluon.jit
def open_tokens(
    order_ptr, first, count, K: gl.constexpr, TOP_K: gl.constexpr, GATED: gl.constexpr, TOKENS: gl.constexpr,
    STAGES: gl.constexpr,
):  # fmt: skip
    """Buffers for activations, and the offsets to fill them from, which are negative past the last pair."""
    LAYOUT: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [gl.num_warps(), 1], [1, 0])
    token = gl.arange(0, TOKENS, gl.SliceLayout(1, LAYOUT))
    row = gl.load(order_ptr + first + token, mask=token < count, other=0) // TOP_K if GATED else first + token
    offsets = gl.where(token < count, row, -1)[:, None] * K + gl.arange(0, STEP, gl.SliceLayout(0, LAYOUT))[None, :]
    return gl.allocate_shared_memory(gl.bfloat16, [STAGES, TOKENS, STEP], gl.NVMMASharedLayout(128, 16)), offsets


@gluon.jit
def quarters(x):
    """Columns 0, 1, 2 and 3 of every four."""
    even, odd = x.reshape(x.shape[0], x.shape[1] // 4, 2, 2).split()
    first, third = even.split()
    second, fourth = odd.split()
    return first, second, third, fourth


@gluon.jit
def read_weights(weights, stage, step):
    """Each thread's four words of a block, for four rows, and their scales as pairs of bf16 factors."""
    codes, _, scales, _ = weights
    ROWS: gl.constexpr = codes.shape[1]
    words = codes.index(stage).load(gl.BlockedLayout([4, 4], [8, 4], [gl.num_warps(), 1], [1, 0]))
    first, second, third, fourth = quarters(words)
    LAYOUT: gl.constexpr = first.type.layout
    row = gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))[:, None]
    scale = (scales.index(stage).load(LAYOUT) >> (step % 2 * 16 + row // 16 % 2 * 8)) & 255
    return (first, second, third, fourth), (scale + (126 - LIFT)) * 0x00800080


@gluon.jit
def multiply(decoded, tokens, total, WORD: gl.constexpr):
    LEFT: gl.constexpr = gl.DotOperandLayout(0, mma_layout(tokens.shape[0], gl.num_warps()), 2)
    right = tokens.slice(32 * WORD, 32, dim=1).permute((1, 0))
    return hopper.warpgroup_mma(gl.convert_layout(decoded, LEFT, assert_trivial=True), right, total, is_async=True)


@gluon.jit
def by_token(total):
    WARPS: gl.constexpr = gl.num_warps()
    TOKENS: gl.constexpr = total.shape[1]
    total = total.reshape(2, WARPS, 2, 8, TOKENS).permute(4, 1, 3, 0, 2).reshape(TOKENS, 32 * WARPS)
    return gl.convert_layout(total, sums_by_token(TOKENS, WARPS), assert_trivial=True)


@gluon.jit
def store_intermediate(total, out_ptr, order_ptr, routing_ptr, first, count, block, WIDTH: gl.constexpr):
    """Quantize silu(gate) * up, give it its routing weight, and store it in the order that `decode` produces."""
    WARPS: gl.constexpr = gl.num_warps()
    TOKENS: gl.constexpr = total.shape[1]
    BLOCKS: gl.constexpr = WARPS // 2
    both = by_token(total).reshape(TOKENS, 2, BLOCKS, 32).permute(0, 2, 3, 1)
    both = gl.convert_layout(both, gl.BlockedLayout([1, 1, 8, 2], [8 // BLOCKS, BLOCKS, 4, 1], [WARPS, 1, 1, 1], [3, 2, 1, 0]))
    gate, up = both.split()
    values = lifted(swiglu(gate, up)).to(gl.bfloat16).reshape(TOKENS, BLOCKS, 4, 2, 4).permute(0, 2, 4, 1, 3)
    LAYOUT: gl.constexpr = gl.BlockedLayout([1, 2 * BLOCKS], [2, 16], [WARPS, 1], [1, 0])
    values = gl.convert_layout(values.reshape(TOKENS, 32 * BLOCKS), LAYOUT)
    token = gl.arange(0, TOKENS, gl.SliceLayout(1, LAYOUT))[:, None]
    each = gl.arange(0, 32 * BLOCKS, gl.SliceLayout(0, LAYOUT))[None, :]
    column = block * BLOCKS // 4 * STEP + block * BLOCKS % 4 * 2 + each // (2 * BLOCKS) * 8 + each % (2 * BLOCKS)
    weight = gl.load(routing_ptr + gl.load(order_ptr + first + token, mask=token < count, other=0))
    target = out_ptr + (first + token) * WIDTH + gl.multiple_of(column, [1, 2 * BLOCKS])
    gl.store(target, (values * weight).to(gl.bfloat16), mask=token < count)


@gluon.jit
def open_output(order_ptr, count, N: gl.constexpr, TOP_K: gl.constexpr, TOKENS: gl.constexpr):
    """Each pair's offset in the output, negative past the last pair. Registers are too scarce to hold them."""
    token = gl.arange(0, TOKENS, gl.BlockedLayout([1], [32], [gl.num_warps()], [0]))
    offsets = gl.load(order_ptr + token, mask=token < count, other=-TOP_K) // TOP_K * N
    return gl.allocate_shared_memory(gl.int32, [TOKENS], gl.SwizzledSharedLayout(1, 1, 1, [0]), offsets)


@gluon.jit
def add_to_output(total, out_ptr, offsets):
    """Not `.to(bf16)` and `atomic_add`: ptxas 12.8 moves that conversion above the wait for the last product."""
    first, second, third, fourth = quarters(by_token(total))
    LAYOUT: gl.constexpr = first.type.layout
    target = (out_ptr + 4 * gl.arange(0, first.shape[1], gl.SliceLayout(0, LAYOUT))[None, :]).to(gl.int64)
    gl.inline_asm_elementwise(
        """{ .reg .pred p; .reg .b64 a; .reg .b32 x, y; setp.ge.s32 p, $2, 0; mad.wide.u32 a, $2, 2, $1;
        cvt.rn.bf16x2.f32 x, $4, $3; cvt.rn.bf16x2.f32 y, $6, $5; @p red.global.add.noftz.v2.bf16x2 [a], {x, y}; }""",
        "=r,l,r,f,f,f,f", [target, offsets.load(gl.SliceLayout(1, LAYOUT))[:, None], first, second, third, fourth],
        gl.int32, is_pure=False, pack=1,
    )  # fmt: skip


@gluon.jit
def multiply_tile(
    x_ptr, w_ptr, w_scales_ptr, out_ptr, order_ptr, routing_ptr, done_ptr, first, count, block,
    N: gl.constexpr, K: gl.constexpr, TOP_K: gl.constexpr, GATED: gl.constexpr, TOKENS: gl.constexpr,
    STAGES: gl.constexpr, PASSES: gl.constexpr, PRODUCERS: gl.constexpr,
):  # fmt: skip
    """PASSES blocks of weight rows times one tile of at most TOKENS pairs."""
    WARPS: gl.constexpr = gl.num_warps()
    ROWS: gl.constexpr = 32 * WARPS
    PARTS: gl.constexpr = 1 if width_of(TOKENS, 0) == TOKENS else 2
    STEPS: gl.constexpr = PASSES * K // STEP
    weights = open_weights(w_ptr, w_scales_ptr, N, K, GATED, STAGES)
    for early in range(STAGES - 1):
        copy_weights(weights, early, early, early < STEPS, K, GATED)
    parts, targets = (), ()
    for part in gl.static_range(PARTS):
        skip = part * width_of(TOKENS, 0)
        parts += (open_tokens(order_ptr, first + skip, count - skip, K, TOP_K, GATED, width_of(TOKENS, part), STAGES),)
        if not GATED:
            targets += (open_output(order_ptr + first + skip, count - skip, N, TOP_K, width_of(TOKENS, part)),)
    if not GATED:
        while gl.atomic_add(done_ptr, 0, sem="acquire") < PRODUCERS:
            pass
    for early in range(STAGES - 1):
        copy_tokens(parts, x_ptr, early, early, early < STEPS, K)

    stage, free = 0, STAGES - 1
    for turn in range(PASSES):
        totals = ()
        for part in gl.static_range(PARTS):
            zeros = gl.zeros([ROWS, width_of(TOKENS, part)], gl.float32, mma_layout(width_of(TOKENS, part), WARPS))
            totals += (hopper.warpgroup_mma_init(zeros),)
        for step in range(turn * (K // STEP), (turn + 1) * (K // STEP)):
            async_copy.wait_group(STAGES - 2)
            words, factor = read_weights(weights, stage, step)
            for word in gl.static_range(4):
                decoded, running = decode(words[word], factor), ()
                for part in gl.static_range(PARTS):
                    running += (multiply(decoded, parts[part][0].index(stage), totals[part], word),)
                totals = running
                # The next word is decoded while this one is multiplied.
                hopper.warpgroup_mma_wait(PARTS, deps=[factor])
                if word == 0:
                    gl.thread_barrier()  # every warp has now finished with the previous stage
                    ahead = step + STAGES - 1
                    copy_weights(weights, ahead, free, ahead < STEPS, K, GATED)
                    copy_tokens(parts, x_ptr, ahead, free, ahead < STEPS, K)
            stage, free = gl.where(stage == STAGES - 1, 0, stage + 1), stage
        finished = ()
        for part in gl.static_range(PARTS):
            finished += (hopper.warpgroup_mma_wait(0, deps=[totals[part]]),)
        if GATED:
            async_copy.wait_group(0)  # the buffers are about to be reused
        for part in gl.static_range(PARTS):
            skip = part * width_of(TOKENS, 0)
            if GATED:
                store_intermediate(finished[part], out_ptr, order_ptr, routing_ptr, first + skip, count - skip, block, N // 2)
            else:
                target = out_ptr + (block * PASSES + turn) * ROWS
                add_to_output(finished[part], target, targets[part])


@gluon.constexpr_function
def width_of(tokens, part):
    """Tensors come in powers of two, so a tile of 144 pairs takes two accumulators: 128 and 16 wide."""
    first = 1 << tokens.bit_length() - 1
    return tokens - first if part else first


@gluon.jit
def hopper_product(
    x_ptr, w_ptr, w_scales_ptr, out_ptr, starts_ptr, order_ptr, routing_ptr, done_ptr,
    N: gl.constexpr, K: gl.constexpr, EXPERTS: gl.constexpr, ROUTED: gl.constexpr, TOP_K: gl.constexpr,
    GATED: gl.constexpr, CHOICES: gl.constexpr, CAPS: gl.constexpr, KILOBYTES: gl.constexpr, PASSES: gl.constexpr,
    PRODUCERS: gl.constexpr,
):  # fmt: skip
    """Runs the narrowest of CHOICES that holds this program's tile.

    The second product is launched once every program of the first has started. It waits only for the PRODUCERS of
    its own tile, so it fills the multiprocessors that the first leaves idle.
    """
    WARPS: gl.constexpr = gl.num_warps()
    BLOCKS: gl.constexpr = N // (32 * WARPS * PASSES)
    if GATED:
        gdc_wait()
        gdc_launch_dependents()
    tile, block = gl.program_id(0) // BLOCKS, gl.program_id(0) % BLOCKS
    lanes = gl.arange(0, 64 if EXPERTS <= 64 else 512, gl.BlockedLayout([2 if EXPERTS <= 64 else 16], [32], [WARPS], [0]))
    expert, first, count = find_tile(starts_ptr, tile, lanes, EXPERTS, ROUTED, CAPS)
    row = expert.to(gl.int64) * N + block * (16 if GATED else 32 * PASSES) * WARPS
    for choice in gl.static_range(len(CHOICES)):
        if (count > (CHOICES[choice - 1] if choice else 0)) & (count <= CHOICES[choice]):
            multiply_tile(
                x_ptr, w_ptr + row * (K // 8), w_scales_ptr + row * (K // 128), out_ptr, order_ptr, routing_ptr,
                done_ptr + tile, first, count, block, N, K, TOP_K, GATED, CHOICES[choice],
                stages_within(KILOBYTES, CHOICES[choice], WARPS), PASSES, PRODUCERS,
            )  # fmt: skip
    if GATED:
        gl.thread_barrier()
        gl.atomic_add(done_ptr + tile, 1, sem="release")
    elif gl.program_id(0) == gl.num_programs(0) - 1:
        gdc_wait()  # so that this launch cannot end before the first product has


class Launch(NamedTuple):
    warps: int
    kilobytes: int  # of shared memory, which decides how many programs share a multiprocessor
    passes: int = 1


class Plan(NamedTuple):
    choices: tuple[int, ...]  # the tile sizes to compile, rising
    shared_cap: int
    gated: Launch
    down: Launch


def plan_for(tokens: int, routed: int, per_token: int) -> Plan:
    return Plan((16, 32), 32, Launch(4, 72), Launch(4, 54, 4))


def on_hopper() -> bool:
    target = triton.runtime.driver.active.get_current_target()
    return target.backend == "cuda" and target.arch == 90


def custom_kernel(data: input_t) -> output_t:
    hidden_states, gate_up, down, gate_up_scales, down_scales, *shuffled, routing, ids, config = data
    (tokens, hidden), width = hidden_states.shape, config["d_expert_pad"]
    experts, routed, top_k, pairs = len(down), config["n_routed_experts"], ids.shape[1], ids.numel()
    gluon_path = on_hopper()

    def empty(*size: int, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(size, dtype=dtype, device=ids.device)

    def activations(rows: int, columns: int) -> tuple[torch.Tensor, torch.Tensor | None]:
        if gluon_path:
            return empty(rows, columns, dtype=torch.bfloat16), None
        return empty(rows, columns // 2, dtype=torch.uint8), empty(rows, columns // 32, dtype=torch.uint8)

    plan = plan_for(tokens, routed, config["n_experts_per_token"])
    caps = (plan.choices[-1], plan.shared_cap) if gluon_path else (32 if pairs <= 32 * experts else 64,) * 2
    routed_pairs = tokens * config["n_experts_per_token"]
    used = min(routed, routed_pairs)
    tiles = used + (routed_pairs - used) // caps[0] + (experts - routed) * triton.cdiv(tokens, caps[1])  # at most
    starts, order, done = (empty(size, dtype=torch.int32) for size in (experts + 1, pairs, tiles))
    x, intermediate, out = activations(tokens, hidden), activations(pairs, width), torch.empty_like(hidden_states)

    blocks = tokens * hidden // 32
    prepare[(experts + 1 + triton.cdiv(blocks, 128),)](
        hidden_states, ids, *x, out, starts, order, done, pairs, blocks, tiles,
        EXPERTS=experts, CHUNK=256 if pairs <= 256 else 2048, BLOCKS=128, HOPPER=gluon_path, num_warps=8,
    )  # fmt: skip
    if not gluon_path:
        for source, weights, scales, target, n, k, gated in (
            (x, gate_up, gate_up_scales, intermediate, 2 * width, hidden, True),
            (intermediate, down, down_scales, (out, None), hidden, width, False),
        ):
            scaled_product[(tiles * (n // 128),)](
                *source, weights.view(torch.uint8), scales.view(torch.uint8), *target, starts, order, routing,
                N=n, K=k, EXPERTS=experts, TOP_K=top_k, GATED=gated, TOKENS=caps[0], ROWS=128,
            )  # fmt: skip
        return out

    words = [tensor.view(torch.uint8).view(torch.int32) for tensor in shuffled]
    for source, weights, scales, target, n, k, gated, launch in (
        (x[0], words[0], words[2], intermediate[0], 2 * width, hidden, True, plan.gated),
        (intermediate[0], words[1], words[3], out, hidden, width, False, plan.down),
    ):
        blocks = n // (32 * launch.warps)
        passes = max(count for count in range(1, launch.passes + 1) if blocks % count == 0)
        hopper_product[(tiles * blocks // passes,)](
            source, weights, scales, target, starts, order, routing, done,
            N=n, K=k, EXPERTS=experts, ROUTED=routed, TOP_K=top_k, GATED=gated, CHOICES=plan.choices, CAPS=caps,
            KILOBYTES=launch.kilobytes, PASSES=passes, PRODUCERS=width // (16 * plan.gated.warps),
            num_warps=launch.warps, launch_pdl=True,
            maxnreg=min(255, 256 // (launch.warps * (228 // (launch.kilobytes + 1))) * 8),
        )  # fmt: skip
    return out
