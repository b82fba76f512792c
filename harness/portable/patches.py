"""Notices a submission reaching for aiter source that will not run here."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from harness.portable import absent, journal
from harness.portable.gfx950 import patching

_RUNNER_ROOT = Path("/home/runner/aiter")
_COMPILED = (".cu", ".cuh", ".cpp", ".h", ".hpp", ".co", ".so")
# These open files for their caller. The sandbox is one of them, because it wraps `open`.
_FILE_HELPERS = {
    *("codecs", "fileinput", "glob", "harness", "inspect", "linecache", "os", "pandas", "pathlib", "shutil"),
    *("subprocess", "tokenize"),
}
_EDITORS = re.compile(r"\b(sed\W+-i|patch|cp|mv|tee)\b")
_LIBRARIES = {*sys.stdlib_module_names, "aiter", "torch", "triton"}


def watch(root: Path, *, real: bool) -> None:
    prefixes = (f"{root}/", f"{_RUNNER_ROOT}/")

    def consider(target: object, writes: bool) -> None:
        path = str(os.path.normpath(target)) if isinstance(target, str | os.PathLike) else ""
        asked = path.startswith(prefixes) and _by_submission(sys._getframe(1))
        if asked and (reason := _objection(root, Path(path), writes, real)):
            journal.doubt(reason)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            targets, writes = arguments[:1], arguments[2] & os.O_ACCMODE != os.O_RDONLY
        elif event == "os.rename":
            targets, writes = arguments[1:2], True
        elif event in ("os.listdir", "os.scandir"):
            targets, writes = arguments[:1], False
        elif event in ("os.system", "subprocess.Popen"):
            command = repr(arguments[:2])
            targets, writes = tuple(re.findall(r"/[\w/.-]+", command)), bool(_EDITORS.search(command))
        else:
            return
        for target in targets:
            consider(target, writes)

    def probe(original: Callable[..., bool], *args: Any, **kwargs: Any) -> bool:
        """A careful patch looks for its file first, and gives up without opening anything."""
        found = original(*args, **kwargs)
        if not found and args and str(args[0]).endswith(".py"):
            consider(args[0], writes=False)
        return found

    sys.addaudithook(audit)
    if not real:
        for owner, name in ((os.path, "exists"), (os.path, "isfile"), (Path, "exists"), (Path, "is_file")):
            patching.around(owner, name)(probe)


def _by_submission(frame: FrameType | None) -> bool:
    """Imports and tracebacks read source too."""
    while frame and _package(frame) in _FILE_HELPERS:
        frame = frame.f_back
    return frame is not None and _package(frame) not in _LIBRARIES


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _objection(root: Path, path: Path, writes: bool, real: bool) -> str | None:
    if not path.is_relative_to(root):
        shown = _RUNNER_ROOT / "aiter"
        if not (shown.exists() and shown.samefile(root / "aiter")):
            return f"{path} is not the aiter in use, which this sandbox cannot show at {_RUNNER_ROOT}."
        root = _RUNNER_ROOT
    name = str(path.relative_to(root))
    compiled = name.startswith(("csrc/", "hsa/", "3rdparty/")) or name.endswith(_COMPILED)
    if not real:
        # A patch that does not find its text writes nothing, so reading is the only sign of it.
        if compiled or path.suffix == ".py" or not (path.parent if writes else path).exists():
            return absent.lacking(f"AMD's own {name}, which the submission looked for")
    elif writes and compiled:
        return f"The edit to {name} concerns a compiled kernel, which only ROCm builds."
    elif writes and name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") in sys.modules:
        return f"{name} was edited after its import. Only the leaderboard, which loads a file twice, sees such an edit."
    return None
