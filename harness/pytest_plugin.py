"""Fixtures that check and time a submission in the user's own suite. pytest loads this always, so it imports lazily."""

import warnings
from collections.abc import Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.store.record import Run, ShapeResult


@pytest.fixture
def check_kernel() -> Callable[..., "Run"]:
    """check_kernel(file, **options) fails the test unless the submission passes. Options as for harness.api.check."""
    return _check


@pytest.fixture
def bench_kernel(benchmark: Any, pytestconfig: Any) -> Callable[..., "Run"]:
    """bench_kernel(file, **options) checks and times a submission, and gives pytest-benchmark a row for each shape."""

    def bench(file: str | PathLike[str], results: Any = None, reports: Any = None, **options: Any) -> "Run":
        __tracebackhide__ = True
        from harness import api

        if benchmark._mode:
            pytest.fail("bench_kernel can be used once in a test; parametrize it for several files")
        benchmark._mode = "bench_kernel(...)"
        if benchmark.disabled:
            return _check(file, **options)
        run = _passing(api.bench(file, results=results, reports=reports, **options).runs)
        saved = list(pytestconfig._benchmarksession.compared_mapping.values())
        for result in run.shapes:
            _add_row(benchmark, run, result, saved)
        return run

    return bench


def _check(file: str | PathLike[str], **options: Any) -> "Run":
    __tracebackhide__ = True
    from harness import api

    return _passing(api.check(file, **options))


def _passing(runs: Sequence["Run"]) -> "Run":
    __tracebackhide__ = True
    if len(runs) != 1:
        pytest.fail(f"that is {len(runs)} submissions; name one, and parametrize the test for several")
    (run,) = runs
    if run.status == "unsupported":
        pytest.skip(f"{run.label}: {run.message}")
    if run.status != "pass":
        failed = [result for result in run.shapes + run.checks if result.status != "pass" and result.message]
        details = [f"{run.board.label(result.shape)}: {result.message}" for result in failed] or [run.message or ""]
        pytest.fail("\n".join([f"{run.label}: {run.status}", *details]), pytrace=False)
    return run


def _add_row(benchmark: Any, run: "Run", result: "ShapeResult", saved: Sequence[dict[str, Any]]) -> None:
    """pytest-benchmark's public calls give one row a test, from its own clock, so this fills in the row itself."""
    __tracebackhide__ = True
    from harness.store.pytest_format import benchmark_group, benchmark_name, seconds

    shape, group = benchmark_name(run.board, result.shape), benchmark_group(run, result.shape)
    # Rows are matched by their full name. A file from results/ knows the shape, but not this test.
    fullname = shape if any(shape in rows for rows in saved) else f"{benchmark.fullname} {shape}"
    earlier = [rows[fullname]["group"] for rows in saved if fullname in rows]
    if others := set(earlier) - {group}:
        pytest.fail(f"not comparable: this is {group}, but the saved times are {min(others)}")
    if saved and not earlier:
        warnings.warn(f"{fullname} has no saved time, so nothing gates it", stacklevel=3)
    row = benchmark._make_stats(iterations=1)
    row.fullname, row.group = fullname, group
    row.extra_info = {**benchmark.extra_info, "sha256": run.version.sha256, "portable": result.portable}
    row.name += " (portable aiter)" * result.portable
    for sample in seconds(result):
        row.update(sample)
