"""Makes a CPU's heap keep freed memory, as torch's GPU allocator does.

Whether glibc hands it back between calls is a matter of chance, and faulting it in again can double a call's time.
"""

import ctypes

import torch

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h
_libc = ctypes.CDLL(None)


def keep_freed_memory() -> None:
    _libc.mallopt(_MMAP_MAX, 0)
    _libc.mallopt(_TRIM_THRESHOLD, -1)


def release(device: torch.device) -> None:
    if device.type == "cpu":
        _libc.malloc_trim(0)
    else:
        torch.cuda.empty_cache()
