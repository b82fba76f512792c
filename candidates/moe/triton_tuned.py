#!POPCORN leaderboard amd-moe-mxfp4
#!POPCORN gpu MI355X
"""The fast MoE. `prepare` routes and quantizes, a gated product writes the quantized intermediate, and a second
product adds each expert's part to the output.

On Hopper one resident Gluon grid does both products. It decodes the weights in registers and puts them on the wide
side of the matrix instruction, so an expert with few tokens wastes little. Elsewhere codes and scales go to
`tl.dot_scaled`, which on the MI355X is the FP4 matrix unit.
"""

import functools
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from task import input_t, output_t
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import async_copy, mbarrier
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

# On Hopper, weights are decoded 2^63 too small and activations stored 2^63 too large, which centres the range of both.
LIFT = tl.constexpr(63)
STEP = tl.constexpr(128)  # columns of k in one stage of the Hopper ring
ROWS = tl.constexpr(128)  # rows of weights that one team of four warps multiplies at a time


@triton.jit
def round_blocks(x):
    """Blocks of bf16 values along the last axis as signed E2M1 values, and their E8M0 scales."""
    largest = tl.max(tl.abs(x), axis=-1, keep_dims=True).to(tl.int32, bitcast=True)
    scale = tl.maximum(((largest + 0x200000) >> 23) - 2, 0)
    v = x * (((254 - scale) << 23) + 64).to(tl.float32, bitcast=True)  # a shade too much, to tip ties away from zero
    # Adding this leaves one mantissa bit, or halves below 1.
    power = tl.maximum((v.to(tl.int32, bitcast=True) & 0x7F800000).to(tl.float32, bitcast=True), 1.0)
    return tl.clamp(tl.fma(power, -6291456.0, tl.fma(power, 6291456.0, v)), -6.0, 6.0), scale


@triton.jit
def lifted(x, weight):
    """Quantized blocks as the Hopper products read them."""
    values, scale = round_blocks(x)
    return (values * (((scale + LIFT) << 23).to(tl.float32, bitcast=True) * weight)).to(tl.bfloat16)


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
def route(ids_ptr, starts_ptr, order_ptr, pairs, expert, BATCH: tl.constexpr):
    """List one expert's (token, slot) pairs after those of all lower experts, with BATCH loads in flight."""
    thread = tl.arange(0, 256)
    lower, mine = tl.zeros_like(thread), tl.zeros_like(thread)
    for first in range(0, pairs, 256 * BATCH):
        for each in tl.static_range(BATCH):
            pair = first + 256 * each + thread
            ids = tl.load(ids_ptr + pair, mask=pair < pairs, other=expert + 1)
            lower, mine = lower + (ids < expert), mine + (ids == expert)
    start = tl.sum(lower)
    tl.store(starts_ptr + expert, start)
    place = start + tl.cumsum(mine, 0) - mine
    for first in range(0, pairs, 256 * BATCH):
        for each in tl.static_range(BATCH):
            pair = first + 256 * each + thread
            found = tl.load(ids_ptr + pair, mask=pair < pairs, other=-1) == expert
            tl.store(order_ptr + place, pair, mask=found)
            place += found


@triton.jit
def prepare(
    hidden_ptr, ids_ptr, x_ptr, x_scales_ptr, out_ptr, starts_ptr, order_ptr, done_ptr, pairs, blocks, tiles,
    EXPERTS: tl.constexpr, BATCH: tl.constexpr, BLOCKS: tl.constexpr, HOPPER: tl.constexpr,
):  # fmt: skip
    """The first programs route, one for each expert and one for the end. The rest quantize, and clear the output."""
    if HOPPER:
        gdc_launch_dependents()
    program = tl.program_id(0)
    if program <= EXPERTS:
        route(ids_ptr, starts_ptr, order_ptr, pairs, program, BATCH)
        for tile in range(program, tiles + 1, EXPERTS + 1):
            tl.store(done_ptr + tile, 0)
    else:
        block = (program - EXPERTS - 1) * BLOCKS + tl.arange(0, BLOCKS)[:, None]
        element, inside = block * 32 + tl.arange(0, 32), block < blocks
        x = tl.load(hidden_ptr + element, mask=inside, other=0.0).to(tl.float32)
        tl.store(out_ptr + element, 0.0, mask=inside)
        if HOPPER:
            x = tl.reshape(lifted(x, 1.0), (BLOCKS // 4, 4, 4, 2, 4))
            tl.store(x_ptr + element, tl.reshape(tl.permute(x, (0, 2, 4, 1, 3)), (BLOCKS, 32)), mask=inside)
        else:
            store_packed(x_ptr, x_scales_ptr, block, x, inside)


@triton.jit
def find_tile(starts_ptr, tile, lanes, EXPERTS: tl.constexpr, ROUTED: tl.constexpr, CAPS: tl.constexpr):
    """A tile's expert, first place in the order, count of pairs (none for a spare tile), and the count of tiles.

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
    return expert, place, tl.minimum(tl.load(starts_ptr + tl.minimum(expert + 1, EXPERTS)) - place, cap), seen


@triton.jit
def scaled_product(
    x_ptr, x_scales_ptr, w_ptr, w_scales_ptr, out_ptr, out_scales_ptr, starts_ptr, order_ptr, routing_ptr,
    N: tl.constexpr, K: tl.constexpr, EXPERTS: tl.constexpr, TOP_K: tl.constexpr, GATED: tl.constexpr,
    TOKENS: tl.constexpr,
):  # fmt: skip
    """One tile of pairs times ROWS rows of its expert's weights, on hardware that multiplies MXFP4 itself."""
    tile, block = tl.program_id(0) // (N // ROWS), tl.program_id(0) % (N // ROWS)
    expert, first, count, _ = find_tile(starts_ptr, tile, tl.arange(0, 512), EXPERTS, EXPERTS, (TOKENS, TOKENS))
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
        store_packed(
            out_ptr,
            out_scales_ptr,
            target,
            (gate * tl.sigmoid(gate) * up).to(tl.bfloat16).to(tl.float32),
            each // BLOCKS < count,
        )
    else:
        total *= tl.load(routing_ptr + pair)
        tl.atomic_add(out_ptr + pair // TOP_K * N + row, total.to(tl.bfloat16), mask=inside, sem="relaxed")


# [ROWS, 16] words, in the shuffled order of memory, swizzled so that neither copies nor reads collide.
CODES = gl.constexpr(
    gl.SharedLinearLayout([[0, 1], [0, 2], [1, 0], [2, 0], [4, 0], [8, 0], [1, 4], [2, 8], [16, 0], [32, 0], [64, 0]])
)
OPERAND = gl.constexpr(gl.NVMMASharedLayout(128, 16))
FLAT = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))
ONE_EACH = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))


class Ring(NamedTuple):
    """Stages of shared memory, which the copying warps fill and each team empties."""

    codes: gl.tuple  # for each team
    scales: gl.tuple  # for each team
    tokens: gl.tuple  # for each span of the largest tile
    messages: gl.shared_memory_descriptor  # which item begins at a stage
    full: gl.shared_memory_descriptor
    free: gl.shared_memory_descriptor


@gluon.constexpr_function
def spans(tokens):
    """Tensors come in powers of two, so a tile of 144 pairs has two spans: 128 and 16 wide."""
    return tokens.bit_count()


@gluon.constexpr_function
def span_width(tokens, span):
    first = 1 << tokens.bit_length() - 1
    return tokens - first if span else first


@gluon.constexpr_function
def span_start(tokens, span):
    return span * span_width(tokens, 0)


@gluon.constexpr_function
def mma_layout(tokens):
    return gl.NVMMADistributedLayout([3, 0], [4, 1], [16, tokens, 16])


@gluon.constexpr_function
def sums_by_token(tokens):
    """The accumulator's own registers, seen as [tokens, ROWS]: each thread has four neighbouring rows."""
    registers = [[0, 1], [0, 2], [1, 0], *([8 << bit, 0] for bit in range((tokens // 8).bit_length() - 1))]
    lanes = [[2, 0], [4, 0], [0, 4], [0, 8], [0, 16]]
    return gl.DistributedLinearLayout(registers, lanes, [[0, 32], [0, 64]], [], [tokens, ROWS.value])


@gluon.jit
def indices(LAYOUT: gl.constexpr, HEIGHT: gl.constexpr, WIDTH: gl.constexpr):
    rows, columns = gl.arange(0, HEIGHT, gl.SliceLayout(1, LAYOUT)), gl.arange(0, WIDTH, gl.SliceLayout(0, LAYOUT))
    return rows[:, None], columns[None, :]


@gluon.jit
def quarters(x):
    """Columns 0, 1, 2 and 3 of every four."""
    even, odd = x.reshape(x.shape[0], x.shape[1] // 4, 2, 2).split()
    first, third = even.split()
    second, fourth = odd.split()
    return first, second, third, fourth


@gluon.jit
def following(ring, stage, phase):
    wraps = stage == ring.full.shape[0] - 1
    return gl.where(wraps, 0, stage + 1), phase ^ wraps.to(gl.int32)


@gluon.jit
def token_span(ring, stage, START: gl.constexpr, WIDTH: gl.constexpr):
    MAIN: gl.constexpr = ring.tokens[0].shape[1]
    return ring.tokens[START // MAIN].index(stage).slice(START % MAIN, WIDTH)


@gluon.jit
def post(ring, stage, phase, message):
    mbarrier.wait(ring.free.index(stage), phase ^ 1)
    for field in gl.static_range(len(message)):
        ring.messages.index(4 * stage + field).store(gl.full([1], message[field], gl.int32, ONE_EACH))
    gl.thread_barrier()


@gluon.jit
def receive(ring, stage, field):
    return gl.sum(ring.messages.index(4 * stage + field).load(ONE_EACH), 0)


@gluon.jit
def copy(target, source, mask=None):
    async_copy.async_copy_global_to_shared(target, source, mask, cache_modifier=".cg")


@gluon.jit
def copy_weights(ring, stage, phase, codes_ptr, scales_ptr, step, K: gl.constexpr, STRIDE: gl.constexpr):
    """Each team's rows begin STRIDE after the previous team's."""
    mbarrier.wait(ring.free.index(stage), phase ^ 1)
    turn, column = step // (K // STEP), step % (K // STEP)
    codes_ptr += turn * (len(ring.codes) * STRIDE * K // 8) + column * 256
    scales_ptr += turn * (len(ring.codes) * STRIDE * K // 128) + column // 2 * 64
    for team in gl.static_range(len(ring.codes)):
        copy(ring.codes[team].index(stage), codes_ptr + team * STRIDE * K // 8)
        copy(ring.scales[team].index(stage), scales_ptr + team * STRIDE * K // 128)


@gluon.jit
def copy_item(
    ring, stage, phase, x_ptr, w_ptr, w_scales_ptr, order_ptr, done_ptr, first_row, first, count,
    K: gl.constexpr, WIDTH: gl.constexpr, TOP_K: gl.constexpr, CAP: gl.constexpr, TURNS: gl.constexpr,
    GATED: gl.constexpr,
):  # fmt: skip
    """Feed the ring with a tile and TURNS blocks of rows for each team. If GATED, half of a block is up rows."""
    STRIDE: gl.constexpr = ROWS // 2 if GATED else ROWS
    GAP: gl.constexpr = WIDTH - ROWS // 2 if GATED else 0
    STEPS: gl.constexpr = TURNS * K // STEP
    row, word = indices(gl.BlockedLayout([1, 4], [16, 2], [2, 2], [0, 1]), ROWS, 16)
    codes = (row // 16 * 16 + row // 64 * GAP) * (K // 8) + row % 16 * 4 + (word // 4 * 64 + word % 4)
    row, block = indices(gl.BlockedLayout([4, 1], [8, 4], [4, 1], [0, 1]), ROWS, 4)
    scales = (row // 32 * 32 + row // 64 * GAP) * (K // 128) + row % 16 + block * 16
    codes_ptr, scales_ptr = w_ptr + first_row * (K // 8) + codes, w_scales_ptr + first_row * (K // 128) + scales

    CHUNK: gl.constexpr = 32 if CAP % 32 == 0 else 16
    token, column = indices(gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0]), CHUNK, STEP)
    rows = ()
    for start in gl.static_range(0, CAP, CHUNK):
        place = first + start + token
        rows += (gl.load(order_ptr + place, mask=start + token < count, other=0) // TOP_K if GATED else place,)

    early, early_stage, early_phase = 0, stage, phase
    if not GATED:
        # Until the tile's intermediate is complete, only weights can be fetched.
        while gl.atomic_add(done_ptr, 0, sem="acquire") < 2 * WIDTH // ROWS:
            if early < min(ring.full.shape[0], STEPS):
                copy_weights(ring, early_stage, early_phase, codes_ptr, scales_ptr, early, K, STRIDE)
                early_stage, early_phase = following(ring, early_stage, early_phase)
                early += 1
    for step in range(STEPS):
        if step >= early:
            copy_weights(ring, stage, phase, codes_ptr, scales_ptr, step, K, STRIDE)
        for chunk in gl.static_range(CAP // CHUNK):
            if chunk * CHUNK < count:
                source = x_ptr + step % (K // STEP) * STEP + column + rows[chunk] * K
                copy(token_span(ring, stage, chunk * CHUNK, CHUNK), source, token < count - chunk * CHUNK)
        async_copy.mbarrier_arrive(ring.full.index(stage), increment_count=False)
        stage, phase = following(ring, stage, phase)
    return stage, phase


@gluon.jit
def copy_items(
    ring, sources,
    HIDDEN: gl.constexpr, WIDTH: gl.constexpr, EXPERTS: gl.constexpr, ROUTED: gl.constexpr, TOP_K: gl.constexpr,
    CAP: gl.constexpr, SHARED_CAP: gl.constexpr, TURNS: gl.constexpr,
):  # fmt: skip
    """Claim items until none is left: first every gated one, then the down projections in the same order of tiles.

    An item waits only for items claimed before it, which are running, so the programs cannot block each other.
    `done_ptr` counts the items claimed, and after that each tile's finished gated blocks.
    """
    x_ptr, middle_ptr, weights, starts_ptr, order_ptr, done_ptr = sources
    TEAMS: gl.constexpr = len(ring.codes)
    GATED_ITEMS: gl.constexpr = 2 * WIDTH // (TEAMS * ROWS)
    DOWN_ITEMS: gl.constexpr = HIDDEN // (TURNS * TEAMS * ROWS)
    lanes = gl.arange(0, 64 if EXPERTS <= 64 else 512, gl.BlockedLayout([2 if EXPERTS <= 64 else 4], [32], [4], [0]))
    gdc_wait()
    item = gl.atomic_add(done_ptr, 1, sem="relaxed")
    _, _, _, tiles = find_tile(starts_ptr, 0, lanes, EXPERTS, ROUTED, (CAP, SHARED_CAP))
    stage, phase = 0, 0
    while item < tiles * (GATED_ITEMS + DOWN_ITEMS):
        down = item - tiles * GATED_ITEMS
        tile = gl.where(down < 0, item // GATED_ITEMS, down // DOWN_ITEMS)
        expert, first, count, _ = find_tile(starts_ptr, tile, lanes, EXPERTS, ROUTED, (CAP, SHARED_CAP))
        block = gl.where(down < 0, item % GATED_ITEMS, down % DOWN_ITEMS * TURNS) * TEAMS
        post(ring, stage, phase, (count, first, block, gl.where(down < 0, tile, -1)))
        if down < 0:
            stage, phase = copy_item(
                ring, stage, phase, x_ptr, weights[0], weights[2], order_ptr, done_ptr,
                expert.to(gl.int64) * (2 * WIDTH) + block * (ROWS // 2), first, count,
                HIDDEN, WIDTH, TOP_K, CAP, 1, True,
            )  # fmt: skip
        else:
            stage, phase = copy_item(
                ring, stage, phase, middle_ptr, weights[1], weights[3], order_ptr, done_ptr + 1 + tile,
                expert.to(gl.int64) * HIDDEN + block * ROWS, first, count,
                WIDTH, WIDTH, TOP_K, CAP, TURNS, False,
            )  # fmt: skip
        item = gl.atomic_add(done_ptr, 1, sem="relaxed")
    post(ring, stage, phase, (0,))
    async_copy.mbarrier_arrive(ring.full.index(stage), increment_count=False)
    async_copy.commit_group()
    async_copy.wait_group(0)


@gluon.jit
def decode_pair(word, factor, NIBBLE: gl.constexpr):
    """Nibbles NIBBLE and NIBBLE + 4 of each word, as scaled bf16.

    One integer product puts a code's sign on bf16's sign, and its other bits where they mean its value times 2^-126.
    """
    codes = (word >> NIBBLE // 2 * 8) & (0x000F000F << NIBBLE % 2 * 4)
    low, high = gl.inline_asm_elementwise(
        """{ .reg .b32 r; mul.lo.u32 r, $2, $4; and.b32 r, r, 0x81C081C0; mul.rn.bf16x2 r, r, $3;
        mov.b32 {$0, $1}, r; }""",
        "=h,=h,r,r,r", [codes, factor, gl.full_like(codes, 0x1040 >> NIBBLE % 2 * 4)], (gl.bfloat16, gl.bfloat16),
        is_pure=True, pack=1,
    )  # fmt: skip
    return gl.join(low, high)


@gluon.jit
def decode(word, factor):
    """One word from each of four blocks, as 32 columns of the matrix unit's left operand. No value changes thread."""
    even = gl.join(decode_pair(word, factor, 0), decode_pair(word, factor, 2))
    odd = gl.join(decode_pair(word, factor, 1), decode_pair(word, factor, 3))
    return gl.join(even, odd).reshape(4, 8, 2, 2, 4, 2, 4).permute(2, 0, 3, 1, 6, 4, 5).reshape(ROWS, 32)


@gluon.jit
def read_weights(ring, stage, step, TEAM: gl.constexpr):
    """Each thread's four words of a block, for four rows, and their scales as pairs of bf16 factors."""
    words = quarters(ring.codes[TEAM].index(stage).load(gl.BlockedLayout([4, 4], [8, 4], [4, 1], [1, 0])))
    LAYOUT: gl.constexpr = words[0].type.layout
    row, _ = indices(LAYOUT, ROWS, 4)
    scale = (ring.scales[TEAM].index(stage).load(LAYOUT) >> (step % 2 * 16 + row // 16 % 2 * 8)) & 255
    return words, (scale + (126 - LIFT)) * 0x00800080


@gluon.jit
def multiply(ring, stage, phase, K: gl.constexpr, TOKENS: gl.constexpr, TEAM: gl.constexpr):
    """One block of rows times a tile, as an accumulator for each span."""
    totals = ()
    for span in gl.static_range(spans(TOKENS)):
        totals += (gl.zeros([ROWS, span_width(TOKENS, span)], gl.float32, mma_layout(span_width(TOKENS, span))),)
    for step in range(K // STEP):
        mbarrier.wait(ring.full.index(stage), phase)
        words, factor = read_weights(ring, stage, step, TEAM)
        running = totals
        for word in gl.static_range(4):
            if word > 1:
                hopper.warpgroup_mma_wait(spans(TOKENS), deps=[factor])  # frees the registers of the last word but one
            decoded, started = decode(words[word], factor), ()
            for span in gl.static_range(spans(TOKENS)):
                left = gl.convert_layout(decoded, gl.DotOperandLayout(0, totals[span].type.layout, 2), True)
                right = token_span(ring, stage, span_start(TOKENS, span), span_width(TOKENS, span))
                right = right.slice(32 * word, 32, dim=1).permute((1, 0))
                started += (hopper.warpgroup_mma(left, right, running[span], is_async=True),)
            running = started
        # A product left in flight around the loop makes ptxas reserve its registers throughout the kernel.
        totals = ()
        for span in gl.static_range(spans(TOKENS)):
            totals += (hopper.warpgroup_mma_wait(0, deps=[running[span]]),)
        gl.thread_barrier()
        mbarrier.arrive(ring.free.index(stage))
        stage, phase = following(ring, stage, phase)
    return totals, stage, phase


@gluon.jit
def by_token(total):
    TOKENS: gl.constexpr = total.shape[1]
    total = total.reshape(2, 4, 2, 8, TOKENS).permute(4, 1, 3, 0, 2).reshape(TOKENS, ROWS)
    return gl.convert_layout(total, sums_by_token(TOKENS), assert_trivial=True)


@gluon.jit
def store_intermediate(total, middle_ptr, routing, first, count, block, WIDTH: gl.constexpr):
    """Quantize silu(gate) * up, give it its routing weight, and store it in the order that `decode` produces."""
    TOKENS: gl.constexpr = total.shape[1]
    PAIRED: gl.constexpr = gl.BlockedLayout([1, 1, 8, 2], [4, 2, 4, 1], [4, 1, 1, 1], [3, 2, 1, 0])
    gate, up = gl.convert_layout(by_token(total).reshape(TOKENS, 2, 2, 32).permute(0, 2, 3, 1), PAIRED).split()
    product = gl.inline_asm_elementwise(  # rounded to bf16, in half the instructions that Triton would use
        """{ .reg .f32 r; mul.f32 r, $1, 0fBFB8AA3B; ex2.approx.ftz.f32 r, r; add.f32 r, r, 0f3F800000;
        rcp.approx.ftz.f32 r, r; mul.f32 r, r, $1; mul.f32 r, r, $2; cvt.rn.bf16x2.f32 $0, r, 0f00000000; }""",
        "=r,f,f", [gate, up], gl.float32, is_pure=True, pack=1,
    )  # fmt: skip
    weight = routing.load(gl.SliceLayout(1, gl.SliceLayout(2, gate.type.layout))).to(gl.float32, bitcast=True)
    values = lifted(product, weight[:, None][:, :, None]).reshape(TOKENS, 2, 4, 2, 4).permute(0, 2, 4, 1, 3)
    LAYOUT: gl.constexpr = gl.BlockedLayout([1, 4], [2, 16], [4, 1], [1, 0])
    token, each = indices(LAYOUT, TOKENS, 64)
    column = gl.multiple_of(block // 2 * STEP + block % 2 * 4 + each // 4 * 8 + each % 4, [1, 4])
    values = gl.convert_layout(values.reshape(TOKENS, 64), LAYOUT)
    gl.store(middle_ptr + first * WIDTH + (token * WIDTH + column), values, mask=token < count)


@gluon.jit
def add_to_output(total, out_ptr, offsets):
    """Not `.to(bf16)` and `atomic_add`: ptxas 12.8 moves that conversion above the wait for the last product."""
    first, second, third, fourth = quarters(by_token(total))
    LAYOUT: gl.constexpr = first.type.layout
    target = (out_ptr + 4 * gl.arange(0, ROWS // 4, gl.SliceLayout(0, LAYOUT))[None, :]).to(gl.int64)
    gl.inline_asm_elementwise(
        """{ .reg .pred p; .reg .b64 a; .reg .b32 x, y; setp.ge.s32 p, $2, 0; mad.wide.u32 a, $2, 2, $1;
        cvt.rn.bf16x2.f32 x, $4, $3; cvt.rn.bf16x2.f32 y, $6, $5; @p red.global.add.noftz.v2.bf16x2 [a], {x, y}; }""",
        "=r,l,r,f,f,f,f", [target, offsets.load(gl.SliceLayout(1, LAYOUT))[:, None], first, second, third, fourth],
        gl.int32, is_pure=False, pack=1,
    )  # fmt: skip


@gluon.jit
def multiply_items(
    ring, notes, work,
    HIDDEN: gl.constexpr, WIDTH: gl.constexpr, TOP_K: gl.constexpr, SIZES: gl.constexpr, TURNS: gl.constexpr,
    TEAM: gl.constexpr,
):  # fmt: skip
    """Work through what `copy_items` posts, each item with the smallest of SIZES that holds its tile.

    `notes` holds each pair's routing weight, or its offset in the output, for which registers are too scarce.
    """
    middle_ptr, out_ptr, order_ptr, routing_ptr, done_ptr = work
    token = gl.arange(0, notes.shape[0], ONE_EACH)
    stage, phase = 0, 0
    mbarrier.wait(ring.full.index(stage), phase)
    count = receive(ring, stage, 0)
    while count > 0:
        first, block, tile = receive(ring, stage, 1), receive(ring, stage, 2) + TEAM, receive(ring, stage, 3)
        pair = gl.load(order_ptr + first + token, mask=token < count, other=-TOP_K)
        for size in gl.static_range(len(SIZES)):
            if (count > (SIZES[size - 1] if size else 0)) & (count <= SIZES[size]):
                if tile >= 0:
                    totals, stage, phase = multiply(ring, stage, phase, HIDDEN, SIZES[size], TEAM)
                    notes.store(gl.load(routing_ptr + pair, mask=pair >= 0).to(gl.int32, bitcast=True))
                    for span in gl.static_range(spans(SIZES[size])):
                        skip = span_start(SIZES[size], span)
                        routing = notes.slice(span_start(SIZES[size], span), span_width(SIZES[size], span))
                        store_intermediate(totals[span], middle_ptr, routing, first + skip, count - skip, block, WIDTH)
                    gl.thread_barrier()
                    gl.atomic_add(done_ptr + 1 + tile, 1, sem="release")
                else:
                    for turn in range(TURNS):
                        totals, stage, phase = multiply(ring, stage, phase, WIDTH, SIZES[size], TEAM)
                        if turn == 0:
                            notes.store(pair // TOP_K * HIDDEN)
                        for span in gl.static_range(spans(SIZES[size])):
                            offsets = notes.slice(span_start(SIZES[size], span), span_width(SIZES[size], span))
                            add_to_output(totals[span], out_ptr + (block + turn * len(ring.codes)) * ROWS, offsets)
        mbarrier.wait(ring.full.index(stage), phase)
        count = receive(ring, stage, 0)


@gluon.jit
def hopper_experts(
    x_ptr, middle_ptr, out_ptr, weights, starts_ptr, order_ptr, routing_ptr, done_ptr,
    HIDDEN: gl.constexpr, WIDTH: gl.constexpr, EXPERTS: gl.constexpr, ROUTED: gl.constexpr, TOP_K: gl.constexpr,
    SIZES: gl.constexpr, SHARED_CAP: gl.constexpr, TEAMS: gl.constexpr, STAGES: gl.constexpr, TURNS: gl.constexpr,
    COPY_REGISTERS: gl.constexpr, TEAM_REGISTERS: gl.constexpr,
):  # fmt: skip
    """Both products in one resident grid. Teams share no barrier, so one multiplies while another decodes or stores."""
    CAP: gl.constexpr = SIZES[len(SIZES) - 1]
    codes, scales, notes, tokens = (), (), (), ()
    for _ in gl.static_range(TEAMS):
        codes += (gl.allocate_shared_memory(gl.int32, [STAGES, ROWS, 16], CODES),)
        scales += (gl.allocate_shared_memory(gl.int32, [STAGES, ROWS, 4], gl.SwizzledSharedLayout(8, 1, 4, [0, 1])),)
        notes += (gl.allocate_shared_memory(gl.int32, [spans(CAP) * span_width(CAP, 0)], FLAT),)
    for span in gl.static_range(spans(CAP)):
        tokens += (gl.allocate_shared_memory(gl.bfloat16, [STAGES, span_width(CAP, span), STEP], OPERAND),)
    full = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    free = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(full.index(stage), 128)
        mbarrier.init(free.index(stage), TEAMS)
    ring = Ring(codes, scales, tokens, gl.allocate_shared_memory(gl.int32, [4 * STAGES, 1], FLAT), full, free)
    work = (middle_ptr, out_ptr, order_ptr, routing_ptr, done_ptr)
    sources = (x_ptr, middle_ptr, weights, starts_ptr, order_ptr, done_ptr)
    if TEAMS == 1:
        gl.warp_specialize([
            (multiply_items, (ring, notes[0], work, HIDDEN, WIDTH, TOP_K, SIZES, TURNS, 0)),
            (copy_items, (ring, sources, HIDDEN, WIDTH, EXPERTS, ROUTED, TOP_K, CAP, SHARED_CAP, TURNS)),
        ], [4], [COPY_REGISTERS])  # fmt: skip
    else:
        gl.warp_specialize([
            (multiply_items, (ring, notes[0], work, HIDDEN, WIDTH, TOP_K, SIZES, TURNS, 0)),
            (multiply_items, (ring, notes[1], work, HIDDEN, WIDTH, TOP_K, SIZES, TURNS, gl.constexpr(1))),
            (copy_items, (ring, sources, HIDDEN, WIDTH, EXPERTS, ROUTED, TOP_K, CAP, SHARED_CAP, TURNS)),
        ], [4, 4], [TEAM_REGISTERS, COPY_REGISTERS])  # fmt: skip


class Plan(NamedTuple):
    sizes: tuple[int, ...]  # of tiles, rising
    shared_cap: int  # the largest tile of a shared expert
    teams: int
    residents: int  # programs on each multiprocessor
    stages: int
    turns: int  # the most blocks of rows in one item of the down projection
    copy_registers: int


def plan_for(tokens: int, routed: int, per_token: int, width: int) -> Plan:
    """Tile sizes follow the tokens that an expert can expect. Any plan is right for any routing."""
    load, used = tokens * per_token / routed, min(routed, tokens * per_token)
    turns = max(1, min(7, used // 32))
    if load <= 8 and (used + triton.cdiv(tokens, 16)) * width <= 33 * 512:  # the gated items fit on the card at once
        return Plan((8, 16), 16, teams=1, residents=2, stages=7, turns=7, copy_registers=56)
    if load <= 8:
        return Plan((8, 16), 16, teams=1, residents=3, stages=4, turns=turns, copy_registers=40)
    if load <= 22:
        return Plan((16, 32), 32, teams=1, residents=3, stages=3, turns=turns, copy_registers=40)
    if load <= 48:
        return Plan((32, 48, 64), 64, teams=1, residents=2, stages=4, turns=1, copy_registers=56)
    if load <= 72:
        return Plan((64, 80), 64, teams=1, residents=2, stages=3, turns=2, copy_registers=56)
    return Plan((128, 160), 128, teams=2, residents=1, stages=3, turns=1, copy_registers=40)


@functools.cache
def multiprocessors_of(device: int) -> int:
    return triton.runtime.driver.active.utils.get_device_properties(device)["multiprocessor_count"]


def on_hopper() -> bool:
    target = triton.runtime.driver.active.get_current_target()
    return target.backend == "cuda" and target.arch == 90


def custom_kernel(data: input_t) -> output_t:
    hidden_states, gate_up, down, gate_up_scales, down_scales, *shuffled, routing, ids, config = data
    (tokens, hidden), width = hidden_states.shape, config["d_expert_pad"]
    experts, routed, per_token = len(down), config["n_routed_experts"], config["n_experts_per_token"]
    top_k, pairs, gluon_path = ids.shape[1], ids.numel(), on_hopper()

    def empty(*size: int, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(size, dtype=dtype, device=ids.device)

    def activations(rows: int, columns: int) -> tuple[torch.Tensor, torch.Tensor | None]:
        if gluon_path:
            return empty(rows, columns, dtype=torch.bfloat16), None
        return empty(rows, columns // 2, dtype=torch.uint8), empty(rows, columns // 32, dtype=torch.uint8)

    plan = plan_for(tokens, routed, per_token, width)
    cap = plan.shared_cap if gluon_path else 32 if pairs <= 32 * experts else 64
    tiles = min(experts, pairs) + pairs // cap  # enough for any routing
    starts, order, done = (empty(size, dtype=torch.int32) for size in (experts + 1, pairs, tiles + 1))
    x, middle, out = activations(tokens, hidden), activations(pairs, width), torch.empty_like(hidden_states)

    blocks, each = tokens * hidden // 32, 128 if tokens <= 256 else 256
    prepare[(experts + 1 + triton.cdiv(blocks, each),)](
        hidden_states, ids, *x, out, starts, order, done, pairs, blocks, tiles,
        EXPERTS=experts, BATCH=min(triton.cdiv(pairs, 256), 18), BLOCKS=each, HOPPER=gluon_path, num_warps=8,
    )  # fmt: skip
    if not gluon_path:
        for source, weights, scales, target, n, k, gated in (
            (x, gate_up, gate_up_scales, middle, 2 * width, hidden, True),
            (middle, down, down_scales, (out, None), hidden, width, False),
        ):
            scaled_product[(tiles * (n // ROWS.value),)](
                *source, weights.view(torch.uint8), scales.view(torch.uint8), *target, starts, order, routing,
                N=n, K=k, EXPERTS=experts, TOP_K=top_k, GATED=gated, TOKENS=cap,
            )  # fmt: skip
        return out

    words = tuple(tensor.view(torch.uint8).view(torch.int32) for tensor in shuffled)
    turns = max(count for count in range(1, plan.turns + 1) if hidden // (plan.teams * ROWS.value) % count == 0)
    registers = 64 // ((plan.teams + 1) * plan.residents) * 8  # a thread's equal share, which the warps then trade
    team_registers = (registers * (plan.teams + 1) - plan.copy_registers) // plan.teams // 8 * 8
    hopper_experts[(multiprocessors_of(ids.device.index) * plan.residents,)](
        x[0], middle[0], out, words, starts, order, routing, done,
        HIDDEN=hidden, WIDTH=width, EXPERTS=experts, ROUTED=routed, TOP_K=top_k, SIZES=plan.sizes,
        SHARED_CAP=plan.shared_cap, TEAMS=plan.teams, STAGES=plan.stages, TURNS=turns,
        COPY_REGISTERS=plan.copy_registers, TEAM_REGISTERS=team_registers, maxnreg=registers, launch_pdl=True,
    )  # fmt: skip
    return out
