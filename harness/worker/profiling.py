"""Which kernels one call launches, and the time in each."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.profiler import ProfilerActivity, profile

from harness.store.record import KernelTime

_MOST_KERNELS = 200
_LONGEST_NAME = 200


@contextmanager
def profiled(device: torch.device, kernels: list[KernelTime]) -> Iterator[None]:
    """Fills `kernels`, slowest first. On a CPU they are torch's operators."""
    on_cpu = device.type == "cpu"
    with profile(activities=[ProfilerActivity.CPU if on_cpu else ProfilerActivity.CUDA]) as profiler:
        yield
    for event in profiler.key_averages():
        if us := event.self_cpu_time_total if on_cpu else event.self_device_time_total:
            kernels.append(KernelTime(name=event.key[:_LONGEST_NAME], launches=event.count, us=us))
    kernels.sort(key=lambda kernel: -kernel.us)
    del kernels[_MOST_KERNELS:]
