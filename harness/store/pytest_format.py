"""The part of a run's file that pytest-benchmark reads."""

from typing import Any

import msgspec

from harness.store.record import Run, ShapeResult
from harness.tasks import Board, Shape


def benchmark_name(board: Board, shape: Shape) -> str:
    """The `fullname` by which --benchmark-compare matches a shape, whichever version was timed on it."""
    return f"{board.name}[{board.label(shape)}]"


def benchmark_group(run: Run, shape: Shape) -> str:
    """Only times of one group may be compared."""
    threads = f", {run.environment.threads} threads" if run.environment.threads else ""
    return f"{benchmark_name(run.board, shape)} {run.mode}, {run.environment.device}{threads}"


def seconds(result: ShapeResult) -> list[float]:
    return [us * 1e-6 for process in result.processes for us in process.us]


def pytest_fields(run: Run) -> dict[str, Any]:
    timed = [result for result in run.shapes if result.status == "pass" and any(p.us for p in result.processes)]
    return {
        "datetime": run.created,
        "machine_info": msgspec.to_builtins(run.environment),
        "commit_info": {},
        "benchmarks": [_entry(run, result) for result in timed],
    }


def _entry(run: Run, result: ShapeResult) -> dict[str, Any]:
    from pytest_benchmark.stats import Stats  # only saving needs it

    stats = Stats()
    for sample in seconds(result):
        stats.update(sample)
    rounded = {key: float(f"{x:.7g}") if isinstance(x, float) else x for key, x in stats.as_dict().items()}
    return {
        "group": benchmark_group(run, result.shape),
        "name": run.version.name + (" (portable aiter)" if result.portable else ""),
        "fullname": benchmark_name(run.board, result.shape),
        "param": run.board.label(result.shape),
        "params": result.shape,
        "stats": rounded | {"iterations": 1},
    }
