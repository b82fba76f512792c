"""One worker's private layer: made by its keeper, entered by the worker, then read back and removed by the keeper."""

import os
import re
import resource
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from harness.worker.sandbox import aiter_tree, builds, bytecode, files, landlock, linux, namespaces, seccomp
from harness.worker.sandbox.aiter_tree import JIT, Copy, Overlay, SourceTree
from harness.worker.sandbox.host import Host
from harness.worker.sandbox.namespaces import AITER, HOME
from harness.worker.sandbox.notes import Notes
from harness.worker.sandbox.redirect import Redirection

MOST_LISTED = 200
_AREAS = {
    "work": ".",
    "home": str(HOME),
    "tmp": "/tmp",
    "shm": "/dev/shm",
}  # private folders, and what results call them
_OURS = Path("/mxbench-worker")
_FIXED = {"home": HOME, "aiter": AITER, "tmp": Path("/tmp"), "shm": Path("/dev/shm")}
_INSIDE = _FIXED | {"work": _OURS / "work", "builds": _OURS / "builds"}
_CACHES = re.compile(
    r".*/(__pycache__|\.triton|\.nv|torchinductor_[^/]*|\.cache/(torch[^/]*|comgr|miopen))/.*"
    rf"|{AITER}/{JIT}/(build/.*|[^/]*\.so)|/tmp/aiter_configs/.*|/dev/shm/(sem\.|torch_|cuda\.|rocm_smi_).*"
)
_REFUSAL_IN_OUTPUT = re.compile(
    r"(?:create|touch|remove|write|open)[^/\n]{0,40}(/[^\s'\"’:]+)['\"’]?: (?:Permission denied|Read-only file system)"  # noqa: RUF001
)


class Enclosure:
    def __init__(self, host: Host, contents: dict[str, bytes], key: str, tree: SourceTree | None) -> None:
        self.notes = Notes()
        self._host, self._tree = host, tree
        self._mounted = host.mechanism == "namespaces"
        self._builds = builds.Builds(host.cache, host.build_key(key, tree.fingerprint if tree else ""))
        self._stage = host.cache / "stage" if self._mounted else self._builds.slot.path
        if self._mounted:
            namespaces.make_stage(self._stage, host.memory // 2)

        self._real = {area: self._stage / area for area in _AREAS}
        for folder in self._real.values():
            folder.mkdir()
        self._real["builds"] = self._builds.path
        self._aiter = self._view(tree) if tree else None
        if self._aiter:
            self._real["aiter"] = self._aiter.path
        self._seen = {area: _INSIDE[area] if self._mounted else path for area, path in self._real.items()}

        self._furnish(contents)
        if self._mounted:
            self._build_root()
        self._before = {area: files.snapshot(self._real[area]) for area in _AREAS}
        self._aiter_changes: list[str] = []

    def enter(self) -> Path | None:
        """Confine the calling process. Returns where it finds aiter."""
        os.close(self._builds.slot.lock)
        if isinstance(self._aiter, Copy):
            os.close(self._aiter.slot.lock)
        redirection = self._confine()
        os.chdir(self._seen["work"])
        sys.path.insert(0, str(self._seen["work"]))
        os.environ.update({name: str(self._seen["builds"] / tool) for name, tool in builds.VARIABLES.items()})
        os.environ.update(TMPDIR=str(self._seen["tmp"]), PWD=str(self._seen["work"]))
        for name in ("AITER_JIT_DIR", "TRITON_HOME"):
            os.environ.pop(name, None)
        if self._host.mechanism != "none":
            os.environ["HOME"] = str(self._seen["home"])
        tempfile.tempdir = None
        redirection.install()
        bytecode.use(bytecode.folder(self._host.cache), self.notes)
        return self._seen.get("aiter")

    def writes(self) -> list[str]:
        """The files that the worker wrote or deleted, by the names it knew them."""
        self._aiter_changes = self._aiter.changes() if self._aiter else []
        names = [f"{AITER}/{name}" for name in self._aiter_changes]
        for area, label in _AREAS.items():
            names += [f"{label}/{name}" for name in files.changes(self._before[area], files.snapshot(self._real[area]))]
        return _listing([name for name in names if not _CACHES.fullmatch(name)])

    def denied(self, output: str) -> list[str]:
        """The writes that were refused: Python's own, and those that another program complained of."""
        if self._host.mechanism == "none":
            return []
        return _listing(self.notes.read("denied") + _REFUSAL_IN_OUTPUT.findall(output))

    def keep_builds(self) -> None:
        """Call after `writes`. The submission's next worker finds these builds as soon as this returns."""
        try:
            for area in () if self._mounted else _AREAS:
                files.remove(self._real[area])
            if self._aiter:
                modules = self._builds.path / builds.AITER_MODULES
                aiter_tree.collect_modules(self._aiter.path, self._aiter_changes, modules)
        except OSError:
            self._builds.slot.discard()
        else:
            self._builds.release()

    def close(self) -> None:
        """The work that nobody waits for. Call it when all the worker's processes are gone."""
        if self._aiter:
            self._aiter.close()
        os.nice(19)
        sources = map(self._original, self.notes.read("compiled"))
        readable = self._readable()
        bytecode.add(bytecode.folder(self._host.cache), (p for p in sources if files.is_within(str(p), readable)))

    def _view(self, tree: SourceTree) -> Overlay | Copy:
        if self._mounted:
            with suppress(OSError):
                return Overlay(tree, self._stage)
        return Copy(tree, self._host.cache)

    def _furnish(self, contents: dict[str, bytes]) -> None:
        for name, content in contents.items():
            (file := self._real["work"] / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        self._builds.fetch(self._seen["builds"])
        for name in builds.HOME_FOLDERS:
            (self._real["home"] / name).symlink_to(self._seen["builds"] / name)
        if self._aiter:
            if users := os.environ.get("AITER_JIT_DIR"):
                aiter_tree.offer_modules(self._aiter.path, Path(users), Path(users))
            modules = builds.AITER_MODULES
            aiter_tree.offer_modules(self._aiter.path, self._builds.path / modules, self._seen["builds"] / modules)
            if not self._mounted:
                (self._real["home"] / AITER.name).symlink_to(self._aiter.path)

    def _readable(self) -> tuple[str, ...]:
        paths = self._host.visible.paths
        extra = [bytecode.folder(self._host.cache)]
        if self._tree:  # a copy links to its binaries
            extra += [self._tree.root / member for member in self._tree.members]
        return (*paths, *(str(path) for path in extra if not files.is_within(str(path), paths)))

    def _showing(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        """Leave out what the worker's own view of aiter takes the place of."""
        covered = tuple(str(AITER / member) for member in self._tree.members) if self._tree else ()
        return tuple(path for path in paths if not files.is_within(path, covered))

    def _other_names(self) -> dict[Path, Path]:
        """More places that lead to the private folders: programs also look the home folder up by user."""
        home = Path.home().resolve()
        return {Path("/var/tmp"): self._real["tmp"]} | ({home: self._real["home"]} if home.name else {})

    def _build_root(self) -> None:
        self._writable = self._other_names() | {self._seen[area]: folder for area, folder in self._real.items()}
        readable = self._showing(self._readable())
        namespaces.build_root(self._stage / "root", self._writable, readable, self._host.visible.links)

    def _confine(self) -> Redirection:
        host, seen = self._host, tuple(map(str, self._seen.values()))
        if host.mechanism == "none":
            with suppress(OSError):
                seccomp.install(seccomp.one_group())
            return Redirection({str(AITER): str(self._aiter.path)} if self._aiter else {}, (), None, self.notes)
        if self._mounted:
            os.chroot(self._stage / "root")
            linux.drop_privileges()
            seccomp.install(seccomp.for_namespaces())
            return Redirection({}, self._showing(self._readable()), tuple(map(str, self._writable)), self.notes)

        resource.setrlimit(resource.RLIMIT_FSIZE, (host.memory, host.memory))  # its private layer is on disk
        linux.drop_privileges()
        writable = list(self._real.values())
        if not any(Path(path).is_relative_to(_FIXED["shm"]) for path in (*self._readable(), str(Path.cwd()))):
            writable.append(_FIXED["shm"])  # where the C library keeps semaphores, unless the user's files lie there
        landlock.restrict(writable, self._readable(), host.visible.listed)
        seccomp.install(seccomp.for_landlock(host.harness))
        fixed = {place: self._real[area] for area, place in _FIXED.items() if area in self._real}
        moves = {str(place): str(folder) for place, folder in (self._other_names() | fixed).items()}
        stay = self._showing((*self._readable(), *host.visible.links, *seen))
        return Redirection(moves, stay, seen, self.notes)

    def _original(self, name: str) -> Path:
        """The user's file behind a module that the worker imported."""
        if self._tree and Path(name).is_relative_to(self._seen["aiter"]):
            return (self._tree.root / Path(name).relative_to(self._seen["aiter"])).resolve()
        return Path(name).resolve()


def _listing(names: list[str]) -> list[str]:
    """Sorted, bounded, and valid text whatever bytes the names held."""
    unique = sorted({os.fsencode(name).decode(errors="backslashreplace") for name in names})
    more = len(unique) - MOST_LISTED
    return unique[:MOST_LISTED] + [f"and {more} more"] * (more > 0)
