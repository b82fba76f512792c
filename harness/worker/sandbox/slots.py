"""Folders in the cache that one process at a time may use, and that the next one finds as they were left.

A slot is held by a kernel lock, which dies with its holder. Its state file exists only between an orderly release
and the next claim, so a slot without one was abandoned, and is emptied before anyone relies on it.
"""

import fcntl
import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.worker.sandbox.files import remove, walk

_IF_FREE = fcntl.LOCK_EX | fcntl.LOCK_NB
MOST_BYTES = 20 * 2**30
MOST_SLOTS = 2000
_NAME = re.compile(r"(aiter-[0-9a-f]{16}|[0-9a-f]{20})-(\d+|shared)")  # the sweep touches nothing else


class Slot:
    def __init__(self, path: Path, wait: bool = False) -> None:
        """Claim the slot. Raises BlockingIOError if it is taken, unless told to wait."""
        self.path = path
        self.lock = _lock(path, fcntl.LOCK_EX if wait else _IF_FREE)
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


@contextmanager
def reading(path: Path) -> Iterator[bool]:
    """Keep writers out of a slot, and let other readers in. Gives whether its content can be relied on."""
    lock = _lock(path, fcntl.LOCK_SH)
    try:
        if released := (path / "state").exists():
            (path / "state").touch()  # recently used
        yield released
    finally:
        os.close(lock)


def folder(cache: Path, name: str) -> Path:
    return cache / "slots" / name


def sweep(cache: Path) -> None:
    """Delete abandoned slots, and the least recently used ones beyond the limits."""
    released = []
    for path in cache.glob("slots/*"):
        if path.is_symlink() or not _NAME.fullmatch(path.name):
            continue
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
        lock = _lock(path, _IF_FREE)
        if only_abandoned and (path / "state").exists() and (path / "state").stat().st_size:
            os.close(lock)  # released a moment ago
        else:
            _delete(path, lock)


def _lock(path: Path, how: int) -> int:
    while True:
        with suppress(FileNotFoundError):  # deleted by its last holder meanwhile
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                path.mkdir()
            with (path / "lock").open("a") as file:
                fcntl.flock(file, how)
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
