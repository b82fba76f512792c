"""Folders in the cache that one process at a time may use, and that the next one finds as they were left.

A slot is held by a kernel lock, which dies with its holder. Its state file exists only between an orderly release
and the next claim, so a slot without one was abandoned, and is emptied before anyone relies on it.
"""

import fcntl
import itertools
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.worker.sandbox.files import remove, walk

MOST_BYTES = 20 * 2**30
MOST_SLOTS = 2000


class Slot:
    def __init__(self, path: Path, wait: bool = False) -> None:
        """Claim the slot. Raises BlockingIOError if it is taken, unless told to wait."""
        self.path = path
        self.lock = _lock(path, wait)
        self.saved: Any = None  # what its last holder passed to `release`
        try:
            self.saved = json.loads((path / "state").read_text().partition("\n")[2])
            (path / "state").unlink()
        except (OSError, ValueError):
            _empty(path)

    @classmethod
    def first_free(cls, cache: Path, name: str) -> "Slot":
        for number in itertools.count():
            with suppress(BlockingIOError):
                return cls(folder(cache, f"{name}-{number}"))
        raise AssertionError

    def release(self, saved: object = None, size: int | None = None) -> None:
        if size is None:
            size = sum(status.st_size for _, status in walk(self.path))
        (self.path / "state").write_text(f"{size}\n{json.dumps(saved)}")
        os.close(self.lock)

    def discard(self) -> None:
        _delete(self.path, self.lock)


def folder(cache: Path, name: str) -> Path:
    return cache / "slots" / name


def sweep(cache: Path) -> None:
    """Delete abandoned slots, and the least recently used ones beyond the limits."""
    released = []
    for path in cache.glob("slots/*"):
        try:
            with (path / "state").open() as state:
                released.append((os.fstat(state.fileno()).st_mtime, int(state.readline()), path))
        except (OSError, ValueError):
            _evict(path, only_abandoned=True)
    total = 0
    for count, (_, size, path) in enumerate(sorted(released, reverse=True), 1):
        total += size
        if total > MOST_BYTES or count > MOST_SLOTS:
            _evict(path, only_abandoned=False)


def _evict(path: Path, only_abandoned: bool) -> None:
    with suppress(OSError):  # in use
        lock = _lock(path, wait=False)
        if only_abandoned and (path / "state").exists() and (path / "state").stat().st_size:
            os.close(lock)  # released a moment ago
        else:
            _delete(path, lock)


def _lock(path: Path, wait: bool) -> int:
    while True:
        with suppress(FileNotFoundError):  # deleted by its last holder meanwhile
            path.parent.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                path.mkdir()
            with (path / "lock").open("a") as file:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(file.fileno()), (path / "lock").stat()):
                    return os.dup(file.fileno())


def _empty(path: Path) -> None:
    (path / "state").unlink(missing_ok=True)
    for child in path.iterdir():
        if child.name != "lock":
            remove(child)


def _delete(path: Path, lock: int) -> None:
    with suppress(OSError):  # claimed again already, or left for the next sweep
        _empty(path)
        (path / "lock").unlink()
        path.rmdir()
    os.close(lock)
