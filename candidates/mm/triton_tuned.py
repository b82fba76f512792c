#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""The fast GEMM. At these sizes a call is mostly latency, so each shape gets the shortest chain of dependent steps.

On Hopper, Gluon kernels decode B in registers and put it on the wide side of the matrix instruction. Few rows of A take
one launch, in which every program quantizes A for itself. More rows are quantized once, by a launch that overlaps the
product's. Elsewhere codes and scales go to `tl.dot_scaled`, which on the MI355X is the FP4 matrix unit.
"""

import functools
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
def doublings(start, stop, axis, rank):
    """Bases of a linear layout that count along one axis."""
    sizes = [start << bit for bit in range((stop // start).bit_length() - 1)]
    return [[size if each == axis else 0 for each in range(rank)] for size in sizes]


@gluon.constexpr_function
def blocks_by_thread(rows, words, warps, span):
    """[warps * rows, 4 * words]: each of four neighbouring threads has one block, in every eighth of its warp's rows.

    A warp's rows come in runs of `span`.
    """
    registers = doublings(1, words, 1, 2) + doublings(8, span, 0, 2) + doublings(warps * span, warps * rows, 0, 2)
    lanes = doublings(words, 4 * words, 1, 2) + doublings(1, 8, 0, 2)
    return gl.DistributedLinearLayout(registers, lanes, doublings(span, warps * span, 0, 2), [], [warps * rows, 4 * words])


@gluon.constexpr_function
def lines_by_warp(rows, warps):
    """[warps * rows, 64]: each warp has its own rows, and reads two whole ones at a time."""
    registers, lanes = doublings(1, 4, 1, 2) + doublings(2, rows, 0, 2), [*doublings(4, 64, 1, 2), [1, 0]]
    return gl.DistributedLinearLayout(registers, lanes, doublings(rows, warps * rows, 0, 2), [], [warps * rows, 64])


@gluon.jit
def indices(LAYOUT: gl.constexpr, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    return gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))[:, None], gl.arange(0, COLUMNS, gl.SliceLayout(0, LAYOUT))[None, :]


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
    return gl.minimum(row // 32, (N - 1) // 32) * ((K + 255) // 256 * 64) + row % 16 + (block // 8 * 64 + block % 4 * 16)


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
        "{ .reg .b32 r; mul.lo.u32 r, $2, $4; and.b32 r, r, 0x81C081C0; mul.rn.bf16x2 r, r, $3; mov.b32 {$0, $1}, r; }",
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
    # Adding 96 times the power of two below a value, or times the scale, rounds it to E2M1 with ties to even.
    low, high = gl.inline_asm_elementwise(
        """{ .reg .b32 e, r; and.b32 e, $2, 0x7F807F80; max.bf16x2 e, e, $3; fma.rn.bf16x2 r, e, $5, $2;
        fma.rn.bf16x2 r, e, $6, r; min.xorsign.abs.bf16x2 r, r, $4; mov.b32 {$0, $1}, r; }""",
        "=h,=h,r,r,r,r,r", [pairs, scale, scale + 0x01400140, gl.full_like(pairs, 0x42C042C0), gl.full_like(pairs, -0x3D3F3D40)],
        (gl.bfloat16, gl.bfloat16), is_pure=True, pack=1,
    )  # fmt: skip
    return gl.join(low, high).reshape(pairs.shape[0], 4, 4, 2, 4).permute(0, 2, 4, 1, 3).reshape(pairs.shape[0], 128)


@gluon.jit
def store_tile(total, out_ptr, partials_ptr, arrivals_ptr, first_token, first_row, m, N: gl.constexpr, SPLITS: gl.constexpr):
    """Store [rows, tokens] sums. If k is split, the last program to arrive adds the parts, always in the same order."""
    ROWS: gl.constexpr = total.shape[0]
    TOKENS: gl.constexpr = total.shape[1]
    EACH: gl.constexpr = max(1, min(4, ROWS * TOKENS // (32 * gl.num_warps())))
    LANES: gl.constexpr = min(32, ROWS // EACH)
    LAYOUT: gl.constexpr = gl.BlockedLayout([1, EACH], [32 // LANES, LANES], [gl.num_warps(), 1], [1, 0])
    total = gl.convert_layout(total.permute(1, 0) * 2.0**LIFT, LAYOUT)
    token, row = indices(LAYOUT, TOKENS, ROWS)
    target = out_ptr + (first_token + token) * N + (first_row + row)
    inside = (first_token + token < m) & (first_row + row < N)
    if SPLITS == 1:
        gl.store(target, total.to(gl.bfloat16), mask=inside)
    else:
        parts_ptr = partials_ptr + gl.program_id(0) * (SPLITS * TOKENS * ROWS) + (token * ROWS + row)
        gl.store(parts_ptr + gl.program_id(1) * (TOKENS * ROWS), total)
        gl.thread_barrier()
        if gl.atomic_add(arrivals_ptr + gl.program_id(0), 1, sem="acq_rel") == SPLITS - 1:
            total = gl.load(parts_ptr, cache_modifier=".cg")
            for split in gl.static_range(1, SPLITS):
                total += gl.load(parts_ptr + split * (TOKENS * ROWS), cache_modifier=".cg")
            gl.store(target, total.to(gl.bfloat16), mask=inside)
            gl.store(arrivals_ptr + gl.program_id(0), 0)


@gluon.jit
def load_step(sources, k, end):
    a_ptr, a_column, b_ptr, b_column, scales_ptr, scale_column = sources
    b = gl.load(b_ptr + k * 2, mask=k + b_column < end)
    scales = gl.load(scales_ptr + ((k + scale_column) >> 8) * 64, mask=k + scale_column < end)
    return gl.load(a_ptr + k // 2, mask=k + a_column < end, other=0), b, scales


@gluon.jit
def direct_product(
    a_ptr, b_ptr, b_scales_ptr, out_ptr, partials_ptr, arrivals_ptr, m,
    N: gl.constexpr, K: gl.constexpr, TOKENS: gl.constexpr, ROWS: gl.constexpr, DEPTH: gl.constexpr, SPLITS: gl.constexpr, TEAMS: gl.constexpr, AHEAD: gl.constexpr, WARM: gl.constexpr,
):  # fmt: skip
    """Each warp takes 128 columns at a time, from memory straight to registers, with DEPTH such loads in flight."""
    WARPS: gl.constexpr = gl.num_warps()
    SHARE: gl.constexpr = (K + 128 * SPLITS - 1) // (128 * SPLITS) * 128
    MMA: gl.constexpr = gl.NVMMADistributedLayout([2, 0], [WARPS, 1, 1], [1, 16, 8])
    first_token, first_row = corner(N, TOKENS, ROWS)
    a_line, pair = indices(lines_by_warp(TOKENS, WARPS) if WARM else blocks_by_thread(TOKENS, 16, WARPS, TOKENS), WARPS * TOKENS, 64)
    b_line, word = indices(blocks_by_thread(ROWS, 4, WARPS, ROWS), WARPS * ROWS, 16)
    line, block = indices(blocks_by_thread(ROWS, 1, WARPS, ROWS), WARPS * ROWS, 4)
    a_ptr += gl.minimum(first_token + a_line % TOKENS, m - 1) * (K // 2) + a_line // TOKENS * 64 + pair
    b_ptr += code_offsets(first_row + b_line % ROWS, b_line // ROWS * 16 + word, N, K)
    row = first_row + line % ROWS
    begin = gl.program_id(1) * SHARE if SPLITS > 1 else 0
    end = gl.minimum(begin + SHARE, K)
    if SPLITS > 1:
        gl.inline_asm_elementwise("prefetch.global.L2 [$1];", "=r,l", [(arrivals_ptr + gl.program_id(0)).to(gl.int64)], gl.int32, False, 1)

    sources = (a_ptr, a_line // TOKENS * 128 + pair // 16 * 32, b_ptr, b_line // ROWS * 128 + word // 4 * 32,
               b_scales_ptr + scale_offsets(row, block, N, K), line // ROWS * 128)
    STRIDE: gl.constexpr = 128 * WARPS
    loaded = ()
    for step in gl.static_range(DEPTH):
        loaded += (load_step(sources, begin + step * STRIDE, end),)
    total = gl.zeros([WARPS, ROWS, TOKENS], gl.float32, MMA)
    for turn in range((SHARE + DEPTH * STRIDE - 1) // (DEPTH * STRIDE)):
        k, following = begin + turn * DEPTH * STRIDE, ()
        for step in gl.static_range(DEPTH):
            a, b, scales = loaded[step]
            half = (k // 128 + line // ROWS) % 2
            right, words, factor = quantize_pairs(gl.convert_layout(a, blocks_by_thread(TOKENS, 16, WARPS, TOKENS))), quarters(b), factors(scales, row, half)
            right = quarters(right.reshape(WARPS * TOKENS, 4, 32).permute(0, 2, 1).reshape(WARPS * TOKENS, 128))
            for each in gl.static_range(4):
                total = ampere.mma_v2(
                    gl.convert_layout(decode(words[each], factor).reshape(WARPS, ROWS, 32), gl.DotOperandLayout(0, MMA, 2), assert_trivial=True),
                    gl.convert_layout(right[each].reshape(WARPS, TOKENS, 32).permute(0, 2, 1), gl.DotOperandLayout(1, MMA, 2), assert_trivial=True),
                    total,
                )
            following += (load_step(sources, k + (DEPTH + step) * STRIDE, end) if SHARE > DEPTH * STRIDE else loaded[step],)
        loaded = following
    EACH: gl.constexpr = max(1, min(4, ROWS * TOKENS // (32 * WARPS)))
    LANES: gl.constexpr = min(32, ROWS // EACH)
    parts = gl.allocate_shared_memory(gl.float32, [WARPS, ROWS, TOKENS], gl.SwizzledSharedLayout(8, 2, min(4, ROWS // 8), [1, 2, 0]), total)
    total = gl.sum(parts.load(gl.BlockedLayout([WARPS, EACH, 1], [1, LANES, 32 // LANES], [1, 1, WARPS], [1, 2, 0])), 0)
    store_tile(total, out_ptr, partials_ptr, arrivals_ptr, first_token, first_row, m, N, SPLITS)


@triton.jit
def quantize_once(a_ptr, x_ptr, blocks, K: tl.constexpr, BLOCKS: tl.constexpr):
    """Write A's MXFP4 values as bf16, in the order of columns that `decode` produces and padded to 256 columns."""
    gdc_launch_dependents()
    PADDED: tl.constexpr = (K + 255) // 256 * 8
    block = tl.program_id(0) * BLOCKS + tl.arange(0, BLOCKS)[:, None]
    source = a_ptr + block // PADDED * K + block % PADDED * 32 + tl.arange(0, 32)
    values, scale = round_blocks(tl.load(source, mask=(block < blocks) & (block % PADDED < K // 32), other=0.0).to(tl.float32))
    x = tl.reshape((values * (scale << 23).to(tl.float32, bitcast=True)).to(tl.bfloat16), (BLOCKS // 4, 4, 4, 2, 4))
    x = tl.reshape(tl.permute(x, (0, 2, 4, 1, 3)), (BLOCKS, 32))
    tl.store(x_ptr + block.to(tl.int64) * 32 + tl.arange(0, 32), x, mask=block < blocks)


@gluon.constexpr_function
def codes_in_shared(rows):
    """[rows, 32] words, in the shuffled order of memory, swizzled so that neither copies nor reads collide."""
    return gl.SharedLinearLayout([[0, 1], [0, 2], *doublings(1, 16, 0, 2), [2, 4], [4, 8], [0, 16], *doublings(16, rows, 0, 2)])


@gluon.jit
def copy_b(b, step, end, K: gl.constexpr):
    codes, codes_ptr, word, scales, scales_ptr = b
    stage = step % codes.shape[0]
    inside = (step < end) & ((K % 256 == 0) | (step * 256 + word // 4 * 32 < K))
    async_copy.async_copy_global_to_shared(codes.index(stage), codes_ptr + step * 512, inside, cache_modifier=".cg")
    async_copy.async_copy_global_to_shared(scales.index(stage), scales_ptr + step * 64, step < end, cache_modifier=".cg")
    async_copy.commit_group()


@gluon.jit
def copy_x(x, tokens, full, first_token, step, stage, wanted):
    mbarrier.expect(full.index(stage), 512 * tokens.shape[1], wanted)
    tma.async_copy_global_to_shared(x, [first_token, step * 256], full.index(stage), tokens.index(stage), wanted)


@gluon.jit
def staged_sum(
    x, b_ptr, b_scales_ptr, first_token, first_row, begin, end,
    N: gl.constexpr, K: gl.constexpr, ROWS: gl.constexpr, DEPTH: gl.constexpr, AHEAD: gl.constexpr, WARM: gl.constexpr,
):  # fmt: skip
    """Steps `begin` to `end`, of 256 columns each. AHEAD steps of B are on their way before A has been quantized."""
    WARPS: gl.constexpr = gl.num_warps()
    TOKENS: gl.constexpr = x.block_shape[0]
    MMA: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [WARPS, 1], [16, TOKENS, 16])
    row, word = indices(gl.BlockedLayout([1, 4], [16, 2], [WARPS, 1], [0, 1]), ROWS, 32)
    b_ptr += code_offsets(first_row + row, word, N, K)
    row, block = indices(gl.BlockedLayout([4, 1], [8, 4], [WARPS, 1], [0, 1]), ROWS, 4)
    b_scales_ptr += scale_offsets(first_row + row, block, N, K)
    codes = gl.allocate_shared_memory(gl.int32, [AHEAD, ROWS, 32], codes_in_shared(ROWS))
    scales = gl.allocate_shared_memory(gl.int32, [AHEAD, ROWS, 4], gl.SwizzledSharedLayout(8, 1, 4, [0, 1]))
    tokens = gl.allocate_shared_memory(gl.bfloat16, [DEPTH, TOKENS, 256], x.layout)
    full = gl.allocate_shared_memory(gl.int64, [DEPTH + 1, 1], mbarrier.MBarrierLayout())
    b = (codes, b_ptr, word, scales, b_scales_ptr)
    for step in range(begin, begin + AHEAD):
        copy_b(b, step, end, K)
    for early in gl.static_range(DEPTH + 1):
        mbarrier.init(full.index(early), 1)
    if WARM:
        mbarrier.expect(full.index(DEPTH), 512 * TOKENS)
        tma.async_copy_global_to_shared(x, [-TOKENS, 0], full.index(DEPTH), tokens.index(0))
        mbarrier.wait(full.index(DEPTH), 0)
    gdc_wait()
    for early in gl.static_range(DEPTH):
        copy_x(x, tokens, full, first_token, begin + early, early, begin + early < end)

    total = gl.zeros([ROWS, TOKENS], gl.float32, MMA)
    row, block = indices(blocks_by_thread(ROWS // WARPS, 1, WARPS, 16), ROWS, 4)
    for step in range(begin, end):
        async_copy.wait_group(AHEAD - 1)
        scale_words, halves = scales.index(step % AHEAD).load(row.type.layout), ()
        for half in gl.static_range(2):
            halves += (codes.index(step % AHEAD).slice(16 * half, 16, dim=1).load(blocks_by_thread(ROWS // WARPS, 4, WARPS, 16)),)
        stage, running = (step - begin) % DEPTH, total
        mbarrier.wait(full.index(stage), (step - begin) // DEPTH % 2)
        for each in gl.static_range(8):
            if each == 4 or each == 6:
                hopper.warpgroup_mma_wait(2, deps=[scale_words])  # frees registers for the next two words
            left = decode(quarters(halves[each // 4])[each % 4], factors(scale_words, row, each // 4))
            left = gl.convert_layout(left, gl.DotOperandLayout(0, MMA, 2), assert_trivial=True)
            right = tokens.index(stage).slice(32 * each, 32, dim=1).permute((1, 0))
            running = hopper.warpgroup_mma(left, right, running, is_async=True)
        if step + AHEAD < end:
            copy_b(b, step + AHEAD, end, K)
        else:
            async_copy.commit_group()
        total = hopper.warpgroup_mma_wait(0, deps=[running])
        gl.thread_barrier()
        copy_x(x, tokens, full, first_token, step + DEPTH, stage, step + DEPTH < end)
    async_copy.wait_group(0)  # the buffers are about to be reused
    for early in gl.static_range(DEPTH + 1):
        mbarrier.invalidate(full.index(early))
    return total


@gluon.jit
def second_team(
    parts, x, b_ptr, b_scales_ptr, first_token, first_row, begin, end,
    N: gl.constexpr, K: gl.constexpr, ROWS: gl.constexpr, DEPTH: gl.constexpr, AHEAD: gl.constexpr, WARM: gl.constexpr,
):  # fmt: skip
    parts.store(staged_sum(x, b_ptr, b_scales_ptr, first_token, first_row, begin, end, N, K, ROWS, DEPTH, AHEAD, WARM))


@gluon.jit
def first_team(
    x, b_ptr, b_scales_ptr, first_token, first_row, begin, end,
    N: gl.constexpr, K: gl.constexpr, ROWS: gl.constexpr, DEPTH: gl.constexpr, AHEAD: gl.constexpr, WARM: gl.constexpr,
):  # fmt: skip
    return (staged_sum(x, b_ptr, b_scales_ptr, first_token, first_row, begin, end, N, K, ROWS, DEPTH, AHEAD, WARM),)


@gluon.jit
def staged_product(
    x, b_ptr, b_scales_ptr, out_ptr, partials_ptr, arrivals_ptr, m,
    N: gl.constexpr, K: gl.constexpr, TOKENS: gl.constexpr, ROWS: gl.constexpr, DEPTH: gl.constexpr, SPLITS: gl.constexpr,
    TEAMS: gl.constexpr, AHEAD: gl.constexpr, WARM: gl.constexpr,
):  # fmt: skip
    """Each team of warps sums its own part of k, so that one decodes while the other multiplies."""
    STEPS: gl.constexpr = (K + 255) // 256
    SHARE: gl.constexpr = (STEPS + SPLITS - 1) // SPLITS
    first_token, first_row = corner(N, TOKENS, ROWS)
    begin = gl.program_id(1) * SHARE
    end = gl.minimum(begin + SHARE, STEPS)
    if TEAMS == 1:
        total = staged_sum(x, b_ptr, b_scales_ptr, first_token, first_row, begin, end, N, K, ROWS, DEPTH, AHEAD, WARM)
    else:
        middle = (begin + end + 1) // 2
        parts = gl.allocate_shared_memory(gl.float32, [ROWS, TOKENS], gl.SwizzledSharedLayout(8, 1, min(4, TOKENS // 8), [1, 0]))
        (total,) = gl.warp_specialize(
            [
                (first_team, (x, b_ptr, b_scales_ptr, first_token, first_row, begin, middle, N, K, ROWS, DEPTH, AHEAD, WARM)),
                (second_team, (parts, x, b_ptr, b_scales_ptr, first_token, first_row, middle, end, N, K, ROWS, DEPTH, AHEAD, WARM)),
            ],
            [gl.num_warps()], [128],
        )  # fmt: skip
        total += parts.load(total.type.layout)
    store_tile(total, out_ptr, partials_ptr, arrivals_ptr, first_token, first_row, m, N, SPLITS)


class Plan(NamedTuple):
    staged: bool
    tokens: int
    rows: int
    warps: int
    depth: int
    splits: int = 1
    teams: int = 1
    ahead: int = 4
    warm: int = 0


def plan_for(m: int, n: int, k: int) -> Plan:
    return Plan(False, 16, 32, 4, 1) if m <= 32 else Plan(True, 64, 64, 4, 4)


@functools.cache
def arrivals_on(device: torch.device) -> torch.Tensor:
    """A counter for each tile of a split product. Every launch leaves them at zero."""
    return torch.zeros(1024, dtype=torch.int32, device=device)


def on_hopper() -> bool:
    target = triton.runtime.driver.active.get_current_target()
    return target.backend == "cuda" and target.arch == 90


def custom_kernel(data: input_t) -> output_t:
    a, _, b_q, b_shuffle, b_scale_sh = data
    (m, k), n = a.shape, len(b_q)
    out = torch.empty(m, n, dtype=torch.bfloat16, device=a.device)
    if not on_hopper():
        tokens, rows = (32, 32) if m <= 32 else (32, 128)
        scaled_product[(triton.cdiv(m, tokens) * triton.cdiv(n, rows),)](
            a, b_q.view(torch.uint8), b_scale_sh.view(torch.uint8), out, m, n,
            K=k, TOKENS=tokens, ROWS=rows, STEP=min(k & -k, 256),
        )  # fmt: skip
        return out

    plan = plan_for(m, n, k)
    tiles = triton.cdiv(m, plan.tokens) * triton.cdiv(n, plan.rows)
    partials = arrivals = None
    if plan.splits > 1:
        partials = torch.empty(tiles, plan.splits, plan.tokens, plan.rows, dtype=torch.float32, device=a.device)
        arrivals = arrivals_on(a.device)
    if plan.staged:
        x = torch.empty(m, triton.cdiv(k, 256) * 256, dtype=torch.bfloat16, device=a.device)
        quantize_once[(triton.cdiv(x.numel(), 1024),)](a, x, x.numel() // 32, K=k, BLOCKS=32)
        x = TensorDescriptor.from_tensor(x, [plan.tokens, 256], gl.NVMMASharedLayout(128, 16))
    else:
        x = a.view(torch.int32)
    (staged_product if plan.staged else direct_product)[(tiles, plan.splits)](
        x, *(tensor.view(torch.uint8).view(torch.int32) for tensor in (b_shuffle, b_scale_sh)), out, partials, arrivals, m, n,
        K=k, TOKENS=plan.tokens, ROWS=plan.rows, DEPTH=plan.depth, SPLITS=plan.splits, TEAMS=plan.teams, AHEAD=plan.ahead, WARM=plan.warm,
        num_warps=plan.warps, launch_pdl=plan.staged, maxnreg=128 if plan.staged and plan.teams > 1 else min(255, 2048 // plan.warps),
    )  # fmt: skip
    return out
