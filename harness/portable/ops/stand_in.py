"""What every stand-in for a kernel has in common."""

import functools
from collections.abc import Callable
from typing import NoReturn, ParamSpec, TypeVar

import torch

from harness.portable import absent, journal
from harness.portable.journal import UnsupportedError

P = ParamSpec("P")
R = TypeVar("R")


def stand_in(op: Callable[P, R]) -> Callable[P, R]:
    """Marks the call as portable. Like a compiled kernel, the op is blind to autograd and autocast."""

    @functools.wraps(op)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        journal.current().portable_ops = True
        absent.report_replacements()
        with torch.no_grad(), torch._C._DisableAutocast():
            return op(*args, **kwargs)

    return run


def cannot_tell(what: str) -> NoReturn:
    raise UnsupportedError(f"{what}. Only the real kernel can settle the result, so run this on ROCm.")


def refuse_graph_capture(tensor: torch.Tensor) -> None:
    if tensor.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("Portable MoE ops wait for the device, which graph capture forbids. Run this on ROCm.")
