"""What a user may choose about a run. Needs no torch."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from harness.compare import LOOKS
from harness.compare.runs import check_threshold
from harness.errors import UsageError
from harness.store.record import Mode

_CARD = re.compile(r"(cuda:|rocm:|gpu:)?([0-9]{1,3})")
_MOST_SEEDS = 1_000_000
_A_WEEK = 7 * 24 * 3600


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None means the default for the device."""

    device: str = "auto"  # auto, cpu, cuda, rocm, all, or cards as in cuda:0,1
    ray: str | None = None  # the address of a cluster to measure on
    timeout: float | None = None  # seconds, for the import and for each call
    budget: float | None = None  # seconds of sampling
    processes: int | None = None  # per candidate, where no comparison decides when to stop
    threshold: float = 0.01  # ratios this near 1 are the same
    seed: int | None = None
    seeds: int | None = None  # ordinary inputs to check on each shape, besides the probes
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
        if self.seeds is not None and not 1 <= self.seeds <= _MOST_SEEDS:
            raise UsageError(f"--seeds must be from 1 to {_MOST_SEEDS:,}, not {self.seeds}")
        if self.compile_for not in (None, "gfx950"):
            raise UsageError(f"--compile-for {self.compile_for!r} is unknown; the only target is gfx950")
        check_threshold(self.threshold)

    @property
    def mode(self) -> Mode:
        return "benchmark" if self.reuse else "ranked"

    def devices(self) -> list[str]:
        """For stored runs, `device` may be any part of a name. To measure, it may not."""
        names = [name.strip() for name in self.device.lower().split(",")]
        if len(names) == 1 and names[0] in ("auto", "all", "cpu", "cuda", "rocm", "gpu"):
            return names
        if not all(cards := [_CARD.fullmatch(name) for name in names]):
            raise UsageError(f"--device {self.device!r} is not auto, cpu, cuda, rocm, all, or cards as in cuda:0,1")
        numbered = {int(card[2]): card[1] or "gpu:" for card in cards if card}
        return [f"{kind}{number}" for number, kind in numbered.items()]
