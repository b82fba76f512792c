"""The fixtures, in a suite of the user's. One test measures; the others hand the plugin made-up runs."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness import api
from harness.store.files import Store
from tests.synthetic import CPU, measured

pytest_plugins = ["pytester"]
CANDIDATE = Path(__file__).parents[1] / "candidates/mm/torch_simple.py"
TIMES = (10, 20, 30)


@pytest.fixture(autouse=True)
def outside_xdist(monkeypatch):
    """pytest-benchmark turns itself off in an xdist worker."""
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)


@pytest.fixture
def suite(pytester, monkeypatch):
    pytester.makepyfile(test_mine="def test_kernel(bench_kernel):\n    bench_kernel('v1.py')\n")

    def run(outcome, *arguments):
        monkeypatch.setattr(api, "bench", lambda *_, **__: api.Outcome([outcome]))
        return pytester.runpytest_inprocess("-p", "no:cacheprovider", *arguments)

    return run


def test_a_real_measurement_reaches_pytest_benchmark_by_both_routes(pytester):
    pytester.makepyfile(
        test_mine=f"""
        from harness.api import Settings

        def test_kernel(bench_kernel):
            settings = Settings(device="cpu", processes=1, budget=1)
            bench_kernel({str(CANDIDATE)!r}, shapes=["m=4,n=64,k=64"], settings=settings, results="results")
        """
    )
    pytester.runpytest_subprocess("--benchmark-json=out.json").assert_outcomes(passed=1, warnings=0)
    (run,) = Store("results").load().runs
    samples = [us * 1e-6 for process in run.shapes[0].processes for us in process.us]
    (row,) = json.loads(Path("out.json").read_text())["benchmarks"]
    assert row["stats"]["data"] == pytest.approx(samples, rel=1e-4)

    assert pytester.run(sys.executable, "-m", "pytest_benchmark", "-s", "results", "compare", "--csv=out").ret == 0
    (line,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (float(line["min"]), int(line["rounds"])) == (pytest.approx(min(samples), rel=1e-4), len(samples))


@pytest.mark.filterwarnings("ignore:Benchmark machine_info is different")
@pytest.mark.parametrize("baseline", ["saved by pytest", "a stored run"])
def test_the_gate_fails_on_the_one_shape_that_regressed(suite, baseline):
    if baseline == "a stored run":
        compare = f"--benchmark-compare={Store('results').save(measured('v1', TIMES)).absolute()}"
    else:
        suite(measured("v1", TIMES), "--benchmark-save=base")
        compare = "--benchmark-compare"
    assert suite(measured("v2", TIMES), compare, "--benchmark-compare-fail=median:5%").ret == 0
    slower = suite(measured("v2", (10, 22, 30)), compare, "--benchmark-compare-fail=median:5%")
    assert slower.ret != 0
    assert (slower.stdout.str() + slower.stderr.str()).count("Field 'median' has failed") == 1


def test_times_of_another_device_are_not_compared(suite):
    suite(measured("v1", TIMES), "--benchmark-save=base")
    result = suite(measured("v1", TIMES, environment=CPU), "--benchmark-compare")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines("*not comparable*Test CPU*Test GPU*")


def test_a_shape_without_a_saved_time_is_named(suite):
    suite(measured("v1", TIMES[:2]), "--benchmark-save=base")
    suite(measured("v1", TIMES), "--benchmark-compare").stdout.fnmatch_lines("*m=32,n=4096,k=512] has no saved time*")


@pytest.mark.parametrize(
    ("status", "outcome"), [("wrong", "failed"), ("timeout", "failed"), ("unsupported", "skipped")]
)
def test_a_submission_that_does_not_pass_has_no_rows(suite, status, outcome):
    result = suite(replace(measured("v1", TIMES), status=status, message="the cause"), "-rs")
    result.assert_outcomes(**{outcome: 1})
    assert "the cause" in result.stdout.str()
    assert "Name (time in" not in result.stdout.str()


def test_with_benchmarks_disabled_it_only_checks(suite, monkeypatch):
    monkeypatch.setattr(api, "check", lambda *_, **__: [measured("v1", TIMES, status="wrong")])
    suite(measured("v1", TIMES), "--benchmark-disable").assert_outcomes(failed=1)


def test_loading_the_plugin_imports_nothing_else_of_ours():
    code = "import sys, harness.pytest_plugin; print(*[m for m in sys.modules if m.startswith(('harness', 'torch'))])"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sorted(loaded) == ["harness", "harness.pytest_plugin"]
