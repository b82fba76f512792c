"""A worker's private, writable view of an aiter tree: an overlay, or else a copy that is mended and reused."""

# ruff: noqa: PTH102, PTH115, PTH211 - a copy places thousands of files, and Path is slow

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
_BUILD = f"{JIT}/build"  # workers start without it, and so without the locks of builds that the user killed
_LEFT_OUT = re.compile(rf"(.*/)?(__pycache__|\.git|\.env)|{_BUILD}")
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
        if (real := (root / JIT).resolve()) != root / JIT:  # a view would hold the link, and write through it
            raise UsageError(f"{root / JIT} leads to {real}; give the folder that really holds aiter")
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
        namespaces.overlay(tree.root, self._upper, self.path, hidden, emptied=_BUILD)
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
                self._restore(member)
            self._before = files.snapshot(self.path)

    def changes(self) -> list[str]:
        return files.changes(self._before, self._snapshot())

    def close(self) -> None:
        """Undo the worker's changes. Call it only when all the worker's processes are gone."""
        changed = files.changes(self._before, self._snapshot(), folders=True)
        mended: set[Path] = set()
        for name in changed:
            if mended.isdisjoint(Path(name).parents):  # else it is mended already, or its parent is now a link
                mended.add(Path(name))
                files.remove(self.path / name)
                if name in self._before:
                    self._restore(name)
        after = self._snapshot() if changed else self._before
        self.slot.release(after, size=sum(facts[1] for facts in after.values() if facts[1:]))

    def _snapshot(self) -> files.Snapshot:
        self.path.chmod(0o700)
        return files.snapshot(self.path)

    def _restore(self, name: str) -> None:
        """Copy one file or folder from the user's tree."""
        source = self._tree.root / name
        self._place(name, status := source.lstat())
        if stat.S_ISDIR(status.st_mode):
            for child, status in files.walk(source, lambda child: _LEFT_OUT.fullmatch(f"{name}/{child}")):
                self._place(f"{name}/{child}", status)

    def _place(self, name: str, status: os.stat_result) -> None:
        source, target = f"{self._tree.root}/{name}", f"{self.path}/{name}"
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(source), target)
        elif stat.S_ISDIR(status.st_mode):
            os.mkdir(target)
        elif name.endswith(_BINARIES) and self._tree.root != namespaces.AITER:  # where the copy would hide its source
            os.symlink(source, target)
        elif stat.S_ISREG(status.st_mode):
            files.copy(source, target, status)


def offer_modules(view: Path, folder: Path, seen_at: Path) -> None:
    """Put compiled modules where aiter looks before it builds."""
    for module in folder.glob("*.so") if (view / JIT).is_dir() else ():
        (view / JIT / module.name).unlink(missing_ok=True)
        (view / JIT / module.name).symlink_to(seen_at / module.name)


def collect_modules(view: Path, changed: list[str], folder: Path) -> None:
    """Save the modules that aiter has built. One whose lock is still there may be half written."""
    for module in (view / name for name in changed if re.fullmatch(rf"{JIT}/[^/]+\.so", name)):
        locked = os.path.lexists(view / _BUILD / f"lock_{module.stem}")
        if module.resolve() == module and module.is_file() and not locked and folder.resolve() == folder:
            files.remove(folder / module.name)
            shutil.copyfile(module, folder / module.name)
