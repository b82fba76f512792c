"""How long the commands that read results/ take, as whole processes.

    pytest benchmarks/test_stored_runs.py --benchmark-columns=min,median,max

The clock is the commands' CPU time, which other work on the machine changes least. The runs are made up.
"""

import itertools
import resource
import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace

from harness.store.files import Store
from harness.tasks import BOARDS
from tests.store.made_up_logs import RANKED, leaderboard_log
from tests.synthetic import from_samples, imported

MOE = BOARDS["moe"]
SOURCE = "".join(
    f"    block_{line} = tl.load(pointer + offsets * {line}, mask=mask, other=0.0)\n" for line in range(250)
)
COMMANDS = {
    "history": ["history"],
    "compare": ["compare", "v0", "v1"],
    "report": ["report"],
    "import": ["import", "new.log"],
}


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


pytestmark = pytest.mark.benchmark(timer=children_cpu)


def made_up_run(number, rng):
    """Of every four runs, two are measured, one is a repeat and one is a log. Each version has an 18 KB source."""
    version = number - (number % 4 == 2)
    times = np.multiply(MOE.published_us, rng.lognormal(-np.log1p(version) / 15, 0.03, 7))
    name, source = f"v{version}", f"{SOURCE}# {version}\n"
    if number % 4 == 3:
        return imported(name, times.tolist(), "moe", source)
    run = from_samples(name, times.reshape(7, 1, 1) * rng.lognormal(0, 0.01, (7, 12, 20)), "moe", source)
    for result, published in zip(run.shapes, MOE.published_us, strict=True):
        result.floor_us, result.recipe, result.host_us = published / 4, "a4w4", 30.0
        result.processes = [replace(process, host_us=process.us) for process in result.processes]
    return run


@pytest.fixture(scope="module", params=[2, 1_000, 10_000])
def project(request, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("project"), np.random.default_rng(0)
    store = Store(folder / "results")
    for number in range(request.param):
        store.save(made_up_run(number, rng))
    return folder


def mxbench(arguments, folder):
    done = subprocess.run([sys.executable, "-m", "harness", *arguments], cwd=folder, capture_output=True, text=True)
    assert (bool(done.stdout), done.stderr) == (True, "")


def test_help(benchmark, tmp_path):
    benchmark.pedantic(mxbench, (["--help"], tmp_path), rounds=10, warmup_rounds=1)


@pytest.mark.parametrize("command", COMMANDS)
def test_command(benchmark, project, command):
    serial = itertools.count(100)

    def write_a_new_log():
        (project / "new.log").write_text(leaderboard_log().replace(str(RANKED[0]), str(next(serial))))

    benchmark.pedantic(mxbench, (COMMANDS[command], project), setup=write_a_new_log, rounds=3, warmup_rounds=1)
