"""The compiled MXFP4 x MXFP4 matrix products."""

import torch
from torch import Tensor

from harness import mxfp4
from harness.portable import journal
from harness.portable.ops.memory import FP4, read_scales, window
from harness.portable.ops.product import add_atomically, partial_products
from harness.portable.ops.stand_in import cannot_tell, stand_in

# For each tile height, the widest assembly kernel. Every multiple of 128 up to that exists.
_WIDEST = {32: 1024, 64: 1024, 96: 640, 128: 512, 160: 384, 192: 256, 224: 256, 256: 256}
_CK_KERNELS = 20


def _symbol(tile: str, layout: str = "BpreShuffle") -> str:
    name = f"f4gemm_bf16_per1x32Fp4_{layout}_{tile}"
    return f"_ZN5aiter{len(name)}{name}E"


_UNSHUFFLED_KERNEL = _symbol("256x256", "noBpreShuffle")
_SPLIT_KERNELS = {_symbol("256x256"), _symbol("128x512")}
ASM_KERNELS = {_UNSHUFFLED_KERNEL} | {
    _symbol(f"{rows}x{columns}") for rows, widest in _WIDEST.items() for columns in range(128, widest + 1, 128)
}


def _multiply(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, out: Tensor, splits: int, shuffled: bool) -> None:
    (m, width), n = a.shape[:2], len(b)

    def operand(codes: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
        rows = window(codes, torch.uint8, len(codes), width, strides=(codes.stride(0), 1))
        return rows[None], read_scales(scales, len(codes), width // 16, 32 * scales.stride(0))[None]

    split = mxfp4.round_up(2 * width // splits, 256)
    parts = partial_products(
        mxfp4.dequantize(*operand(a, a_scale)), *operand(b, b_scale), shuffled=shuffled, split=split
    )
    add_atomically(window(out, out.dtype, m, n, strides=(out.stride(0), 1)).zero_(), parts[:, 0])


@stand_in
def gemm_a4w4_asm(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    out: Tensor,
    kernelName: str,
    bias: Tensor | None = None,
    alpha: float | None = 1.0,
    beta: float | None = 0.0,
    bpreshuffle: bool | None = True,
    log2_k_split: int | None = None,
) -> Tensor:
    if (A.dtype, out.dtype) != (FP4, torch.bfloat16):
        raise RuntimeError(f"gemm_a4w4_asm: Unsupported input_type: {A.dtype}, out_type: {out.dtype}")
    if kernelName and kernelName not in ASM_KERNELS:
        raise RuntimeError(f"gemm_a4w4_asm not find kernel gfx950{kernelName}")
    if bias is not None or alpha != 1 or beta != 0:
        cannot_tell("gemm_a4w4_asm was given a bias, alpha or beta")
    if not kernelName and bpreshuffle is False:
        cannot_tell("By its source, gemm_a4w4_asm picks a kernel for shuffled weights even with bpreshuffle=False")
    splits = 2 ** (log2_k_split or 0)
    if splits > 1 and kernelName and kernelName not in _SPLIT_KERNELS:
        journal.note("log2_k_split has no effect: only the 256x256 and 128x512 assembly kernels split K.")
        splits = 1
    if 2 * A.shape[1] % splits:
        raise RuntimeError("gemm_a4w4_asm: Kdim % (1 << args.log2_k_split) != 0 !")
    _multiply(A, B, A_scale, B_scale, out, splits, shuffled=kernelName != _UNSHUFFLED_KERNEL)
    return out


@stand_in
def gemm_a4w4_blockscale(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, splitK: int = 0
) -> Tensor:
    if XQ.dtype != WQ.dtype or x_scale.dtype != w_scale.dtype or Out.dtype not in (torch.bfloat16, torch.float16):
        raise RuntimeError("gemm_a4w4_blockscale: codes must share a dtype, so must scales, and Out must be 16-bit")
    if splitK:
        cannot_tell("gemm_a4w4_blockscale was asked for split-K")
    _multiply(XQ, WQ, x_scale, w_scale, Out, 1, shuffled=True)
    return Out


def gemm_a4w4_blockscale_tune(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, kernelId: int, splitK: int = 0
) -> Tensor:
    if not 0 <= kernelId < _CK_KERNELS:
        raise RuntimeError(f"Kernel id {kernelId} is out of range!")
    return gemm_a4w4_blockscale(XQ, WQ, x_scale, w_scale, Out, splitK)


def next_power_of_2(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


def get_padded_m(M: int, N: int, K: int, gl: int) -> int:
    """The rows under which to look a shape up next, finely if `gl` is 0 and coarsely if it is 1."""
    if gl == 0:
        return mxfp4.round_up(M, 16 if M <= 256 else 32 if M <= 1024 else 64 if M <= 4096 else 128)
    if gl == 1:
        return 8192 if M > 8192 and N > 4096 else next_power_of_2(M)
    return M
