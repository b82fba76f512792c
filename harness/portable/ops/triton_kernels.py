"""The small Triton functions that submissions borrow from aiter for kernels of their own."""

# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads annotations as instructions, so only constexprs have them.
import triton
import triton.language as tl


@triton.jit
def quantize_tile(x, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BLOCK: tl.constexpr, TIES_TO_EVEN: tl.constexpr):
    """Packed codes and scales."""
    blocks = tl.reshape(x.to(tl.float32), (ROWS, COLUMNS // BLOCK, BLOCK))
    largest = tl.max(tl.abs(blocks), axis=2, keep_dims=True).to(tl.int32, bitcast=True)
    scale = tl.maximum(((largest + 0x200000) >> 23) - 2, 0)
    v = tl.abs(blocks) * ((254 - scale) << 23).to(tl.float32, bitcast=True)
    code = (blocks.to(tl.int32, bitcast=True) >> 28) & 8
    code += (v >= 0.75).to(tl.int32) + (v >= 1.75).to(tl.int32) + (v >= 3.5).to(tl.int32)
    for above_even in tl.static_range(4):
        midpoint = (0.25, 1.25, 2.5, 5.0)[above_even]
        code += (v > midpoint if TIES_TO_EVEN else v >= midpoint).to(tl.int32)
    low, high = tl.split(tl.reshape(code, (ROWS, COLUMNS // 2, 2)))
    return (low | (high << 4)).to(tl.uint8), tl.reshape(scale, (ROWS, COLUMNS // BLOCK)).to(tl.uint8)


@triton.jit
def _mxfp4_quant_op(x, BLOCK_SIZE_N, BLOCK_SIZE_M, MXFP4_QUANT_BLOCK_SIZE):
    return quantize_tile(x, BLOCK_SIZE_M, BLOCK_SIZE_N, MXFP4_QUANT_BLOCK_SIZE, True)


@triton.jit
def _fused_dynamic_mxfp4_quant_moe_sort_kernel(
    x_ptr, x_fp4_ptr, sorted_ids_ptr, num_valid_ids_ptr, blockscale_e8m0_sorted_ptr, Mx, Nx, scaleNx,
    stride_x_m, stride_x_n, stride_x_fp4_m, stride_x_fp4_n, stride_o3, stride_o2, stride_o1, stride_o0, stride_o4,
    token_num, M_i, N_i, MXFP4_QUANT_BLOCK_SIZE: tl.constexpr, BLOCK_SIZE_Mx: tl.constexpr,
    BLOCK_SIZE_M: tl.constexpr, BLOCK_SIZE_N: tl.constexpr, TOPK: tl.constexpr,
):  # fmt: skip
    """The first programs store codes, in input order. Each of the others stores a tile of scales, in sorted order."""
    BLOCK: tl.constexpr = MXFP4_QUANT_BLOCK_SIZE
    program, coders = tl.program_id(0), tl.cdiv(Mx, BLOCK_SIZE_Mx) * scaleNx
    if program < coders:
        rows = program // scaleNx * BLOCK_SIZE_Mx + tl.arange(0, BLOCK_SIZE_Mx)[:, None]
        columns = program % scaleNx * BLOCK + tl.arange(0, BLOCK)[None, :]
        values = tl.load(x_ptr + rows * stride_x_m + columns * stride_x_n, (rows < Mx) & (columns < Nx), 0)
        pairs = program % scaleNx * (BLOCK // 2) + tl.arange(0, BLOCK // 2)[None, :]
        codes = quantize_tile(values, BLOCK_SIZE_Mx, BLOCK, BLOCK, False)[0]
        tl.store(x_fp4_ptr + rows * stride_x_fp4_m + pairs * stride_x_fp4_n, codes, (rows < Mx) & (pairs < Nx // 2))
    else:
        TALL: tl.constexpr = 2 * BLOCK_SIZE_M
        WIDE: tl.constexpr = 2 * BLOCK_SIZE_N
        band, tile = (program - coders) // tl.cdiv(N_i, WIDE), (program - coders) % tl.cdiv(N_i, WIDE)
        down, across, used = tl.arange(0, TALL)[:, None], tl.arange(0, WIDE)[None, :], tl.load(num_valid_ids_ptr)
        entry = tl.load(sorted_ids_ptr + band * TALL + down, band * TALL + down < used, token_num)
        token, span = entry & 0xFFFFFF, tile * WIDE * BLOCK + tl.arange(0, WIDE * BLOCK)[None, :]
        source = token if TOPK == 1 else token * TOPK + (entry >> 24)
        picked = tl.load(x_ptr + source * stride_x_m + span * stride_x_n, (token < token_num) & (span < Nx), 0)
        place = band * stride_o3 + tile * stride_o2 + across % BLOCK_SIZE_N * stride_o1
        place += down % BLOCK_SIZE_M * stride_o0 + (across // BLOCK_SIZE_N * 2 + down // BLOCK_SIZE_M) * stride_o4
        scales = quantize_tile(picked, TALL, WIDE * BLOCK, BLOCK, False)[1]
        tl.store(blockscale_e8m0_sorted_ptr + place, scales, band * TALL < used)


@triton.jit
def _gemm_afp4wfp4_reduce_kernel(
    c_in_ptr, c_out_ptr, M, N, stride_c_in_k, stride_c_in_m, stride_c_in_n, stride_c_out_m, stride_c_out_n,
    BLOCK_SIZE_M: tl.constexpr, BLOCK_SIZE_N: tl.constexpr, ACTUAL_KSPLIT: tl.constexpr, MAX_KSPLIT: tl.constexpr,
):  # fmt: skip
    """Sums the parts of a split-K product."""
    row = tl.program_id(0) * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)[:, None]
    column = tl.program_id(1) * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)[None, :]
    inside = (row < M) & (column < N)
    total = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), tl.float32)
    for part in tl.static_range(MAX_KSPLIT):
        if part < ACTUAL_KSPLIT:
            source = c_in_ptr + part * stride_c_in_k + row * stride_c_in_m + column * stride_c_in_n
            total += tl.load(source, mask=inside, other=0.0).to(tl.float32)
    tl.store(c_out_ptr + row * stride_c_out_m + column * stride_c_out_n, total, mask=inside)


@triton.jit
def pid_grid(pid, num_pid_m, num_pid_n, GROUP_SIZE_M: tl.constexpr = 1):
    """A program's tile, going down the columns of each band of GROUP_SIZE_M rows."""
    top = pid // (GROUP_SIZE_M * num_pid_n) * GROUP_SIZE_M
    height = tl.minimum(num_pid_m - top, GROUP_SIZE_M)
    return top + pid % height, (pid - top * num_pid_n) // height


@triton.jit
def remap_xcd(pid, GRID_MN, NUM_XCDS: tl.constexpr = 8):
    """Programs are dealt to the chiplets in turn. This numbers them so that each chiplet has a consecutive run."""
    chiplet = pid % NUM_XCDS
    return chiplet * (GRID_MN // NUM_XCDS) + tl.minimum(chiplet, GRID_MN % NUM_XCDS) + pid // NUM_XCDS
