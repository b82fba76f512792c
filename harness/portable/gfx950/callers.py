"""Tells a submission's code from that of the libraries beneath it, which must go on seeing the machine as it is."""

import functools
import linecache
import os
import re
from pathlib import Path
from types import FrameType

import torch

import harness

PACKAGES = Path(torch.__file__).parent.parent
LIBRARIES = tuple(
    f"{folder}{os.sep}" for folder in (Path(harness.__file__).parent, PACKAGES / "torch", PACKAGES / "triton")
)
GPU_IMPORT = re.compile(r"^\s*(?:import|from)\s+(?:aiter|triton)\b|\bcpp_extension\b", re.MULTILINE)


def is_library(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(LIBRARIES)


@functools.cache
def needs_gpu(filename: str) -> bool:
    """Plain torch code may have a path for the CPU. A file that imports aiter or Triton has only the GPU's."""
    return not filename.startswith(LIBRARIES) and bool(GPU_IMPORT.search("".join(linecache.getlines(filename))))
