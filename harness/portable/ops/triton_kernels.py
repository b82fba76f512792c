"""The small Triton functions that submissions borrow from aiter for kernels of their own."""

# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads annotations as instructions, so only constexprs have them.
import triton
import triton.language as tl


@triton.jit
def _mxfp4_quant_op(x, BLOCK_SIZE_N, BLOCK_SIZE_M, MXFP4_QUANT_BLOCK_SIZE):
    """An `[M, N]` tile to packed codes and scales, with ties to the even code."""
    BLOCKS: tl.constexpr = BLOCK_SIZE_N // MXFP4_QUANT_BLOCK_SIZE
    blocks = tl.reshape(x.to(tl.float32), (BLOCK_SIZE_M, BLOCKS, MXFP4_QUANT_BLOCK_SIZE))
    largest = tl.max(tl.abs(blocks), axis=2, keep_dims=True).to(tl.int32, bitcast=True)
    scale = tl.maximum(((largest + 0x200000) >> 23) - 2, 0)
    v = tl.abs(blocks) * ((254 - scale) << 23).to(tl.float32, bitcast=True)
    code = (blocks.to(tl.int32, bitcast=True) >> 28) & 8
    code += (v > 0.25).to(tl.int32) + (v >= 0.75).to(tl.int32) + (v > 1.25).to(tl.int32) + (v >= 1.75).to(tl.int32)
    code += (v > 2.5).to(tl.int32) + (v >= 3.5).to(tl.int32) + (v > 5).to(tl.int32)
    low, high = tl.split(tl.reshape(code, (BLOCK_SIZE_M, BLOCK_SIZE_N // 2, 2)))
    return (low | (high << 4)).to(tl.uint8), tl.reshape(scale, (BLOCK_SIZE_M, BLOCKS)).to(tl.uint8)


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
