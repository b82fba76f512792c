"""Keeps the state of a worker's heap from swaying its times."""

import ctypes
import random

import torch

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h
_HOLES, _LARGEST_HOLE_BITS = 512, 18
_PAGE = 4096
_libc = ctypes.CDLL(None)
_libc.malloc.restype = ctypes.c_void_p


def scramble() -> None:
    """Forked workers of one file would all get one heap layout, and its luck would pass for the file's own speed."""
    chance = random.Random()
    blocks = [_libc.malloc(round(2 ** chance.uniform(4, _LARGEST_HOLE_BITS))) for _ in range(2 * _HOLES)]
    for block in chance.sample(blocks, _HOLES):
        _libc.free(ctypes.c_void_p(block))


def keep_freed_memory() -> None:
    """As torch's GPU allocator does. Faulting it in again can double the time of a call on a CPU."""
    _libc.mallopt(_MMAP_MAX, 0)
    _libc.mallopt(_TRIM_THRESHOLD, -1)


def stock_up(size: int) -> None:
    """Have this much free memory faulted in. Aligned blocks fragment the heap, so it goes on growing for many calls."""
    torch.empty(size, dtype=torch.uint8)[::_PAGE].zero_()


def release(device: torch.device) -> None:
    if device.type == "cpu":
        _libc.malloc_trim(0)
    else:
        torch.cuda.empty_cache()
