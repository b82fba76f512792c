"""Whether our small cache flush gives an mm call the same time as the official one, which needs a GPU of 80 GB.

python -m benchmarks.flushes
"""

import random
from collections.abc import Callable

import torch
from scipy.stats import trim_mean
from tabulate import tabulate

from benchmarks.kernels.beside_peers import FLUSH_BYTES, SPIN_CYCLES
from benchmarks.kernels.submissions import problems, tuned
from harness.tasks import BOARDS, Shape
from harness.worker.clock import DeviceClock

SAMPLES = 64
OFFICIAL_FLUSH_FLOATS = 16_000 * 2**20
WITHHELD_VALUES = 64  # 128 bytes of bf16


def times(clock: DeviceClock, shape: Shape) -> dict[str, float]:
    data, kernel = problems("mm", shape, "cuda").draw().data, tuned("mm").custom_kernel
    kernel(data)
    gap = data[0][:, :WITHHELD_VALUES]
    sliver = gap.clone()
    preludes: dict[str, list[Callable[[], object]]] = {
        "official flush": [lambda: torch.randn(OFFICIAL_FLUSH_FLOATS, device="cuda")],
        "our flush": [clock.flush],
        "and the late bytes": [clock.flush, lambda: gap.copy_(sliver)],
    }
    samples: dict[str, list[float]] = {name: [] for name in preludes}
    for _ in range(SAMPLES):
        for name, steps in preludes.items():
            clock.hold(SPIN_CYCLES, random.getrandbits(32))
            for step in steps:
                step()
            clock.start()
            kernel(data)
            clock.stop()
            clock.drain()
            samples[name].append(clock.us())
    return {name: trim_mean(values, 0.25) for name, values in samples.items()}


def main() -> None:
    clock, board = DeviceClock(torch.device("cuda"), FLUSH_BYTES), BOARDS["mm"]
    table = [{"µs": board.label(shape)} | times(clock, shape) for shape in board.benchmarks]
    print(tabulate(table, headers="keys", tablefmt="github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
