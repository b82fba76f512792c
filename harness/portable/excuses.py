"""Recognises an uncaught error that comes from how this machine differs from the leaderboard's."""

import re
import traceback

import torch

from harness.portable import absent, journal

_ON_ROCM = "Run this file on an MI355X with ROCm."
_RUNNER_FILES = re.compile(r"/opt/rocm|/dev/(kfd|dri)|/sys/|/tmp/aiter_configs|.*/(dist|site)-packages/|.*\.(so|co)$")
_RUNNER_PACKAGES = {"einops", "ninja", "pybind11", "yaml"}  # aiter's requirements, beyond ours
_BOARD_MODULES = {"eval", "reference", "utils"}
_NO_GPU_BUILD = re.compile(
    r"not compiled with (CUDA|ROCm)|not been compiled with|No CUDA GPUs|no NVIDIA driver|from rocminfo failed"
    r"|not implemented for 'Float[48]|from the 'CPU' backend|Invalid scaling configuration"
)
_DEMANDS_ROCM = re.compile(r"\b(ROCm|HIP|MI355X?)\b")

standing_in = False  # for aiter's kernels; set when that is so


def record(error: BaseException) -> None:
    if standing_in and (cause := _cause(error)):
        journal.doubt(cause)


def _cause(error: BaseException) -> str | None:
    if isinstance(error, OSError) and _RUNNER_FILES.match(str(error.filename)):
        return f"The submission needs {error.filename} as it is on the leaderboard's machine. {_ON_ROCM}"
    if isinstance(error, ModuleNotFoundError) and error.name in _RUNNER_PACKAGES:
        return f"The leaderboard has the package {error.name}. Install it here too."
    frames = traceback.extract_tb(error.__traceback__)
    if any(frame.name == "<module>" and frame.filename.endswith("/aiter/__init__.py") for frame in frames):
        return "aiter itself cannot be imported. Give --aiter a whole checkout of f3be04a, and check any patch to it."
    if isinstance(error, ImportError) and error.name in _BOARD_MODULES:
        return f"The `{error.name}` here has only the main parts of the leaderboard's."
    if isinstance(error, AttributeError) and absent.is_builtin_function(error.obj):
        return absent.lacking(f"the attribute {error.name} of a function")
    if type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
        return f"torch.compile failed on this machine's backend or its stand-ins for aiter. {_ON_ROCM}"
    missing_property = isinstance(error, AttributeError) and hasattr(error.obj, "multi_processor_count")
    reads_version = any("torch.version.hip" in line for line in traceback.format_tb(error.__traceback__, -1))
    if missing_property or reads_version or _NO_GPU_BUILD.search(str(error)):
        return f"torch {torch.__version__} lacks something that its ROCm build may have. {_ON_ROCM}"
    if type(error) in (AssertionError, RuntimeError) and _DEMANDS_ROCM.search(str(error)):
        return f"The submission demands ROCm. {_ON_ROCM}"
    return None
