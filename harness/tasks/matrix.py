"""MXFP4 matrices as the references use them: dequantized piece by piece, multiplied in float32."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from harness import mxfp4
from harness.mxfp4 import Quantizer


def piece_size(device: torch.device) -> int:
    """Elements to handle at once: a CPU is fastest within its cache, a GPU with few launches."""
    return 2**20 if device.type == "cpu" else 2**27


class Matrix(NamedTuple):
    packed: Tensor  # [N, K/2]
    scales: Tensor  # [N, K/32]

    @classmethod
    def quantized(cls, values: Tensor, quantizer: Quantizer) -> "Matrix":
        step = max(1, piece_size(values.device) // values.shape[1])
        packed, scales = zip(*(mxfp4.quantize(piece, quantizer) for piece in values.split(step)), strict=True)
        return cls(torch.cat(packed), torch.cat(scales))

    def rows(self, start: int, count: int) -> "Matrix":
        return Matrix(self.packed[start : start + count], self.scales[start : start + count])

    def apply(self, x: Tensor) -> Tensor:
        """`x` times the transpose of this matrix."""
        step = max(1, piece_size(x.device) // x.shape[1])
        pieces = [x @ mxfp4.dequantize(*self.rows(start, step)).T for start in range(0, len(self.packed), step)]
        return torch.cat(pieces, dim=1) if len(pieces) > 1 else pieces[0]


def _swap_nibbles(matrix: Matrix) -> Matrix:
    return matrix._replace(packed=(matrix.packed >> 4) | (matrix.packed << 4))


def _shuffle_scales(matrix: Matrix) -> Matrix:
    rows, columns = matrix.scales.shape
    return matrix._replace(scales=mxfp4.shuffle_scales(matrix.scales)[:rows, :columns])


def _shuffle_weight(matrix: Matrix) -> Matrix:
    return matrix._replace(packed=mxfp4.shuffle_weight(matrix.packed))


MISREADINGS = {
    "swapped nibbles: the low nibble of a byte is the even element": _swap_nibbles,
    "shuffled scales read as plain": _shuffle_scales,
    "shuffled weights read as plain (a tensor loses is_shuffled when it is cloned or viewed)": _shuffle_weight,
}


def wrong_quantizers(right: Quantizer) -> Iterator[tuple[str, Quantizer]]:
    """The quantizers that get used by mistake, each with what is wrong about it."""
    ties = f"ties must round {'to the even code' if right.ties_to_even else 'away from zero'}"
    yield f"wrong tie rule: {ties}", Quantizer(right.round_up_from, not right.ties_to_even)
    for threshold, used in ((1.5, "1.5, as the weight quantizer does"), (2.0, "2, as the OCP floor rule does")):
        scale = f"wrong scale rule: the scale must round up from a mantissa of {right.round_up_from}, not {used}"
        yield scale, Quantizer(threshold, right.ties_to_even)
        yield f"{scale}; and {ties}", Quantizer(threshold, not right.ties_to_even)
