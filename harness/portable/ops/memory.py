"""Tensors as a kernel sees them: an address, and only the strides that its launcher passes on."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from harness import mxfp4
from harness.portable.ops.stand_in import cannot_tell

FP4 = torch.float4_e2m1fn_x2
E8M0 = torch.float8_e8m0fnu
_NAN_SCALE = 255


def _from_address(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """All that the storage holds from the tensor's first element on."""
    storage, start = tensor.untyped_storage(), int(tensor.storage_offset()) * tensor.element_size()
    count = (storage.nbytes() - start) // dtype.itemsize
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(storage, start // dtype.itemsize, (count,), (1,))


def window(tensor: Tensor, dtype: torch.dtype, *shape: int, strides: tuple[int, ...] | None = None) -> Tensor:
    """The array at `tensor`'s address, dense unless `strides` are given. Writes go through."""
    memory = _from_address(tensor, dtype)
    strides = strides or tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    if 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) > len(memory) and all(shape):
        cannot_tell(f"An aiter kernel that needs a {shape} array runs past the end of a {tuple(tensor.shape)} tensor")
    return memory.as_strided(shape, strides)


def scale_tiles(scales: Tensor, rows: int, columns: int, line_stride: int | None = None) -> Tensor:
    """Shuffled scales as one line for each 32 rows. What lies past the allocation reads as NaN."""
    wide = mxfp4.round_up(columns, 8)
    lines, step = -(-rows // 32), line_stride or 32 * wide
    memory = _from_address(scales, torch.uint8)
    missing = (lines - 1) * step + 32 * wide - len(memory)
    if missing > 0:
        memory = F.pad(memory, (0, missing), value=_NAN_SCALE)
    return memory.as_strided((lines, 32 * wide), (step, 1))


def read_scales(scales: Tensor, rows: int, columns: int, line_stride: int | None = None) -> Tensor:
    """The plain `[rows, columns]` scales of a shuffled buffer."""
    return mxfp4.unshuffle_scales(scale_tiles(scales, rows, columns, line_stride), rows, columns)
