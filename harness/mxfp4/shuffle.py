"""The two layouts that aiter's kernels read, and their inverses."""

import torch
import torch.nn.functional as F
from torch import Tensor


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _swap_tiles(packed: Tensor, first: int, second: int) -> Tensor:
    rows, width = packed.shape[-2:]
    if rows % 16 or width % 32:
        raise ValueError(f"a shuffled weight needs a multiple of 16 rows and of 32 bytes, not {rows} x {width}")
    # Runs of 16 bytes stay together; moving them as one element is several times faster.
    runs = packed.contiguous().view(torch.complex128)
    return runs.view(-1, first, second).transpose(1, 2).contiguous().view(torch.uint8).view(packed.shape)


def shuffle_weight(packed: Tensor) -> Tensor:
    """Store each `[N, K/2]` matrix as tiles of 16 rows by 16 bytes: aiter's layout (16, 16)."""
    return _swap_tiles(packed, 16, packed.shape[-1] // 16)


def unshuffle_weight(shuffled: Tensor) -> Tensor:
    return _swap_tiles(shuffled, shuffled.shape[-1] // 16, 16)


def shuffle_scales(scales: Tensor, pad: int = 0) -> Tensor:
    """`[R, C]` scales to aiter's e8m0_shuffle layout, padded to multiples of 256 rows and 8 columns."""
    rows, columns = round_up(scales.shape[0], 256), round_up(scales.shape[1], 8)
    padded = F.pad(scales, (0, columns - scales.shape[1], 0, rows - scales.shape[0]), value=pad)
    tiles = padded.reshape(rows // 32, 2, 16, columns // 8, 2, 4)
    return tiles.permute(0, 3, 5, 2, 4, 1).reshape(rows, columns)


def unshuffle_scales(shuffled: Tensor, rows: int, columns: int) -> Tensor:
    """The first `rows` by `columns` scales of a shuffled buffer, which may stop after the last 32 rows in use."""
    tall, wide = round_up(rows, 32), round_up(columns, 8)
    tiles = shuffled.reshape(-1)[: tall * wide].view(tall // 32, wide // 8, 4, 16, 2, 2)
    return tiles.permute(0, 5, 3, 1, 4, 2).reshape(tall, wide)[:rows, :columns]
