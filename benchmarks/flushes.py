"""Whether our small cache flush gives an mm call the same time as the official one, which needs a GPU of 80 GB.

python -m benchmarks.flushes
"""

import torch
from tabulate import tabulate

from benchmarks.kernels.submissions import problems, tuned
from benchmarks.turns import Step, gpu_clock, in_turns
from harness.compare.estimate import location
from harness.tasks import BOARDS, Shape
from harness.worker.clock import Clock

SAMPLES = 64
OFFICIAL_FLUSH_FLOATS = 16_000 * 2**20
WITHHELD_VALUES = 64  # 128 bytes of bf16


def times(clock: Clock, shape: Shape) -> dict[str, float]:
    data, kernel = problems("mm", shape, "cuda").draw().data, tuned("mm").custom_kernel
    kernel(data)
    gap = data[0][:, :WITHHELD_VALUES]
    sliver = gap.clone()

    def flush_and_supply() -> None:
        clock.flush()
        gap.copy_(sliver)

    flushes: dict[str, Step] = {
        "official flush": lambda: torch.randn(OFFICIAL_FLUSH_FLOATS, device="cuda"),
        "our flush": clock.flush,
        "and the late bytes": flush_and_supply,
    }
    samples = in_turns(clock, {name: (flush, lambda: kernel(data)) for name, flush in flushes.items()}, SAMPLES)
    return {name: location(values) for name, values in samples.items()}


def main() -> None:
    clock, board = gpu_clock(), BOARDS["mm"]
    table = [{"µs": board.label(shape)} | times(clock, shape) for shape in board.benchmarks]
    print(tabulate(table, headers="keys", tablefmt="github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
