"""What aiter's Triton FP4 GEMMs compute, for the built-in package. A checkout runs the kernels themselves."""

import sys
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harness import mxfp4
from harness.portable import journal
from harness.portable.journal import UnsupportedError
from harness.portable.ops.memory import E8M0, FP4, read_scales, window
from harness.portable.ops.product import partial_products
from harness.portable.ops.stand_in import stand_in

Config = dict[str, Any]
_BLOCKS = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K")
_REQUIRED = {*_BLOCKS, "GROUP_SIZE_M", "NUM_KSPLIT", "cache_modifier"}
_OPTIONAL = {"SPLITK_BLOCK_SIZE", "kpack", "matrix_instr_nonkdim", "num_stages", "num_warps", "waves_per_eu"}


class Operand(NamedTuple):
    codes: Tensor
    scales: Tensor  # plain
    shuffled: bool = False  # the codes


def _needs_the_kernel(what: str) -> UnsupportedError:
    return UnsupportedError(f"{what}. To run aiter's own Triton kernel, give a checkout with --aiter PATH.")


def _bytes(tensor: Tensor, rows: int, columns: int) -> Tensor:
    """Triton 3.6 refuses pointers to torch's MX dtypes, unless the submission has taught it their names."""
    name = str(tensor.dtype).removeprefix("torch.")
    taught = getattr(sys.modules.get("triton._utils"), "type_canonicalisation_dict", ())
    if tensor.dtype in (FP4, E8M0) and name not in taught:
        raise KeyError(name)
    if tensor.element_size() != 1:
        raise _needs_the_kernel(f"Codes or scales were given as {tensor.dtype}")
    return window(tensor, torch.uint8, rows, columns, strides=(tensor.stride(0), tensor.stride(1)))


def read(codes: Tensor, scales: Tensor, *, shuffled_scales: bool = False, shuffled_codes: bool = False) -> Operand:
    """Shuffled codes come 16 rows to a line, and shuffled scales 32."""
    data = _bytes(codes, *codes.shape)
    data = data.reshape(16 * len(codes), -1) if shuffled_codes else data
    rows, columns = len(data), data.shape[1] // 16
    if shuffled_scales:
        return Operand(data, read_scales(_bytes(scales, 1, 1), rows, columns, scales.stride(0)), shuffled_codes)
    return Operand(data, _bytes(scales, rows, columns), shuffled_codes)


def get_splitk(K: int, BLOCK_SIZE_K: int, NUM_KSPLIT: int) -> tuple[int, int, int]:
    """The columns per split, the block and the number of splits, reduced until they divide `K` bytes evenly."""
    block, splits = BLOCK_SIZE_K, NUM_KSPLIT
    while True:
        columns = mxfp4.round_up(2 * -(-K // splits), block)
        if splits == 1 or block <= 16 or K % (columns // 2) == 0:
            return columns, block, -(-K // (columns // 2))
        splits //= 2


@stand_in
def multiply(kernel: str, x: Operand, w: Operand, config: Config) -> Tensor:
    """The float32 products `[splits, M, N]`."""
    journal.current().dispatch.update(
        {name: value for name, value in config.items() if isinstance(value, str | int)}, path="triton", kernel=kernel
    )
    if not _REQUIRED <= config.keys() <= _REQUIRED | _OPTIONAL or any(
        config[name].bit_count() != 1 for name in _BLOCKS
    ):
        raise _needs_the_kernel(f"{kernel} was given an unusual config, {config}")
    k = 2 * w.codes.shape[1]
    split, block = k, config["BLOCK_SIZE_K"]
    if config["NUM_KSPLIT"] > 1 and block < k:
        split, block, _ = get_splitk(k // 2, block, config["NUM_KSPLIT"])
    if w.shuffled and (block < 256 or k % min(block, 1 << (k - 1).bit_length())):
        raise _needs_the_kernel(f"{kernel} reads shuffled scales in whole blocks of 256, and BLOCK_SIZE_K is {block}")
    values = mxfp4.dequantize(x.codes, x.scales)[None, :, :k]
    return partial_products(values, w.codes[None], w.scales[None], shuffled=w.shuffled, split=split)[:, 0]


def reduce(parts: Tensor, dtype: torch.dtype, y: Tensor | None, skip_reduce: bool = False) -> Tensor:
    if skip_reduce and len(parts) > 1:
        return parts.contiguous()
    _, m, n = parts.shape
    y = parts.new_empty(m, n, dtype=dtype) if y is None else y
    window(y, y.dtype, m, n, strides=(y.stride(0), y.stride(1))).copy_(parts.float().sum(0))
    return y
