"""What a user may choose about a run. Needs no torch."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from harness.compare import LOOKS
from harness.compare.runs import check_threshold
from harness.errors import UsageError
from harness.store.record import Mode

_DEVICE = re.compile(r"auto|cpu|(?:cuda|rocm|gpu)(?::[0-9]{1,3})?")
_A_WEEK = 7 * 24 * 3600


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None means the default for the device."""

    device: str = "auto"  # auto, cpu, cuda, rocm, or one card as in cuda:1
    timeout: float | None = None  # seconds, for the import and for each call
    budget: float | None = None  # seconds of sampling
    processes: int | None = None  # per candidate, where no comparison decides when to stop
    threshold: float = 0.01  # ratios this near 1 are the same
    seed: int | None = None
    reuse: bool = False  # time one input again and again, as the leaderboard's benchmark mode does
    profile: bool = False
    thorough: bool = False  # always so on a GPU
    aiter: Path | None = None
    compile_for: str | None = None
    sandbox: bool = True

    def __post_init__(self) -> None:
        for name, seconds in (("timeout", self.timeout), ("budget", self.budget)):
            if seconds is not None and (math.isnan(seconds) or not 0 < seconds <= _A_WEEK):
                raise UsageError(f"--{name} must be more than 0 seconds and at most a week, not {seconds:g}")
        if self.processes is not None and not 1 <= self.processes <= LOOKS[-1]:
            raise UsageError(f"--processes must be from 1 to {LOOKS[-1]}, not {self.processes}")
        if self.compile_for not in (None, "gfx950"):
            raise UsageError(f"--compile-for {self.compile_for!r} is unknown; the only target is gfx950")
        check_threshold(self.threshold)

    @property
    def mode(self) -> Mode:
        return "benchmark" if self.reuse else "ranked"

    def require_real_device(self) -> None:
        """For stored runs, `device` may be any part of a name. To measure, it may not."""
        if not _DEVICE.fullmatch(self.device.lower()):
            raise UsageError(f"--device {self.device!r} is not one of auto, cpu, cuda, rocm, or a card such as cuda:1")
