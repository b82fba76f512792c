"""The leaderboard's helpers, for submissions that import them. No verdict depends on these."""

import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

Reference = Callable[[Any], Tensor]


def set_seed(seed: int = 42) -> None:
    for seeder in (random.seed, np.random.seed, torch.manual_seed):
        seeder(seed)


def get_device(use_cuda: bool = True) -> torch.device:
    return torch.device("cuda" if use_cuda and torch.cuda.is_available() else "cpu")


def verbose_allclose(
    received: Tensor, expected: Tensor, rtol: float = 1e-5, atol: float = 1e-8, max_print: int = 5
) -> tuple[bool, list[str]]:
    if received.shape != expected.shape:
        return False, [f"shape {tuple(received.shape)} is not {tuple(expected.shape)}"]
    close = torch.isclose(received.float(), expected.float(), rtol=rtol, atol=atol, equal_nan=True)
    places = [tuple(place) for place in (~close).nonzero()[:max_print].tolist()]
    return not places, [f"at {place}: {received[place]} is not {expected[place]}" for place in places]


def verbose_allequal(received: Tensor, expected: Tensor, max_print: int = 5) -> tuple[bool, list[str]]:
    return verbose_allclose(received, expected, 0, 0, max_print)


def match_reference(
    data: Any, output: Tensor, reference: Reference, rtol: float = 1e-5, atol: float = 1e-8
) -> tuple[bool, str]:
    matches, reasons = verbose_allclose(output, reference(data), rtol, atol)
    return matches, "; ".join(reasons)


def make_match_reference(reference: Reference, **tolerances: Any) -> Callable[[Any, Tensor], tuple[bool, str]]:
    return functools.partial(match_reference, reference=reference, **tolerances)


def clear_l2_cache_large() -> None:
    torch.zeros(2**30, dtype=torch.uint8, device=get_device())
