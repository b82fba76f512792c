"""Clocks, throttling and other users of a GPU, as far as its driver tells."""

import time
from contextlib import suppress

import pynvml
import torch

# Power cap, hardware slowdown, and the software and hardware thermal and power brakes.
_THROTTLE_REASONS = 0x04 | 0x08 | 0x20 | 0x40 | 0x80
_LOOKS, _PAUSE_SECONDS = 30, 0.1


class Telemetry:
    """For a device that tells nothing."""

    driver: str | None = None

    def clock(self) -> tuple[int | None, bool]:
        """The compute units' MHz, and whether they are being held back."""
        return None, False

    def other_processes(self) -> int:
        return 0

    def is_shared(self) -> bool:
        """Only meaningful before any worker has started. Those of the last command may take seconds to leave."""
        for _ in range(_LOOKS):
            if not self.other_processes():
                return False
            time.sleep(_PAUSE_SECONDS)
        return True


class NvidiaTelemetry(Telemetry):
    def __init__(self, index: int) -> None:
        pynvml.nvmlInit()
        self._index = index
        self._handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{torch.cuda.get_device_properties(index).uuid}")
        self.driver = pynvml.nvmlSystemGetDriverVersion()

    def clock(self) -> tuple[int | None, bool]:
        with suppress(pynvml.NVMLError):
            reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle)
            return pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_SM), bool(reasons & _THROTTLE_REASONS)
        return super().clock()

    def other_processes(self) -> int:
        # Counted, because process ids mean nothing inside a container.
        with suppress(pynvml.NVMLError):
            users = pynvml.nvmlDeviceGetComputeRunningProcesses(self._handle)
            return max(0, len(users) - torch._C._cuda_hasPrimaryContext(self._index))  # type: ignore[attr-defined]
        return 0


class AmdTelemetry(Telemetry):
    def __init__(self, index: int) -> None:
        self._index = index
        self.driver = f"HIP {torch.version.hip}"

    def clock(self) -> tuple[int | None, bool]:
        with suppress(Exception):  # torch needs the optional amdsmi for this, whose errors share no base with its own
            return int(torch.cuda.clock_rate(self._index)), False
        return super().clock()

    def other_processes(self) -> int:
        with suppress(Exception):
            return int(torch.cuda.utilization(self._index) > 10)
        return 0


def telemetry_for(kind: str, index: int) -> Telemetry:
    if kind == "cuda":
        with suppress(pynvml.NVMLError):
            return NvidiaTelemetry(index)
    return AmdTelemetry(index) if kind == "rocm" else Telemetry()
