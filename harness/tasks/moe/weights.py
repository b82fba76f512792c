"""Random expert weights, in the plain and the shuffled layout, that can be renewed cheaply."""

import math

import torch
from torch import Generator, Tensor

from harness import mxfp4
from harness.mxfp4 import BLOCK
from harness.tasks.matrix import Matrix, piece_size
from harness.tasks.sampling import integers, normal

_POOL_BLOCKS = 2**16
_SIGN_BITS = 0x88
_GROUP = 32  # both shuffles stay within a group of this many rows


class RandomWeights:
    """`[rows, columns]` standard normal values over sqrt(fan_in), through the weight quantizer."""

    def __init__(self, generator: Generator, rows: int, columns: int, fan_in: int) -> None:
        self._generator = generator
        blocks = rows * columns // BLOCK
        packed, scales = _random_blocks(generator, blocks, fan_in)
        self.plain = Matrix(packed.view(rows, columns // 2), scales.view(rows, columns // BLOCK))
        self.shuffled = mxfp4.shuffle_weight(self.plain.packed)

    def renew(self) -> None:
        """Give every expert other weights: move all rows down by a random count, and flip signs at random.

        That keeps the distribution exactly, at the cost of one copy instead of a billion normal draws.
        """
        rows, width = self.plain.packed.shape
        shift = _GROUP * int(integers(self._generator, 1, rows // _GROUP - 1))
        signs = integers(self._generator, 0, 255, _GROUP, width, dtype=torch.uint8) & _SIGN_BITS
        self.plain = Matrix(_moved(self.plain.packed, shift, signs), self.plain.scales.roll(shift, 0))
        self.shuffled = _moved(self.shuffled, shift, mxfp4.shuffle_weight(signs))


def _moved(packed: Tensor, shift: int, signs: Tensor) -> Tensor:
    groups, mask = packed.view(-1, signs.numel()).view(torch.int64), signs.view(-1).view(torch.int64)
    moved, cut = torch.empty_like(groups), shift // _GROUP
    torch.bitwise_xor(groups[:-cut], mask, out=moved[cut:])
    torch.bitwise_xor(groups[-cut:], mask, out=moved[:cut])
    return moved.view(torch.uint8).view(packed.shape)


def _random_blocks(generator: Generator, count: int, fan_in: int) -> Matrix:
    def draw(blocks: int) -> Matrix:
        return Matrix(*mxfp4.quantize(normal(generator, blocks, BLOCK) / math.sqrt(fan_in), mxfp4.WEIGHT))

    device = generator.device
    # A CPU needs half a minute per billion draws, so it picks blocks from a pool. Rows of 8 or more picks from 65,536
    # do not repeat.
    pool = draw(_POOL_BLOCKS) if device.type == "cpu" and count > _POOL_BLOCKS else None
    packed = torch.empty(count, BLOCK // 2, dtype=torch.uint8, device=device)
    scales = torch.empty(count, 1, dtype=torch.uint8, device=device)
    step = piece_size(device) // (1 if pool else BLOCK)
    for packed_piece, scale_piece in zip(packed.split(step), scales.split(step), strict=True):
        if pool:
            picks = integers(generator, 0, _POOL_BLOCKS - 1, len(packed_piece))
            torch.index_select(_words(pool.packed), 0, picks, out=_words(packed_piece))
            torch.index_select(pool.scales.view(-1), 0, picks, out=scale_piece.view(-1))
        else:
            packed_piece[:], scale_piece[:] = draw(len(packed_piece))
    return Matrix(packed, scales)


def _words(blocks: Tensor) -> Tensor:
    """Each block's 16 bytes as one element."""
    return blocks.view(torch.complex128).view(-1)
