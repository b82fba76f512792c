"""Compile caches that outlive a worker and reach only workers of the same submission.

Each worker has a slot to itself, where compilers write directly. Finished builds are also copied to a shared slot
that no worker can see, and from there to the submission's other slots.
"""

import json
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from harness.worker.sandbox import slots
from harness.worker.sandbox.files import copy, remove, walk

VARIABLES = {
    "TRITON_CACHE_DIR": "triton",
    "TORCH_EXTENSIONS_DIR": "extensions",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "CUDA_CACHE_PATH": "cuda",
    "XDG_CACHE_HOME": "other",
}
HOME_FOLDERS = (".aiter", ".flydsl")  # compile caches with a fixed place in the home folder
AITER_MODULES = "aiter"
_SHARED = ("triton", "extensions", AITER_MODULES)  # each entry of these is one build, complete in itself
_LOCK = re.compile(r"lock|lock_.*|.*\.lock")  # the names that torch and aiter wait on without a time limit


class Builds:
    def __init__(self, cache: Path, key: str) -> None:
        self.slot = slots.Slot.first_free(cache, key)
        self.path = self.slot.path / "builds"
        self._shared = slots.folder(cache, f"{key}-shared")
        for name in {*VARIABLES.values(), *HOME_FOLDERS, AITER_MODULES}:
            (self.path / name).mkdir(parents=True, exist_ok=True)

    def fetch(self, seen_at: Path) -> None:
        """Bring in what other workers have built. `seen_at` is where this worker will find the folder."""
        if not _lacking(self._shared, self.path):
            return
        with slots.reading(self._shared) as whole:
            fetched = _copy(self._shared, self.path, _lacking(self._shared, self.path)) if whole else set()
        for build in fetched:
            for group in (self.path / build).glob("__grp__*"):  # Triton lists a kernel's files by absolute path
                try:
                    names = json.loads(group.read_text())["child_paths"]
                    group.write_text(json.dumps({"child_paths": {name: f"{seen_at}/{build}/{name}" for name in names}}))
                except (OSError, ValueError, LookupError, TypeError, RecursionError):
                    remove(group)

    def release(self) -> None:
        """Share what this worker finished, and free the slot."""
        try:
            size, unfinished = self._tidy()
            if _lacking(self.path, self._shared) - unfinished:
                shared = slots.Slot(self._shared, wait=True)
                _copy(self.path, self._shared, _lacking(self.path, self._shared) - unfinished)
                shared.release()
            if size:
                self.slot.release(size=size)
                return
        except OSError:
            pass  # a cache is never worth a result
        self.slot.discard()

    def _tidy(self) -> tuple[int, set[str]]:
        """Remove the locks of killed builds, which would hang the next, and whatever is not a plain file or folder."""
        size, unfinished = 0, set()
        self.path.chmod(0o700)
        for name, status in walk(self.path):
            folder, _, base = name.rpartition("/")
            if stat.S_ISDIR(status.st_mode):
                if ~status.st_mode & stat.S_IRWXU:
                    (self.path / name).chmod(0o700)
            elif not folder or _LOCK.fullmatch(base) or not stat.S_ISREG(status.st_mode):
                (self.path / name).unlink()
                unfinished.add(folder)
            else:
                size += status.st_size
        return size, unfinished


def _copy(source: Path, target: Path, builds: set[str]) -> set[str]:
    """Copy each build whole or not at all. Returns those that arrived."""
    arrived = set()
    for build in builds:
        try:
            (target / build).parent.mkdir(exist_ok=True)
            parts = ((f"{build}/{name}", status) for name, status in walk(source / build))
            for name, status in [(build, (source / build).lstat()), *parts]:
                if stat.S_ISDIR(status.st_mode):
                    (target / name).mkdir()
                elif stat.S_ISREG(status.st_mode):
                    copy(f"{source}/{name}", f"{target}/{name}", status)
            arrived.add(build)
        except OSError:
            remove(target / build)
    return arrived


def _lacking(source: Path, target: Path) -> set[str]:
    return _builds(source) - _builds(target)


def _builds(folder: Path) -> set[str]:
    found = set()
    for tool in _SHARED:
        with suppress(OSError):
            found |= {f"{tool}/{name}" for name in os.listdir(folder / tool)}  # noqa: PTH208 - may be thousands
    return found
