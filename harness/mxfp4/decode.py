"""E2M1 codes and E8M0 scales to float32."""

import functools

import torch
from torch import Tensor

BLOCK = 32  # elements that share a scale
_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


@functools.cache
def _byte_table(device: torch.device) -> Tensor:
    """Both values of each byte as one 64-bit word, so that decoding is one gather of half the length."""
    values = torch.tensor([*_MAGNITUDES, *(-magnitude for magnitude in _MAGNITUDES)], dtype=torch.float32)
    byte = torch.arange(256)
    return torch.stack([values[byte & 15], values[byte >> 4]], dim=-1).view(torch.int64).flatten().to(device)


def decode_e2m1(packed: Tensor) -> Tensor:
    """`[..., K/2]` bytes to `[..., K]` unscaled values, low nibble first."""
    words = _byte_table(packed.device).index_select(0, packed.reshape(-1).int())
    return words.view(torch.float32).view(*packed.shape[:-1], 2 * packed.shape[-1])


def decode_e8m0(scales: Tensor) -> Tensor:
    """Byte s to 2^(s-127), and 255 to NaN."""
    return scales.view(torch.float8_e8m0fnu).float()


def dequantize(packed: Tensor, scales: Tensor) -> Tensor:
    """`[..., K/2]` codes and `[..., K/32]` scales to `[..., K]` float32."""
    blocks = decode_e2m1(packed).unflatten(-1, (-1, BLOCK))
    return blocks.mul_(decode_e8m0(scales).unsqueeze(-1)).flatten(-2)
