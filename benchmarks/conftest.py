import subprocess
import sys
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--reference-kernels", type=Path, help="a checkout of gpu-mode/reference-kernels")


@pytest.fixture(scope="session")
def problems(pytestconfig):
    if not (checkout := pytestconfig.getoption("--reference-kernels")):
        pytest.skip("needs --reference-kernels=PATH")
    return checkout.resolve() / "problems"


@pytest.fixture
def once(benchmark):
    """Times one call. These take seconds, and vary by less than the differences that matter."""

    def run(function, *arguments):
        result = benchmark.pedantic(function, arguments, rounds=1)
        print(f"\n{benchmark.name}: {benchmark.stats['mean']:.1f} s")
        return result

    return run


@pytest.fixture
def mxbench(tmp_path):
    """Runs a command as a whole process, with results and reports of its own. Returns what it printed."""

    def run(*arguments, exits=(0, 1, 3)):
        folders = ["--results", tmp_path / "results", "--reports", tmp_path / "reports"]
        done = subprocess.run([sys.executable, "-m", "harness", *arguments, *folders], capture_output=True, text=True)
        assert done.returncode in exits and done.stdout, done.stdout + done.stderr
        return done.stdout

    return run
