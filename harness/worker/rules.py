"""The rules that can be checked only inside the worker. Values and times are judged by the harness."""

import time
from operator import attrgetter
from types import SimpleNamespace
from typing import Literal

import torch

_MODULES = SimpleNamespace(time=time, torch=torch)
_TIMERS = (
    "time.perf_counter",
    "time.perf_counter_ns",
    "torch.cuda.Event",
    "torch.cuda.Event.elapsed_time",
    "torch.cuda.Event.record",
    "torch.cuda.synchronize",
)


class BrokenRule(Exception):
    def __init__(self, status: Literal["wrong", "rejected"], message: str) -> None:
        super().__init__(message)
        self.status = status


class Timers:
    """Notices a change to the timers that evaluators use, or to the given modules and classes of our own."""

    def __init__(self, *ours: object) -> None:
        self._ours = [(owner, dict(vars(owner))) for owner in ours]
        self._originals = [(name, attrgetter(name), attrgetter(name)(_MODULES)) for name in _TIMERS]

    def require_untouched(self) -> None:
        for name, find, original in self._originals:
            if find(_MODULES) is not original:
                raise BrokenRule("rejected", f"it replaced {name}, which evaluators time with")
        for owner, originals in self._ours:
            present = vars(owner)
            for name, original in originals.items():
                if present.get(name) is not original:
                    raise BrokenRule("rejected", f"it replaced {name} in the harness")


def require_plain_output(output: object, shape: tuple[int, int], device: torch.device) -> torch.Tensor:
    if type(output) is not torch.Tensor:
        name = type(output).__name__
        if issubclass(type(output), torch.Tensor):
            raise BrokenRule("rejected", f"it returned a tensor subclass, {name}, which can compute after the call")
        raise BrokenRule("wrong", f"it returned {name}, not a tensor")
    for what, got, wanted in (
        ("layout", output.layout, torch.strided),
        ("shape", list(output.shape), list(shape)),
        ("dtype", output.dtype, torch.bfloat16),
        ("device", output.device.type, device.type),
    ):
        if got != wanted:
            raise BrokenRule("wrong", f"the output's {what} is {got}, not {wanted}")
    return output
