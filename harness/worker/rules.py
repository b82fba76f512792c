"""The rules that can be checked only inside the worker. Values and times are judged by the harness."""

import time
from operator import attrgetter
from types import SimpleNamespace
from typing import Literal

import torch

from harness.worker import layout
from harness.worker.protocol import Form, Slot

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


def plain_output(output: object, room: int) -> tuple[Form, list[tuple[Slot, torch.Tensor]]]:
    """Its form and its tensors, which must fit in `room` bytes."""
    try:
        form, tensors = layout.describe(output, exactly=False)
    except layout.CannotTravel as error:
        if error.kind is torch.Tensor:
            raise BrokenRule("wrong", "it returned a sparse or nested tensor") from None
        if issubclass(error.kind, torch.Tensor):
            message = f"it returned a tensor subclass, {error}, which can compute after the call"
            raise BrokenRule("rejected", message) from None
        raise BrokenRule("wrong", f"it returned {error}, not a tensor") from None
    if tensors and tensors[-1][0].end > room:
        found = ", ".join(f"{slot.dtype} of shape {list(slot.shape)}" for slot, _ in tensors[:4])
        raise BrokenRule("wrong", f"the output is more than twice the size of the right one: {found}")
    return form, tensors
