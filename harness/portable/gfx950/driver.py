"""A Triton driver that reports an MI355X and has no device behind it."""

from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

from harness.portable.gfx950 import patching, target
from harness.portable.journal import UnsupportedError

TARGET = GPUTarget("hip", target.ARCH, target.WAVE)
PROPERTIES = {
    "arch": target.ARCH,
    "max_shared_mem": target.LDS_BYTES,
    "multiprocessor_count": target.COMPUTE_UNITS,
    "warpSize": target.WAVE,
}


class Driver:
    utils = SimpleNamespace(get_device_properties=lambda device: dict(PROPERTIES))

    def __init__(self, reported: GPUTarget) -> None:
        self.reported = reported

    def get_current_target(self) -> GPUTarget:
        return self.reported

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_device_interface(self) -> ModuleType:
        return torch.cuda

    def get_empty_cache_for_benchmark(self) -> None:
        """With `clear_cache`, this lets `do_bench` run. Its times are the interpreter's."""

    def clear_cache(self, cache: None) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnsupportedError(f"Triton's driver has no {name} without a GPU. Run this file on a GPU.")


def install(reported: GPUTarget = TARGET) -> None:
    patching.replace(triton.runtime.driver, "_active", Driver(reported))
