"""Resident memory. Address space cannot be limited instead: GPU runtimes reserve terabytes of it."""

import os
from contextlib import suppress
from pathlib import Path

GIB = 2**30
_PAGE = os.sysconf("SC_PAGE_SIZE")
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_memory() -> int:
    """Bytes of memory in this machine, or this container."""
    limits = [os.sysconf("SC_PHYS_PAGES") * _PAGE]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(file).read_text()))
    return min(limits)


def group_memory(group: int) -> list[int]:
    """Resident bytes of each process in a process group. Shared pages count for the leader only."""
    sizes = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208 - polled, and Path is slow
        with suppress(OSError):  # it has just exited
            if os.getpgid(pid) == group:
                resident, shared = map(int, Path(f"/proc/{pid}/statm").read_bytes().split()[1:3])
                sizes.append((resident if pid == group else resident - shared) * _PAGE)
    return sizes
