#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""The fast GEMM. At these sizes a call is mostly latency, so each shape gets the shortest chain of dependent steps.

On Hopper, Gluon kernels decode B in registers and put it on the wide side of the matrix instruction. Few rows of A take
one launch, in which every program quantizes A for itself. More rows are quantized once, by a launch that overlaps the
product's. Elsewhere codes and scales go to `tl.dot_scaled`, which on the MI355X is the FP4 matrix unit.
"""

import functools
import itertools
import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from task import input_t, output_t
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import ampere, hopper
from triton.experimental.gluon.language.nvidia.hopper import async_copy, mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

MULTIPROCESSORS = 132  # of an H100 or H200
ABSENT = tl.constexpr(-1)  # as a float, a NaN that no arithmetic produces
LIFT = tl.constexpr(40)  # on Hopper, B is decoded 2^40 too small, so that scales up to 2^41 fit in a bf16 factor


@triton.jit
def round_blocks(x):
    """The rows of `x`, which are blocks, as signed E2M1 values with ties to even, and their E8M0 scales."""
    largest = tl.max(tl.abs(x), axis=1, keep_dims=True).to(tl.int32, bitcast=True)
    scale = tl.maximum(((largest + 0x200000) >> 23) - 2, 0)
    v = tl.clamp(x * ((254 - scale) << 23).to(tl.float32, bitcast=True), -6.0, 6.0)
    # Adding this leaves one mantissa bit, or halves below 1.
    big = tl.maximum((v.to(tl.int32, bitcast=True) & 0x7F800000).to(tl.float32, bitcast=True), 1.0) * (3 << 21)
    return (v + big) - big, scale


@triton.jit
def pack(values):
    size = tl.abs(values)
    code = tl.where(size < 1, (2 * size).to(tl.int32), (size.to(tl.int32, bitcast=True) >> 22) - 252)
    low, high = tl.split(tl.reshape(code + tl.where(values < 0, 8, 0), (values.shape[0], 16, 2)))
    return (low | (high << 4)).to(tl.uint8)


@triton.jit
def scaled_product(
    a_ptr, b_ptr, b_scales_ptr, out_ptr, m, n,
    K: tl.constexpr, TOKENS: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """For hardware that multiplies MXFP4 itself. Each program quantizes the rows of A that it needs."""
    token = tl.program_id(0) % tl.cdiv(m, TOKENS) * TOKENS + tl.arange(0, TOKENS)[:, None]
    row = tl.program_id(0) // tl.cdiv(m, TOKENS) * ROWS + tl.arange(0, ROWS)
    # Rows past the edge repeat the last one and are not stored, which keeps the scales' uninitialised pad out.
    i, j = tl.minimum(token, m - 1), tl.minimum(row, n - 1)[:, None]
    b_scales_ptr += j // 32 * ((K + 255) // 256 * 256) + j % 16 * 4 + j % 32 // 16
    total = tl.zeros((TOKENS, ROWS), tl.float32)
    for step in range(K // STEP):
        a = tl.load(a_ptr + i * K + step * STEP + tl.arange(0, STEP)).to(tl.float32)
        values, a_scales = round_blocks(tl.reshape(a, (TOKENS * STEP // 32, 32)))
        codes = tl.reshape(pack(values), (TOKENS, STEP // 2))
        a_scales = tl.reshape(a_scales.to(tl.uint8), (TOKENS, STEP // 32))
        block = step * (STEP // 32) + tl.arange(0, STEP // 32)
        b = tl.load(b_ptr + j * (K // 2) + step * (STEP // 2) + tl.arange(0, STEP // 2))
        b_scales = tl.load(b_scales_ptr + (block // 8 * 256 + block % 4 * 64 + block % 8 // 4 * 2))
        total = tl.dot_scaled(codes, a_scales, "e2m1", tl.trans(b), b_scales, "e2m1", total)
    tl.store(out_ptr + token * n + row, total.to(tl.bfloat16), mask=(token < m) & (row < n))


@gluon.constexpr_function
def doublings(start, stop, axis):
    """Bases of a linear layout that count along one of two axes."""
    sizes = [start << bit for bit in range((stop // start).bit_length() - 1)]
    return [[0, size] if axis else [size, 0] for size in sizes]


@gluon.constexpr_function
def blocks_by_thread(rows, words, warps):
    """[warps * rows, 4 * words]: four neighbouring threads have a block each, in every eighth of their warp's rows."""
    registers = doublings(1, words, 1) + doublings(8, rows, 0)
    lanes = doublings(words, 4 * words, 1) + doublings(1, 8, 0)
    return gl.DistributedLinearLayout(registers, lanes, doublings(rows, warps * rows, 0), [], [warps * rows, 4 * words])


@gluon.constexpr_function
def along_rows(rows, tokens, warps):
    """How many of a tile's rows go to each thread, and to how many threads, when the tile is stored."""
    each = max(1, min(4, rows * tokens // (32 * warps)))
    return each, min(32, rows // each)


@gluon.constexpr_function
def parts_layout(rows, tokens, warps):
    each, lanes = along_rows(rows, tokens, warps)
    return gl.BlockedLayout([warps, each, 1], [1, lanes, 32 // lanes], [1, 1, warps], [1, 2, 0])


@gluon.constexpr_function
def output_layout(rows, tokens, warps):
    each, lanes = along_rows(rows, tokens, warps)
    return gl.BlockedLayout([1, each], [32 // lanes, lanes], [warps, 1], [1, 0])


@gluon.jit
def indices(LAYOUT: gl.constexpr, HEIGHT: gl.constexpr, WIDTH: gl.constexpr):
    rows, columns = gl.arange(0, HEIGHT, gl.SliceLayout(1, LAYOUT)), gl.arange(0, WIDTH, gl.SliceLayout(0, LAYOUT))
    return rows[:, None], columns[None, :]


@gluon.jit
def threads():
    return gl.arange(0, 32 * gl.num_warps(), gl.BlockedLayout([1], [32], [gl.num_warps()], [0]))


@gluon.jit
def corner(N: gl.constexpr, TOKENS: gl.constexpr, ROWS: gl.constexpr):
    """This program's first row of A and of B."""
    ACROSS: gl.constexpr = (N + ROWS - 1) // ROWS
    return gl.program_id(0) // ACROSS * TOKENS, gl.program_id(0) % ACROSS * ROWS


@gluon.jit
def code_offsets(row, word, N: gl.constexpr, K: gl.constexpr):
    """Where words lie in the shuffled B. Rows past the edge repeat the last sixteen."""
    return gl.minimum(row // 16, N // 16 - 1) * (2 * K) + row % 16 * 4 + (word // 4 * 64 + word % 4)


@gluon.jit
def scale_offsets(row, block, N: gl.constexpr, K: gl.constexpr):
    """Where the word lies that holds this scale, and those of the block 4 further and the row 16 further."""
    return (
        gl.minimum(row // 32, (N - 1) // 32) * ((K + 255) // 256 * 64) + row % 16 + (block // 8 * 64 + block % 4 * 16)
    )


@gluon.jit
def factors(scale_words, row, half):
    """Pairs of bf16 that undo the 2^-126 of `decode_pair`. The limit keeps the uninitialised pad finite."""
    scale = (scale_words >> (half * 16 + row // 16 % 2 * 8)) & 255
    return (gl.minimum(scale, 128 + LIFT) + (126 - LIFT)) * 0x00800080


@gluon.jit
def quarters(x):
    """Columns 0, 1, 2 and 3 of every four."""
    even, odd = x.reshape(x.shape[0], x.shape[1] // 4, 2, 2).split()
    first, third = even.split()
    second, fourth = odd.split()
    return first, second, third, fourth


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
    factor = gl.convert_layout(factor, word.type.layout, assert_trivial=True)
    even = gl.join(decode_pair(word, factor, 0), decode_pair(word, factor, 2))
    odd = gl.join(decode_pair(word, factor, 1), decode_pair(word, factor, 3))
    return gl.join(even, odd).reshape(word.shape[0], 4, 2, 4).permute(0, 3, 1, 2).reshape(word.shape[0], 32)


@gluon.jit
def larger_pair(x, y):
    return gl.inline_asm_elementwise("max.xorsign.abs.bf16x2 $0, $1, $2;", "=r,r,r", [x, y], gl.int32, True, 1)


@gluon.jit
def quantize_pairs(pairs):
    """[rows, 64] pairs of bf16 as their MXFP4 values, two at a time, in the order of columns that `decode` produces."""
    pairs = pairs.reshape(pairs.shape[0], 4, 16)
    both = gl.reduce(pairs, 2, larger_pair)
    largest = gl.maximum(both & 0x7FFF, (both >> 16) & 0x7FFF)
    scale = (gl.maximum(((largest + 0x20) >> 7) - 2, 1) * 0x00800080)[:, :, None]
    six_times_scale = scale + 0x01400140
    # Adding 96 times the power of two below a value, or times the scale, rounds it to E2M1 with ties to even.
    low, high = gl.inline_asm_elementwise(
        """{ .reg .b32 e, r, c; and.b32 e, $2, 0x7F807F80; max.bf16x2 e, e, $3;
        mov.b32 c, 0x42C042C0; fma.rn.bf16x2 r, e, c, $2; mov.b32 c, 0xC2C0C2C0; fma.rn.bf16x2 r, e, c, r;
        min.xorsign.abs.bf16x2 r, r, $4; mov.b32 {$0, $1}, r; }""",
        "=h,=h,r,r,r", [pairs, scale, six_times_scale], (gl.bfloat16, gl.bfloat16), is_pure=True, pack=1,
    )  # fmt: skip
    return gl.join(low, high).reshape(pairs.shape[0], 4, 4, 2, 4).permute(0, 2, 4, 1, 3).reshape(pairs.shape[0], 128)


@gluon.jit
def prefetch(pointer, size, wanted):
    """Start `size` bytes on their way to the L2 cache."""
    gl.inline_asm_elementwise(
        "{ .reg .pred p; setp.ne.s32 p, $3, 0; @p cp.async.bulk.prefetch.L2.global [$1], $2; }",
        "=r,l,r,r", [pointer.to(gl.int64), size, wanted.to(gl.int32)], gl.int32, is_pure=False, pack=1,
    )  # fmt: skip


@gluon.jit
def prefetch_b(b_ptr, b_scales_ptr, first_row, begin, end, N: gl.constexpr, K: gl.constexpr, ROWS: gl.constexpr):
    """Columns `begin` to `end` of some rows, of which each sixteen lie together."""
    panel = threads() // 32 + threads() % 32 * gl.num_warps()
    row, wanted = first_row + 16 * panel, (panel < ROWS // 16) & (begin < end)
    scale_bytes = ((end + 255) // 256 - begin // 256) * 256
    prefetch(b_scales_ptr + scale_offsets(row, begin // 256 * 8, N, K), scale_bytes, wanted)
    prefetch(b_ptr + code_offsets(row, begin // 8, N, K), (end - begin) * 8, wanted)


@gluon.jit
def store_tile(total, out_ptr, parts_ptr, m, N: gl.constexpr, SPLITS: gl.constexpr):
    """Store [rows, tokens] sums. If k is split, the last program waits for the others' parts and marks them ABSENT."""
    ROWS: gl.constexpr = total.shape[0]
    TOKENS: gl.constexpr = total.shape[1]
    LAYOUT: gl.constexpr = output_layout(ROWS, TOKENS, gl.num_warps())
    total = gl.convert_layout(total.permute(1, 0) * 2.0**LIFT, LAYOUT)
    token, row = indices(LAYOUT, TOKENS, ROWS)
    if SPLITS > 1:
        parts_ptr += token * ROWS + row
        if gl.program_id(1) < SPLITS - 1:
            gl.store(parts_ptr + gl.program_id(1) * ROWS * TOKENS, total.to(gl.int32, bitcast=True))
        else:
            others, missing = gl.zeros_like(total), 1
            while missing > 0:
                others, absent = gl.zeros_like(total), gl.zeros_like(total).to(gl.int1)
                for split in gl.static_range(SPLITS - 1):
                    part = gl.load(parts_ptr + split * ROWS * TOKENS, volatile=True)
                    others, absent = others + part.to(gl.float32, bitcast=True), absent | (part == ABSENT)
                missing = gl.max(gl.max(absent.to(gl.int32), 1), 0)
            total += others
            for split in gl.static_range(SPLITS - 1):
                gl.store(parts_ptr + split * ROWS * TOKENS, ABSENT)
    if SPLITS == 1 or gl.program_id(1) == SPLITS - 1:
        first_token, first_row = corner(N, TOKENS, ROWS)
        token, row = first_token + token, first_row + row
        gl.store(out_ptr + token * N + row, total.to(gl.bfloat16), mask=(token < m) & (row < N))


@gluon.jit
def load_step(sources, k, end):
    a_ptr, a_column, b_ptr, b_column, scales_ptr, scale_column = sources
    b = gl.load(b_ptr + k * 2, mask=k + b_column < end)
    scales = gl.load(scales_ptr + ((k + scale_column) >> 8) * 64, mask=k + scale_column < end)
    return gl.load(a_ptr + k // 2, mask=k + a_column < end, other=0), b, scales


@gluon.jit
def direct_product(
    a_ptr, b_ptr, b_scales_ptr, out_ptr, parts_ptr, m,
    N: gl.constexpr, K: gl.constexpr, TOKENS: gl.constexpr, ROWS: gl.constexpr, SPLITS: gl.constexpr,
):  # fmt: skip
    """Each warp takes its own 128 columns at a time, from memory straight to the registers that multiply them."""
    WARPS: gl.constexpr = gl.num_warps()
    STRIDE: gl.constexpr = 128 * WARPS
    SHARE: gl.constexpr = (K + 128 * SPLITS - 1) // (128 * SPLITS) * 128
    MMA: gl.constexpr = gl.NVMMADistributedLayout([2, 0], [WARPS, 1, 1], [1, 16, 8])
    first_token, first_row = corner(N, TOKENS, ROWS)
    a_line, pair = indices(blocks_by_thread(TOKENS, 16, WARPS), WARPS * TOKENS, 64)
    b_line, word = indices(blocks_by_thread(ROWS, 4, WARPS), WARPS * ROWS, 16)
    line, block = indices(blocks_by_thread(ROWS, 1, WARPS), WARPS * ROWS, 4)
    row = first_row + line % ROWS
    sources = (
        a_ptr + (gl.minimum(first_token + a_line % TOKENS, m - 1) * (K // 2) + a_line // TOKENS * 64 + pair),
        a_line // TOKENS * 128 + pair // 16 * 32,
        b_ptr + code_offsets(first_row + b_line % ROWS, b_line // ROWS * 16 + word, N, K),
        b_line // ROWS * 128 + word // 4 * 32,
        b_scales_ptr + scale_offsets(row, block, N, K),
        line // ROWS * 128,
    )
    begin = gl.program_id(1) * SHARE if SPLITS > 1 else 0
    end = gl.minimum(begin + SHARE, K)
    a, b, scales = load_step(sources, begin, end)
    if SHARE > STRIDE:
        prefetch_b(b_ptr, b_scales_ptr, first_row, begin + STRIDE, gl.minimum(end, begin + 8 * STRIDE), N, K, ROWS)
    if SPLITS > 1:
        parts_ptr += gl.program_id(0) * (SPLITS - 1) * ROWS * TOKENS
        collects = (threads() == 0) & (gl.program_id(1) == SPLITS - 1)
        prefetch(parts_ptr + threads(), 4 * (SPLITS - 1) * ROWS * TOKENS, collects)

    total = gl.zeros([WARPS, ROWS, TOKENS], gl.float32, MMA)
    for turn in range((SHARE + STRIDE - 1) // STRIDE):
        k = begin + turn * STRIDE
        tokens = quantize_pairs(a).reshape(WARPS * TOKENS, 4, 32).permute(0, 2, 1).reshape(WARPS * TOKENS, 128)
        factor = factors(scales, row, (k // 128 + line // ROWS) % 2)
        for each in gl.static_range(4):
            left = decode(quarters(b)[each], factor).reshape(WARPS, ROWS, 32)
            right = quarters(tokens)[each].reshape(WARPS, TOKENS, 32).permute(0, 2, 1)
            left = gl.convert_layout(left, gl.DotOperandLayout(0, MMA, 2), assert_trivial=True)
            right = gl.convert_layout(right, gl.DotOperandLayout(1, MMA, 2), assert_trivial=True)
            total = ampere.mma_v2(left, right, total)
        if SHARE > STRIDE:
            a, b, scales = load_step(sources, k + STRIDE, end)
    BY_ROW: gl.constexpr = gl.SwizzledSharedLayout(8, 2, min(4, ROWS // 8), [1, 2, 0])
    by_warp = gl.allocate_shared_memory(gl.float32, [WARPS, ROWS, TOKENS], BY_ROW, total)
    store_tile(gl.sum(by_warp.load(parts_layout(ROWS, TOKENS, WARPS)), 0), out_ptr, parts_ptr, m, N, SPLITS)


@gluon.jit
def quantize_once(a_ptr, x_ptr, m, K: gl.constexpr):
    """Write A's MXFP4 values as bf16, padded to whole lines of 128 columns. Each warp takes eight lines."""
    gdc_launch_dependents()
    WARPS: gl.constexpr = gl.num_warps()
    LINES: gl.constexpr = (K + 127) // 128
    line, pair = indices(blocks_by_thread(8, 16, WARPS), 8 * WARPS, 64)
    line += gl.program_id(0) * 8 * WARPS
    column = line % LINES * 64 + pair
    pairs = gl.load(a_ptr + line // LINES * (K // 2) + column, mask=(line < m * LINES) & (column < K // 2), other=0)
    LAYOUT: gl.constexpr = gl.BlockedLayout([1, 8], [2, 16], [WARPS, 1], [1, 0])
    line, column = indices(LAYOUT, 8 * WARPS, 128)
    line += gl.program_id(0) * 8 * WARPS
    values = gl.convert_layout(quantize_pairs(pairs), LAYOUT)
    gl.store(x_ptr + line.to(gl.int64) * 128 + column, values, mask=line < m * LINES)


@gluon.constexpr_function
def codes_in_shared(rows, words):
    """[rows, words], in the shuffled order of memory, swizzled so that neither copies nor reads collide."""
    bases = [[0, 1], [0, 2], *doublings(1, 16, 0), [2, 4], [4, 8], *doublings(16, words, 1), *doublings(16, rows, 0)]
    return gl.SharedLinearLayout(bases)


@gluon.jit
def copy_b(b, step, end, K: gl.constexpr, STEP: gl.constexpr):
    codes, codes_ptr, column, scales, scales_ptr = b
    stage, inside = step % codes.shape[0], (step < end) & ((K % STEP == 0) | (step * STEP + column < K))
    async_copy.async_copy_global_to_shared(codes.index(stage), codes_ptr + step * STEP * 2, inside, ".cg")
    async_copy.async_copy_global_to_shared(scales.index(stage), scales_ptr + step * STEP // 256 * 64, step < end, ".cg")
    async_copy.commit_group()


@gluon.jit
def copy_x(x, tokens, full, first_token, step, stage, wanted):
    mbarrier.expect(full.index(stage), 2 * tokens.shape[1] * tokens.shape[2], wanted)
    corner = [first_token, step * tokens.shape[2]]
    tma.async_copy_global_to_shared(x, corner, full.index(stage), tokens.index(stage), wanted)


@gluon.jit
def team_sum(x, b_ptr, b_scales_ptr, sums, begin, end, N: gl.constexpr, K: gl.constexpr):
    """Steps `begin` to `end` of k, returned or else stored in `sums`. B sets out before A has been quantized."""
    TOKENS: gl.constexpr = x.block_shape[0]
    STEP: gl.constexpr = x.block_shape[1]
    WARPS: gl.constexpr = gl.num_warps()
    ROWS: gl.constexpr = 16 * WARPS
    DEPTH: gl.constexpr = 2
    AHEAD: gl.constexpr = 256 // STEP  # more of B in flight only holds up A
    MMA: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [WARPS, 1], [16, TOKENS, 16])
    first_token, first_row = corner(N, TOKENS, ROWS)
    row, word = indices(gl.BlockedLayout([1, 4], [16, 2], [WARPS, 1], [0, 1]), ROWS, STEP // 8)
    b_ptr += code_offsets(first_row + row, word, N, K)
    row, block = indices(gl.BlockedLayout([4, 1], [8, 4], [WARPS, 1], [0, 1]), ROWS, 4)
    b_scales_ptr += scale_offsets(first_row + row, block, N, K)
    codes = gl.allocate_shared_memory(gl.int32, [AHEAD, ROWS, STEP // 8], codes_in_shared(ROWS, STEP // 8))
    scales = gl.allocate_shared_memory(gl.int32, [AHEAD, ROWS, 4], gl.SwizzledSharedLayout(8, 1, 4, [0, 1]))
    tokens = gl.allocate_shared_memory(gl.bfloat16, [DEPTH, TOKENS, STEP], x.layout)
    full = gl.allocate_shared_memory(gl.int64, [DEPTH, 1], mbarrier.MBarrierLayout())
    b = (codes, b_ptr, word // 4 * 32, scales, b_scales_ptr)
    for early in gl.static_range(DEPTH):
        mbarrier.init(full.index(early), 1)
    for step in range(begin, begin + AHEAD):
        copy_b(b, step, end, K, STEP)
    gdc_wait()
    for early in gl.static_range(DEPTH):
        copy_x(x, tokens, full, first_token, begin + early, early, begin + early < end)

    total = gl.zeros([ROWS, TOKENS], gl.float32, MMA)
    row, block = indices(blocks_by_thread(16, 1, WARPS), ROWS, 4)
    for step in range(begin, end):
        async_copy.wait_group(AHEAD - 1)
        scale_words, words = scales.index(step % AHEAD).load(row.type.layout), ()
        for half in gl.static_range(STEP // 128):
            words += quarters(
                codes.index(step % AHEAD).slice(16 * half, 16, dim=1).load(blocks_by_thread(16, 4, WARPS))
            )
        copy_b(b, step + AHEAD, end, K, STEP)
        stage, running = (step - begin) % DEPTH, total
        mbarrier.wait(full.index(stage), (step - begin) // DEPTH % 2)
        for each in gl.static_range(len(words)):
            if each == 4 or each == 6:
                hopper.warpgroup_mma_wait(2, deps=[scale_words])  # frees registers for the next two words
            left = decode(words[each], factors(scale_words, row, (step * (STEP // 128) + each // 4) % 2))
            left = gl.convert_layout(left, gl.DotOperandLayout(0, MMA, 2), assert_trivial=True)
            right = tokens.index(stage).slice(32 * each, 32, dim=1).permute((1, 0))
            running = hopper.warpgroup_mma(left, right, running, is_async=True)
        total = hopper.warpgroup_mma_wait(0, deps=[running])
        gl.thread_barrier()
        copy_x(x, tokens, full, first_token, step + DEPTH, stage, step + DEPTH < end)
    async_copy.wait_group(0)  # the buffers are about to be reused
    for early in gl.static_range(DEPTH):
        mbarrier.invalidate(full.index(early))
    if sums is not None:
        sums.store(total)
    return (total,)


@gluon.jit
def staged_product(x, b_ptr, b_scales_ptr, out_ptr, m, N: gl.constexpr, K: gl.constexpr):
    """Sixteen rows of B for each warp.

    One team should decode while another multiplies. Programs of eight warps share a multiprocessor for that, and one
    of four gets a second team, for half of k.
    """
    WARPS: gl.constexpr = gl.num_warps()
    TOKENS: gl.constexpr = x.block_shape[0]
    steps = gl.to_tensor((K + x.block_shape[1] - 1) // x.block_shape[1])
    if WARPS == 8:
        (total,) = team_sum(x, b_ptr, b_scales_ptr, None, 0, steps, N, K)
    else:
        sums = gl.allocate_shared_memory(gl.float32, [16 * WARPS, TOKENS], gl.SwizzledSharedLayout(8, 1, 4, [1, 0]))
        (total,) = gl.warp_specialize([
            (team_sum, (x, b_ptr, b_scales_ptr, None, steps // 2, steps, N, K)),
            (team_sum, (x, b_ptr, b_scales_ptr, sums, 0 * steps, steps // 2, N, K)),
        ], [WARPS], [168])  # fmt: skip
        total += sums.load(total.type.layout)
    store_tile(total, out_ptr, None, m, N, 1)


class Plan(NamedTuple):
    """A tile of `tokens` rows of A and `rows` of B for each program, over one of `splits` parts of k."""

    tokens: int
    rows: int
    splits: int = 1
    staged: bool = False

    def tiles(self, m: int, n: int) -> int:
        return triton.cdiv(m, self.tokens) * triton.cdiv(n, self.rows)

    def cost(self, m: int, n: int, k: int) -> float:
        """Microseconds beyond what every plan takes, fitted on an H200."""
        waves = self.tiles(m, n) * self.splits / MULTIPROCESSORS
        if self.staged:
            computing = math.ceil(waves) * self.rows / 64 * (0.33 + self.tokens / 256)
            reading = self.tiles(m, n) * (512 * self.tokens + 136 * self.rows) / 6e6  # from the L2 cache
            return 2 + k / 256 * max(computing, reading)
        instructions = triton.cdiv(k, 512 * self.splits) * (14 * self.tokens + 8.5 * self.rows + 100)
        least = 1.5 if k <= 512 else 1  # four warps cannot keep a multiprocessor busy
        return max(least, waves) * instructions / 1200 + 1.4 * (self.splits > 1)


@functools.cache
def plan_for(m: int, n: int, k: int) -> Plan:
    plans = [Plan(tokens, rows, staged=True) for tokens, rows in ((32, 64), (64, 64), (128, 64), (128, 128))]
    plans += [Plan(*sizes) for sizes in itertools.product((8, 16), (16, 32, 64), (1, 2, 3, 4))]
    # Programs that wait for parts must leave room for those that make them.
    plans = [plan for plan in plans if plan.splits == 1 or plan.tiles(m, n) * plan.splits <= MULTIPROCESSORS]
    return min(plans, key=lambda plan: plan.cost(m, n, k))


@functools.cache
def parts_on(device: torch.device) -> torch.Tensor:
    """Where split products leave their parts. Every launch finds it all ABSENT, and leaves it so."""
    return torch.full((MULTIPROCESSORS * 1024,), ABSENT.value, dtype=torch.int32, device=device)


def on_hopper() -> bool:
    target = triton.runtime.driver.active.get_current_target()
    return target.backend == "cuda" and target.arch == 90


def custom_kernel(data: input_t) -> output_t:
    a, _, b_q, b_shuffle, b_scale_sh = data
    (m, k), n = a.shape, len(b_q)
    out = torch.empty(m, n, dtype=torch.bfloat16, device=a.device)
    if not on_hopper():
        plan = Plan(32, 32 if m <= 32 else 128)
        scaled_product[(plan.tiles(m, n),)](
            a, b_q.view(torch.uint8), b_scale_sh.view(torch.uint8), out, m, n,
            K=k, TOKENS=plan.tokens, ROWS=plan.rows, STEP=min(k & -k, 256),
        )  # fmt: skip
        return out

    plan = plan_for(m, n, k)
    pairs, b, b_scales = (tensor.view(torch.uint8).view(torch.int32) for tensor in (a, b_shuffle, b_scale_sh))
    if plan.staged:
        x = torch.empty(m, triton.cdiv(k, 128) * 128, dtype=torch.bfloat16, device=a.device)
        warps = 1 if x.numel() <= 1024 * MULTIPROCESSORS else 8
        quantize_once[(triton.cdiv(x.numel(), 1024 * warps),)](pairs, x, m, K=k, num_warps=warps)
        step = 256 if plan.tokens < 128 else 128
        tiles = TensorDescriptor.from_tensor(x, [plan.tokens, step], gl.NVMMASharedLayout(128, 16))
        staged_product[(plan.tiles(m, n),)](
            tiles, b, b_scales, out, m, N=n, K=k,
            num_warps=plan.rows // 16, maxnreg=168 if plan.rows == 64 else 128, launch_pdl=True,
        )  # fmt: skip
    else:
        # Without a stated limit, ptxas saves registers by delaying some loads until others have arrived.
        direct_product[(plan.tiles(m, n), plan.splits)](
            pairs, b, b_scales, out, parts_on(a.device), m, N=n, K=k, TOKENS=plan.tokens, ROWS=plan.rows,
            SPLITS=plan.splits, num_warps=4 if k <= 512 * plan.splits else 8, maxnreg=255,
        )  # fmt: skip
    return out
