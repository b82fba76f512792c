"""A worker's private, writable view of an aiter tree: an overlay, or else a copy that is mended and reused."""

import hashlib
import os
import re
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UsageError
from harness.worker.sandbox import files, namespaces
from harness.worker.sandbox.slots import Slot

JIT = "aiter/jit"
_LEFT_OUT = re.compile(rf"(.*/)?(__pycache__|\.git|\.env)|{JIT}/build")
_BINARIES = (".co", ".so", ".a", ".o")  # most of a tree's bytes, so a copy links to them


@dataclass(frozen=True)
class SourceTree:
    """The user's tree, which nothing writes to."""

    root: Path
    members: tuple[str, ...]  # the entries of `root` that workers see
    fingerprint: str  # changes with any file
    owners: frozenset[int]

    @classmethod
    def at(cls, root: Path) -> "SourceTree":
        root = root.resolve()
        if not (root / "aiter").is_dir():
            raise UsageError(f"{root} holds no folder named aiter")
        names = sorted(path.name for path in root.iterdir() if not path.name.startswith("."))
        if any(name.endswith(".dist-info") for name in names):  # site-packages
            names = [name for name in names if name in ("aiter", "aiter_meta")]
        found = dict(files.walk(root, lambda name: name.partition("/")[0] not in names or _LEFT_OUT.fullmatch(name)))
        facts = sorted((name, s.st_size, s.st_ctime_ns) for name, s in found.items() if not stat.S_ISDIR(s.st_mode))
        fingerprint = hashlib.sha256(ascii((root, facts)).encode()).hexdigest()[:16]
        owners = frozenset(status.st_uid for status in found.values())
        return cls(root, tuple(name for name in names if name in found), fingerprint, owners)


class Overlay:
    """Costs the same for any size of tree. Only inside namespaces."""

    def __init__(self, tree: SourceTree, stage: Path) -> None:
        hidden = {path.name for path in tree.root.iterdir()} - set(tree.members)
        if tree.owners != {os.geteuid()}:
            raise PermissionError("an overlay cannot make another user's files writable")
        self.path, self._upper = stage / "aiter", stage / "upper"
        namespaces.overlay(tree.root, self._upper, self.path, hidden)
        for lock in self.path.glob(f"{JIT}/build/lock_*"):  # left by a build that the user killed
            lock.unlink()
        self._before = files.snapshot(self._upper)

    def changes(self) -> list[str]:
        return files.changes(self._before, files.snapshot(self._upper))

    def close(self) -> None:
        """It vanishes with the namespace."""


class Copy:
    """Made once for each worker that is alive at the same time, then kept in the cache."""

    def __init__(self, tree: SourceTree, cache: Path) -> None:
        self._tree = tree
        self.slot = Slot.first_free(cache, f"aiter-{tree.fingerprint}")
        self.path = self.slot.path / "aiter"
        self._before: files.Snapshot = self.slot.saved
        if not self._before:
            self.path.mkdir()
            for member in tree.members:
                self._place(member)
            self._before = files.snapshot(self.path)

    def changes(self) -> list[str]:
        return files.changes(self._before, self._snapshot())

    def close(self) -> None:
        """Undo the worker's changes. Call it only when all the worker's processes are gone."""
        changed = files.changes(self._before, self._snapshot(), folders=True)
        for name in changed:
            if (self.path / name).parent.is_dir():
                files.remove(self.path / name)
                if name in self._before:
                    self._place(name)
        after = self._snapshot() if changed else self._before
        self.slot.release(after, size=sum(facts[1] for facts in after.values() if facts[1:]))

    def _snapshot(self) -> files.Snapshot:
        self.path.chmod(0o700)
        return files.snapshot(self.path)

    def _place(self, name: str) -> None:
        source, target = self._tree.root / name, self.path / name
        if source.is_symlink():
            target.symlink_to(source.readlink())
        elif source.is_dir():
            target.mkdir()
            for child in source.iterdir():
                if not _LEFT_OUT.fullmatch(f"{name}/{child.name}"):
                    self._place(f"{name}/{child.name}")
        elif source.suffix in _BINARIES and self._tree.root != namespaces.AITER:  # where the copy would hide its source
            target.symlink_to(source)
        elif source.is_file():
            copy_writable(source, target)


def copy_writable(source: Path, target: Path) -> None:
    shutil.copy2(source, target)
    target.chmod(target.stat().st_mode | stat.S_IWUSR)


def offer_modules(view: Path, folder: Path, seen_at: Path) -> None:
    """Put compiled modules where aiter looks before it builds."""
    for module in folder.glob("*.so") if (view / JIT).is_dir() else ():
        (view / JIT / module.name).unlink(missing_ok=True)
        (view / JIT / module.name).symlink_to(seen_at / module.name)


def collect_modules(view: Path, changed: list[str], folder: Path) -> None:
    """Save the modules that aiter has built. One whose lock is still there may be half written."""
    for module in (view / name for name in changed if re.fullmatch(rf"{JIT}/[^/]+\.so", name)):
        locked = os.path.lexists(module.parent / "build" / f"lock_{module.stem}")
        if module.resolve() == module and module.is_file() and not locked and folder.resolve() == folder:
            files.remove(folder / module.name)
            shutil.copyfile(module, folder / module.name)
