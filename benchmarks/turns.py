"""Calls that are no submissions take turns in this process, on the harness's clock."""

import random
from collections.abc import Callable

import torch

from harness.worker.clock import Clock, DeviceClock

FLUSH_BYTES, SPIN_CYCLES, LONGEST_SPIN = 2**28, 3_000_000, 48_000_000
Step = Callable[[], object]


def gpu_clock() -> DeviceClock:
    return DeviceClock(torch.device("cuda"), FLUSH_BYTES)


def in_turns(clock: Clock, turns: dict[str, tuple[Step, Step]], rounds: int) -> dict[str, list[float]]:
    """A turn is a cache flush and the call to time after it. Samples with host time in them are left out."""
    samples: dict[str, list[float]] = {name: [] for name in turns}
    spins = dict.fromkeys(turns, SPIN_CYCLES)
    for _ in range(rounds):
        for name, (flush, call) in turns.items():
            clock.hold(spins[name], random.getrandbits(32))
            flush()
            clock.start()
            call()
            clock.stop()
            exposed = clock.exposed()
            clock.drain()
            if exposed:  # a slow host needs a longer head start
                spins[name] = min(2 * spins[name], LONGEST_SPIN)
            else:
                samples[name].append(clock.us())
    if unmeasured := [name for name, times in samples.items() if not times]:
        raise RuntimeError(f"No spin hid the host time of {', '.join(unmeasured)}; does it wait for the GPU?")
    return samples
