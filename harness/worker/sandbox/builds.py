"""Compile caches that outlive a worker and reach only workers of the same submission.

Each worker has a slot to itself, where compilers write directly. Finished builds are also copied to a shared slot
that no worker can see, and from there to the submission's other slots.
"""

import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from harness.worker.sandbox import slots
from harness.worker.sandbox.files import remove, walk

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


class Builds:
    def __init__(self, cache: Path, key: str) -> None:
        self.slot = slots.Slot.first_free(cache, key)
        self.path = self.slot.path / "builds"
        self._shared = slots.folder(cache, f"{key}-shared")
        for name in {*VARIABLES.values(), *HOME_FOLDERS, AITER_MODULES}:
            (self.path / name).mkdir(parents=True, exist_ok=True)

    def fetch(self, seen_at: Path) -> None:
        """Bring in what other workers have built. `seen_at` is where this worker will find the folder."""
        for build in self._exchange(self._shared, self.path, set()):
            for group in (self.path / build).glob("__grp__*"):  # Triton lists a kernel's files by absolute path
                try:
                    names = json.loads(group.read_text())["child_paths"]
                    group.write_text(json.dumps({"child_paths": {name: f"{seen_at}/{build}/{name}" for name in names}}))
                except (ValueError, LookupError, TypeError):
                    group.unlink()

    def release(self) -> None:
        """Share what this worker finished, and free the slot."""
        try:
            size, unfinished = self._tidy()
            self._exchange(self.path, self._shared, unfinished)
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
            if stat.S_ISDIR(status.st_mode):
                if ~status.st_mode & stat.S_IRWXU:
                    (self.path / name).chmod(0o700)
            elif name.endswith("/lock") or "/" not in name or not stat.S_ISREG(status.st_mode):
                (self.path / name).unlink()
                unfinished.add(name.removesuffix("/lock"))
            else:
                size += status.st_size
        return size, unfinished

    def _exchange(self, source: Path, target: Path, leave: set[str]) -> set[str]:
        """Copy the builds that `target` lacks, and return their names."""
        if not _builds(source) - _builds(target) - leave:
            return set()
        shared = slots.Slot(self._shared, wait=True)
        missing = _builds(source) - _builds(target) - leave
        try:
            for build in missing:
                (target / build).parent.mkdir(exist_ok=True)
                if (source / build).is_dir():
                    shutil.copytree(source / build, target / build, symlinks=True)
                else:
                    shutil.copy2(source / build, target / build, follow_symlinks=False)
        except OSError:
            for build in missing:
                remove(target / build)
            missing = set()
        shared.release()
        return missing


def _builds(folder: Path) -> set[str]:
    found = set()
    for tool in _SHARED:
        with suppress(OSError):
            found |= {f"{tool}/{name}" for name in os.listdir(folder / tool)}  # noqa: PTH208 - may be thousands
    return found
