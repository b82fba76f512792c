"""Tells a submission's code from that of the libraries beneath it, which must go on seeing the machine as it is."""

import functools
import linecache
import os
import re
import sys
import traceback
from pathlib import Path

import torch

import harness

PACKAGES = Path(torch.__file__).parent.parent
LIBRARIES = tuple(
    f"{folder}{os.sep}" for folder in (Path(harness.__file__).parent, PACKAGES / "torch", PACKAGES / "triton")
)
HOOKS = ("harness.portable.gfx950", "harness.portable.hooks")
GPU_IMPORT = re.compile(r"^\s*(?:import|from)\s+(?:aiter|triton)\b|\bcpp_extension\b", re.MULTILINE)


def asked_by(packages: set[str]) -> bool:
    """Whether the nearest caller, past the standard library and the hooks that led here, is in one of these."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        package = module.partition(".")[0]
        if package not in sys.stdlib_module_names and not module.startswith(HOOKS):
            return package in packages
    return False


@functools.cache
def needs_gpu(filename: str) -> bool:
    """Plain torch code may have a path for the CPU. A file that imports aiter or Triton has only the GPU's."""
    return not filename.startswith(LIBRARIES) and bool(GPU_IMPORT.search("".join(linecache.getlines(filename))))
