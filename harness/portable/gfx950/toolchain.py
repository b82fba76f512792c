"""Names the gap when a submission reaches for ROCm's tools, a package index or the network.

This explains; it does not confine. That is the sandbox's job.
"""

import ctypes
import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import torch

from harness.portable import hooks
from harness.portable.gfx950 import patching
from harness.portable.gfx950.callers import asked_by
from harness.portable.journal import UnsupportedError

ON_ROCM = "Run this file on an MI355X with ROCm."
OFFLINE = "Submissions run offline: install what it needs beforehand, and take the download out."
ROCM_LIBRARY = re.compile(r"lib(amdhip64|hiprtc|hsa-runtime|hipblas|rocblas|amd_comgr|rocm_smi|amd_smi)")
ROCM_COMPILER = re.compile(r"hipcc|amdclang.*|clang-offload-bundler")
ROCM_TOOL = re.compile(r"roc(m|prof).*|hip(config|ify.*)|amd-smi|amdgpu-arch|offload-arch|llvm-.*|clang.*|ld\.lld")
DOWNLOAD = re.compile(
    r"(pip[\d.]*|conda|mamba|apt|apt-get) (-\S+ )*(install|download)\b"
    r"|git (-C \S+ |-\S+ )*(clone|fetch|pull|submodule)\b|(curl|wget)\b"
)
# What may stand before the program that a command really runs.
PREFIX = re.compile(r"^((\w+=\S*|sudo|env|nice|timeout \S+|uv|python[\d.]* (-\S+ )*-m|(ba)?sh -\w*c) )*")
PROBING_PACKAGES = {"aiter", "csrc", "torch", "triton"}  # they look for ROCm's tools, and do without them
EXTENSIONS = "torch.utils.cpp_extension"
MODULES = {
    "triton": "Triton is not installed. Install it with `pip install 'triton>=3.6,<3.7'`.",
    "hip": f"HIP's Python bindings need ROCm. {ON_ROCM}",
    "amdsmi": f"amdsmi needs ROCm. {ON_ROCM}",
}


class MissingModuleError(UnsupportedError, ImportError):
    """Caught wherever the module's absence would be."""


class MissingFileError(UnsupportedError, OSError):
    """Caught wherever a program's or a library's absence would be."""


def refuse_sources(*args: Any, **kwargs: Any) -> NoReturn:
    raise UnsupportedError(f"The submission compiles its own HIP or C++ source. {ON_ROCM}")


def refuse_extensions(module: ModuleType) -> None:
    for name in ("load", "load_inline"):
        patching.replace(module, name, refuse_sources)


def vet_command(command: Any) -> None:
    line = os.fsdecode(command) if isinstance(command, str | bytes | os.PathLike) else " ".join(map(str, command))
    for part in re.split(r"[;&|\n(]", line):
        paths = [word.strip("'\"") for word in part.split()]
        bare = PREFIX.sub("", " ".join(Path(path).name or path for path in paths))
        if not bare:
            continue
        program, path = bare.split()[0], paths[-len(bare.split())]
        if download := DOWNLOAD.match(bare):
            raise UnsupportedError(f"The submission runs `{download[0]}`. {OFFLINE}")
        missing = (ROCM_TOOL.fullmatch(program) or path.startswith("/opt/rocm")) and not shutil.which(path)
        if ROCM_COMPILER.fullmatch(program) or (missing and not asked_by(PROBING_PACKAGES)):
            raise MissingFileError(f"The submission runs {program}, which is part of ROCm. {ON_ROCM}")


def require_module(name: str) -> None:
    """torch probes for these modules and copes without them. A submission that imports one does not."""
    if name in MODULES and not PathFinder.find_spec(name) and not asked_by({"harness", "torch", "triton"}):
        raise MissingModuleError(MODULES[name])


def install() -> None:
    finder = hooks.Hooks()
    finder.find(require_module)
    finder.after(re.escape(EXTENSIONS), refuse_extensions)  # importing it now is slow, and may wake the GPU's driver
    patching.add_finder(finder)
    if EXTENSIONS in sys.modules:
        refuse_extensions(sys.modules[EXTENSIONS])
    patching.replace(torch.cuda, "_compile_kernel", refuse_sources)

    @patching.around(subprocess.Popen, "__init__")
    def popen(original: Callable[..., None], process: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
        process._child_created = False  # read by its finaliser
        vet_command(args)
        original(process, args, *rest, **kwargs)

    @patching.around(os, "system")
    def system(original: Callable[..., int], command: str) -> int:
        vet_command(command)
        return original(command)

    @patching.around(ctypes.CDLL, "__init__")
    def load_library(original: Callable[..., None], library: Any, name: Any, *rest: Any, **kwargs: Any) -> None:
        if found := ROCM_LIBRARY.search(str(name)):
            raise MissingFileError(f"The submission loads {found[0]}, which is part of ROCm. {ON_ROCM}")
        original(library, name, *rest, **kwargs)

    def look_up(host: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise MissingFileError(f"The submission connects to {host}. {OFFLINE}")

    patching.replace(socket, "getaddrinfo", look_up)
