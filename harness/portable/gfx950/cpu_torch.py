"""Lands "cuda" tensors and torch.cuda calls on the CPU.

Only the functions that name a device are wrapped. A torch function mode would be shorter, but slows every operation.
"""

import contextlib
import functools
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
from torch.utils._device import DeviceContext, _device_constructors

from harness.portable import journal
from harness.portable.gfx950 import patching, target
from harness.portable.gfx950.callers import needs_gpu
from harness.portable.journal import UnsupportedError

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
FACTORIES = (
    *("arange", "as_tensor", "asarray", "empty_permuted", "empty_strided", "eye", "linspace", "logspace", "normal"),
    *("randperm", "scalar_tensor", "tensor", "tril_indices", "triu_indices"),
    *(name + like for name in ("empty", "full", "ones", "rand", "randint", "randn", "zeros") for like in ("", "_like")),
)
TENSOR_FACTORIES = ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros")
PROPERTIES = SimpleNamespace(
    name=target.NAME,
    gcnArchName=target.ARCH,
    L2_cache_size=target.L2_BYTES,
    major=9,
    minor=5,
    multi_processor_count=target.COMPUTE_UNITS,
    shared_memory_per_block=target.LDS_BYTES,
    total_memory=target.MEMORY_BYTES,
    warp_size=target.WAVE,
)


def landed(device: Any) -> Any:
    if isinstance(device, torch.device):
        return CPU if device.type == "cuda" else device
    return CPU if type(device) is int or (isinstance(device, str) and device.startswith("cuda")) else device


def nothing(*args: Any, **kwargs: Any) -> None:
    """Work on a CPU is over when its call returns, so there is nothing to wait for or to record."""


class Event:
    synchronize = wait = nothing

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.seconds = 0.0

    def record(self, stream: Any = None) -> None:
        self.seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: "Event") -> float:
        return 1e3 * (end.seconds - self.seconds)


class Stream(contextlib.nullcontext):
    __init__ = synchronize = wait_event = wait_stream = nothing
    enter_result = None
    cuda_stream = 0
    device = CPU

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


class Generator(torch.Generator):
    def __new__(cls, device: Any = "cpu") -> "Generator":
        return super().__new__(cls, landed(device))  # type: ignore[call-arg]


def no_graphs(*args: Any, **kwargs: Any) -> NoReturn:
    raise UnsupportedError("CUDA and HIP graphs cannot be captured on a CPU. Run this file on a GPU.")


def returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


CUDA = {
    **dict.fromkeys(["init", "set_device", "set_stream", "synchronize", "reset_peak_memory_stats", "_sleep"], nothing),
    "set_per_process_memory_fraction": nothing,
    **dict.fromkeys(["device", "stream"], returning(contextlib.nullcontext())),
    **dict.fromkeys(["current_stream", "default_stream"], returning(Stream())),
    **dict.fromkeys(["CUDAGraph", "graph", "graph_pool_handle", "make_graphed_callables"], no_graphs),
    "Event": Event,
    "Stream": Stream,
    "current_device": returning(0),
    "get_device_capability": returning((PROPERTIES.major, PROPERTIES.minor)),
    "get_device_name": returning(target.NAME),
    "get_device_properties": returning(PROPERTIES),
    "is_current_stream_capturing": returning(False),
    "mem_get_info": returning((target.MEMORY_BYTES, target.MEMORY_BYTES)),
}


def on_cpu(factory: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(factory)
    def make(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = landed(kwargs["device"])
        kwargs.pop("pin_memory", None)
        return factory(*args, **kwargs)

    return make


def for_gpu_code(original: Callable[..., Any], stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """Answer as a GPU would, but only to code that has no use for the truth."""

    def answer(*args: Any, **kwargs: Any) -> Any:
        return (stand_in if needs_gpu(sys._getframe(1).f_code.co_filename) else original)(*args, **kwargs)

    return answer


def eagerly(model: Any = None, **options: Any) -> Any:
    """Inductor's CPU backend says nothing about its GPU one, and it would trace into the stand-ins."""
    journal.doubt("torch.compile was skipped, and the code ran eagerly. Run this file on a GPU to compile it.")
    return eagerly if model is None else model


def install() -> None:
    _device_constructors()  # torch remembers these, and must remember the real ones
    for owner, names in ((torch, FACTORIES), (torch.Tensor, TENSOR_FACTORIES)):
        for name in names:
            patching.replace(owner, name, on_cpu(getattr(owner, name)))
    to = on_cpu(torch.Tensor.to)
    patching.around(torch.Tensor, "to")(lambda _, tensor, *args, **kwargs: to(tensor, *map(landed, args), **kwargs))
    for name in ("cuda", "pin_memory", "record_stream"):
        patching.around(torch.Tensor, name)(lambda _, tensor, *args, **kwargs: tensor)
    patching.replace(torch, "Generator", Generator)
    patching.around(DeviceContext, "__init__")(lambda original, context, device: original(context, landed(device)))

    for name, stand_in in CUDA.items():
        # torch.compile files torch's functions by identity, so each name needs an object of its own.
        patching.replace(torch.cuda, name, stand_in if isinstance(stand_in, type) else functools.partial(stand_in))
    for name in ("mark", "range_push", "range_pop"):
        patching.replace(torch.cuda.nvtx, name, functools.partial(nothing))
    patching.replace(torch.backends.cuda, "preferred_blas_library", functools.partial(nothing))
    patching.replace(torch._C, "_cuda_getCurrentRawStream", returning(Stream.cuda_stream))
    for name, answer in {"is_available": True, "device_count": 1}.items():
        patching.replace(torch.cuda, name, for_gpu_code(getattr(torch.cuda, name), returning(answer)))
    for name, value in {"is_cuda": True, "device": GPU}.items():
        patching.replace(
            torch.Tensor, name, property(for_gpu_code(getattr(torch.Tensor, name).__get__, returning(value)))
        )
    patching.replace(torch, "compile", for_gpu_code(torch.compile, eagerly))
    patching.replace(torch.Tensor, "get_device", for_gpu_code(torch.Tensor.get_device, returning(0)))
