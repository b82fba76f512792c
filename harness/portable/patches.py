"""Notices a submission reaching for aiter source that will not run here."""

import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any

from harness.portable import standing

_RUNNER_ROOT = "/home/runner/aiter"
_COMPILED = (".cu", ".cuh", ".cpp", ".h", ".hpp", ".co", ".so")
_FILE_HELPERS = {"codecs", "fileinput", "inspect", "linecache", "pathlib", "shutil", "tokenize"}
_LIBRARIES = {*sys.stdlib_module_names, "aiter", "harness", "pandas", "torch", "triton"}


def watch(root: Path, *, real: bool) -> None:
    prefixes = (f"{root}/", f"{_RUNNER_ROOT}/")

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            target, writes = arguments[0], arguments[2] & os.O_ACCMODE != os.O_RDONLY
        elif event == "os.rename":
            target, writes = arguments[1], True
        else:
            return
        if not isinstance(target, str | os.PathLike):
            return
        path = os.path.normpath(target)
        for prefix in prefixes:
            if path.startswith(prefix) and _by_submission(sys._getframe(1)):
                name = path.removeprefix(prefix)
                if not os.path.isdir(f"{prefix}aiter") or not os.path.samefile(f"{prefix}aiter", root / "aiter"):
                    standing.lost_patch(f"{path} is not the aiter in use, because this sandbox cannot show it there")
                elif reason := _real_objection(name, writes) if real else _builtin_objection(root, name, writes):
                    standing.lost_patch(reason)
                return

    sys.addaudithook(audit)


def _by_submission(frame: FrameType | None) -> bool:
    """Imports and tracebacks read source too."""
    while frame and _package(frame) in _FILE_HELPERS:
        frame = frame.f_back
    return frame is not None and _package(frame) not in _LIBRARIES


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_kernel_source(name: str) -> bool:
    return name.startswith(("csrc/", "hsa/", "3rdparty/")) or name.endswith(_COMPILED)


def _builtin_objection(root: Path, name: str, writes: bool) -> str | None:
    # A patch that does not find its text writes nothing, so reading is the only sign of it.
    if name.endswith(".py") or _is_kernel_source(name) or not (writes or (root / name).exists()):
        return (
            f"{name} was opened, but the built-in aiter does not have AMD's source; give a checkout with --aiter PATH"
        )
    return None


def _real_objection(name: str, writes: bool) -> str | None:
    if writes and _is_kernel_source(name):
        return f"the edit to {name} concerns a compiled kernel, which only ROCm builds"
    if writes and name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") in sys.modules:
        return f"{name} was edited after its import; the leaderboard loads a submission twice, and so sees the edit"
    return None
