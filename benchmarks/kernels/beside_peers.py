"""Times the tuned kernels beside triton_kernels and cuBLAS, on a Hopper GPU.

python -m benchmarks.kernels.beside_peers FOLDER_THAT_HOLDS_TRITON_KERNELS

The peers are no submissions, so they take turns with the tuned kernel in this process, on the harness's clock.
The last column is `mxbench bench`, which also judges every call and gives it new tensors.
"""

import argparse
import importlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median

import torch
from tabulate import tabulate

from benchmarks.kernels.submissions import path_of, problems, shape_of, tuned
from benchmarks.turns import Step, gpu_clock, in_turns
from harness import api
from harness.tasks import BOARDS, Shape
from harness.worker.clock import Clock

UNTUNED: dict[str, list[tuple[int, ...]]] = {
    "mm": [(1, 4096, 4096), (7, 5120, 2880), (37, 2112, 7168), (100, 7168, 1536), (513, 4096, 2048)],
    "moe": [
        (3, 7168, 256, 256, 8, 1),
        (77, 7168, 512, 32, 8, 1),
        (200, 4096, 1536, 64, 6, 1),
        (1000, 4096, 768, 32, 4, 2),
    ],
}
SAMPLES = 31


def groups(task: str) -> dict[str, list[Shape]]:
    return {"official": list(BOARDS[task].benchmarks), "untuned": [shape_of(task, *sizes) for sizes in UNTUNED[task]]}


CASES = [(task, shape) for task in UNTUNED for shapes in groups(task).values() for shape in shapes]


def contenders(task: str, shape: Shape) -> dict[str, Step]:
    data, kernel = problems(task, shape, "cuda").draw().data, tuned(task).custom_kernel
    kernel(data)
    return getattr(importlib.import_module("benchmarks.kernels.peers"), task)(data) | {"tuned": lambda: kernel(data)}


def compile_case(case: tuple[str, Shape]) -> None:
    contenders(*case)
    torch.cuda.empty_cache()


def compile_all() -> None:
    with ProcessPoolExecutor(8, multiprocessing.get_context("fork")) as pool:
        list(pool.map(compile_case, CASES[::-1]))


def medians(clock: Clock, calls: dict[str, Step]) -> dict[str, float]:
    samples = in_turns(clock, {name: (clock.flush, call) for name, call in calls.items()}, SAMPLES)
    return {name: median(times) for name, times in samples.items()}


def show(times: dict[str, dict[str, float]]) -> None:
    for task in UNTUNED:
        for group, shapes in groups(task).items():
            rows = {label: times[label] for label in map(BOARDS[task].label, shapes)}
            columns = next(iter(rows.values()))
            rows["geometric mean"] = {name: geometric_mean(row[name] for row in rows.values()) for name in columns}
            table = [{f"{task}, {group}, µs": label} | row for label, row in rows.items()]
            print(tabulate(table, headers="keys", tablefmt="github", floatfmt=".2f"), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", type=Path, help="the folder that holds the triton_kernels package")
    parser.add_argument("--budget", type=float, help="seconds of sampling for each task, as in `mxbench bench`")
    parser.add_argument("--processes", type=int, help="for each task, as in `mxbench bench`")
    parser.add_argument("--results", type=Path, help="where to store mxbench's runs")
    arguments = parser.parse_args()
    if not (arguments.peer / "triton_kernels").is_dir():
        parser.error(f"{arguments.peer} has no folder triton_kernels; vLLM 0.20.0's wheel has one in vllm/third_party")
    sys.path.append(str(arguments.peer))

    compile_all()
    print(torch.cuda.get_device_name(), end="\n\n")
    clock = gpu_clock()
    times = {BOARDS[task].label(shape): medians(clock, contenders(task, shape)) for task, shape in CASES}
    torch.cuda.empty_cache()
    settings = api.Settings(budget=arguments.budget, processes=arguments.processes)
    shapes = [",".join(f"{key}={size}" for key, size in shape.items()) for _, shape in CASES]
    outcome = api.bench(
        *map(path_of, UNTUNED), shapes=shapes, settings=settings, results=arguments.results, reports=None
    )
    for run in outcome.runs:
        for result in run.shapes:
            label = BOARDS[run.task].label(result.shape)
            if result.us is None:
                sys.exit(f"{run.task} {label}: {result.status}: {result.message or run.message}")
            times[label]["tuned, by mxbench"] = result.us
    show(times)


if __name__ == "__main__":
    main()
