"""Activations times MXFP4 weights, summed in float32."""

import torch
from torch import Tensor

from harness import mxfp4


def weights_at_once(device: torch.device) -> int:
    """A CPU is fastest within its cache, a GPU with few launches."""
    return 2**19 if device.type == "cpu" else 2**28


def partial_products(x: Tensor, codes: Tensor, scales: Tensor, *, shuffled: bool, split: int | None = None) -> Tensor:
    """`[B, R, K]` times `[B, N, K/2]` codes with plain scales, as `[parts, B, R, N]`: one part per `split` columns."""
    batch, rows, k = x.shape
    runs = x.split(split or k, dim=-1)
    # With the weights on the left, each piece of the result is contiguous and few rows multiply faster.
    parts = x.new_empty(len(runs), batch, codes.shape[1], rows)
    step = max(16, weights_at_once(x.device) // (batch * k) // 16 * 16)
    for first in range(0, codes.shape[1], step):
        piece = slice(first, first + step)
        plain = mxfp4.unshuffle_weight(codes[:, piece]) if shuffled else codes[:, piece]
        weights = mxfp4.dequantize(plain, scales[:, piece]).split(split or k, dim=-1)
        for part, left, right in zip(parts, weights, runs, strict=True):
            torch.bmm(left, right.mT, out=part[:, piece])
    return parts.mT


def add_atomically(total: Tensor, parts: Tensor) -> Tensor:
    """Atomic adds round each part, and the sum after each, to the buffer's dtype."""
    for part in parts:
        total += part.to(total.dtype)
    return total
