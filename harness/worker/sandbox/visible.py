"""What a worker may read: the system, the toolchains and importable code. Everything else is out of its sight."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.worker.sandbox.files import is_within

_PREFIX_PARTS = "bin sbin lib* include share *-linux-gnu pyvenv.cfg ssl targets nvvm llvm amdgcn"
_SYSTEM = {
    "/": "bin sbin lib* sys",
    "/usr": "local",
    "/nix": "store",
    "/run": "opengl-driver",
    "/opt": "rocm* amdgpu* cuda* nvidia intel rh",
    "/etc": "ld.so.* alternatives passwd group nsswitch.conf hosts localtime *-release debian_version mime.types "
    "python3* OpenCL crypto-policies ssl/openssl.cnf ssl/certs",
}
_DEVICES = "null zero full random urandom nvidia* kfd dri dxg"
_COMPILERS = ("cc", "c++", "clang", "nvcc", "hipcc", "ninja")
_PATH_VARIABLES = (
    "PATH LD_LIBRARY_PATH LD_PRELOAD LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH CUDA_HOME CUDA_PATH "
    "ROCM_HOME ROCM_PATH HIP_PATH CK_DIR PYTHONPYCACHEPREFIX MXBENCH_READ"
)
_PATH_PREFIXES = ("TRITON_", "AITER_")  # any of these may name a tool, a library or a tuning table
_NOT_INPUTS = ("TRITON_HOME", "TRITON_CACHE_DIR", "TRITON_DUMP_DIR")


@dataclass(frozen=True)
class Visible:
    paths: tuple[str, ...]  # real files and folders, none inside another
    links: dict[str, str]  # the symbolic links that lead to them
    listed: tuple[str, ...]  # folders on sys.path of which only a part is in `paths`

    @classmethod
    def survey(cls, modules: Iterable[str], cache: Path) -> "Visible":
        """Run in the fork server, so that it sees the workers' sys.path and environment."""
        private = _private_folders(cache)
        links: dict[str, str] = {}
        paths, listed = set(), set()
        wanted = [*_system(), *_packages(modules), *_named_in_environment()]
        for entry in (_resolve(Path(entry), links) for entry in sys.path):
            if os.path.isdir(entry) and (entry in private or not _is_installation(entry)):  # noqa: PTH112
                listed.add(str(entry))
                wanted += _importable(entry)
            else:
                wanted.append(entry)
        for path in wanted:
            paths |= set(map(str, _without(private, _resolve(path, links))))
        outermost: tuple[str, ...] = ()
        for name in sorted(paths):
            if not is_within(name, outermost):
                outermost += (name,)
        return cls(
            outermost,
            {link: target for link, target in links.items() if not is_within(link, outermost)},
            tuple(name for name in sorted(listed) if not is_within(name, outermost)),
        )


def devices() -> list[Path]:
    """Asked for each worker, because NVIDIA's nodes appear only when the GPU is first used."""
    return [path for path in _matching(Path("/dev"), _DEVICES) if path.exists()]


def _private_folders(cache: Path) -> set[Path]:
    """Folders that are never shown whole, even when PATH or sys.path names them or a parent."""
    starts = (Path.cwd(), Path(__file__).resolve())
    projects = {
        folder
        for start in starts
        for folder in (start, *start.parents)
        if any(os.path.lexists(folder / name) for name in (".git", ".env"))
    }
    return projects | {Path(name).resolve() for name in ("/", "/etc", "/tmp", "/home/runner", Path.home(), cache)}


def _system() -> Iterator[Path]:
    for folder, patterns in _SYSTEM.items():
        yield from _matching(Path(folder), patterns)
    compilers = filter(None, map(shutil.which, (*_COMPILERS, os.environ.get("CC", ""), os.environ.get("CXX", ""))))
    prefixes = {Path(tool).resolve().parent.parent for tool in compilers} - {Path.home() / ".local", Path.home()}
    for prefix in prefixes | {Path("/usr"), Path(sys.prefix), Path(sys.base_prefix)}:
        yield from _matching(prefix, _PREFIX_PARTS)
    yield Path(sys.executable)
    for file in Path("/etc/ld.so.conf.d").glob("*.conf"):
        yield from (Path(line) for line in file.read_text(errors="replace").splitlines() if line.startswith("/"))


def _packages(modules: Iterable[str]) -> Iterator[Path]:
    """Packages that are not found through sys.path: the harness itself, and editable installs."""
    for name in {module.partition(".")[0] for module in (*modules, __name__)}:
        if spec := importlib.util.find_spec(name):
            yield from map(Path, spec.submodule_search_locations or ())
    for name, finder in list(sys.modules.items()):
        if name.startswith("__editable__"):
            yield from map(Path, getattr(finder, "MAPPING", {}).values())


def _named_in_environment() -> Iterator[Path]:
    for name, value in os.environ.items():
        if name in _PATH_VARIABLES.split() or (name.startswith(_PATH_PREFIXES) and name not in _NOT_INPUTS):
            yield from (Path(part) for part in value.split(":") if part.startswith("/"))


def _is_installation(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or bool(_matching(folder, "*.dist-info"))


def _importable(folder: Path) -> list[Path]:
    return [
        path
        for path in _matching(folder, "[!.]*")
        if path.suffix in (".py", ".so", ".dist-info", ".egg-info") or os.path.lexists(path / "__init__.py")
    ]


def _without(private: set[Path], path: Path) -> Iterator[Path]:
    """`path`, or those parts of it that hold no private folder."""
    if path in private or not os.path.lexists(path):
        return
    if any(folder.is_relative_to(path) for folder in private):
        for child in _matching(path, "[!.]*"):
            yield from () if child.is_symlink() else _without(private, child)
    else:
        yield path


def _resolve(path: Path, links: dict[str, str], depth: int = 0) -> Path:
    """The real path, noting each link on the way."""
    real = Path("/")
    for part in path.absolute().parts[1:]:
        real = real.parent if part == ".." else real / part
        if os.path.islink(real) and depth < 40:  # noqa: PTH114 - Path.is_symlink raises where access is denied
            links[str(real)] = str(real.readlink())
            real = _resolve(real.parent / real.readlink(), links, depth + 1)
    return real


def _matching(folder: Path, patterns: str) -> list[Path]:
    try:
        return [path for pattern in patterns.split() for path in folder.glob(pattern)]
    except PermissionError:
        return []
