"""Walking, comparing, copying and removing folders whose content a submission chose. Links are never followed."""

import io
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

Snapshot = dict[str, list[int]]  # relative path: mode, then what changes when a file does


def walk(root: Path, skip: Callable[[str], object] = lambda _: False) -> Iterator[tuple[str, os.stat_result]]:
    """Everything below `root`, parents first."""
    folders = [""]
    while folders:
        folder = folders.pop()
        with suppress(OSError), os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                if not skip(name := folder + entry.name):
                    status = entry.stat(follow_symlinks=False)
                    yield name, status
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(name + "/")


def snapshot(root: Path) -> Snapshot:
    return {
        name: [s.st_mode] if stat.S_ISDIR(s.st_mode) else [s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns]
        for name, s in walk(root)
    }


def changes(before: Snapshot, after: Snapshot, folders: bool = False) -> list[str]:
    """What was added, changed or deleted, parents first."""
    names = [name for name, now in after.items() if before.get(name) != now] + list(before.keys() - after.keys())
    return sorted(name for name in names if folders or not stat.S_ISDIR((after.get(name) or before[name])[0]))


def copy(source: str, target: str, status: os.stat_result) -> None:
    """Make a new, writable file with the times of `source`, which build tools go by."""
    mode = status.st_mode & 0o777 | stat.S_IWUSR
    with (
        io.FileIO(source) as original,
        io.FileIO(target, "x", opener=lambda name, flags: os.open(name, flags, mode)) as new,
    ):
        while os.sendfile(new.fileno(), original.fileno(), None, 2**30):
            pass
        os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):  # made read-only, or nested deeper than Python goes
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True)
        if subprocess.run(["rm", "-rf", path], capture_output=True).returncode:
            raise OSError(f"cannot remove {path}") from None


def is_within(path: str, roots: tuple[str, ...]) -> bool:
    """Whether a normalised path is one of `roots` or below one."""
    return any(path == root or path.startswith(root + "/") for root in roots)
