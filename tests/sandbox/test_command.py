"""The sandbox as a user meets it: through the mxbench command, with real workers."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from harness.portable.aiter_tree import BUILTIN
from harness.store.files import Store

CANDIDATES = Path(__file__).parents[2] / "candidates"
MM = ["--shape", "m=8,n=256,k=1024"]
BOTH = [*MM, "--shape", "bs=8,dhidden=1024,dexpert=256,nroutedexperts=16,nexpertspertoken=4,nsharedexperts=1"]


@pytest.fixture
def mxbench(tmp_path):
    started = []

    def start(*arguments, machine=None):
        variables = os.environ | {"MXBENCH_CACHE": str(tmp_path / "cache")}
        variables |= {"MXBENCH_SANDBOX": machine.kind} if machine else {}
        variables["PYTHONPATH"] = ":".join(filter(None, [str(CANDIDATES.parent), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-m", "harness", *map(str, arguments), "--device", "cpu", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # A shell without job control starts background jobs with Ctrl-C ignored.
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(subprocess.Popen(command, cwd=tmp_path, env=variables, **pipes))
        signal.signal(signal.SIGINT, inherited)
        return started[-1]

    yield start
    for harness in started:
        harness.kill()
        harness.communicate()


def passed(harness):
    output, errors = harness.communicate()
    assert harness.returncode == 0, output + errors
    return json.loads(output)["candidates"]


@pytest.mark.usefixtures("supported_triton")
def test_real_submissions_that_patch_and_delete_change_nothing_outside(mxbench, isolating, shared, contents):
    checkout = os.environ.get("MXBENCH_AITER_CHECKOUT")
    aiter, options = (Path(checkout), [*BOTH, "--aiter", checkout]) if checkout else (BUILTIN, BOTH)
    stock = [CANDIDATES / "moe/aiter_stock.py", CANDIDATES / "mm/aiter_stock.py"]

    def dispatch(candidates):
        return {each["task"]: each["shapes"][0]["dispatch"] for each in candidates if each["name"] == "aiter_stock"}

    with tempfile.TemporaryDirectory(prefix="triton_canary", dir="/tmp") as canary:
        Path(canary, "kernel").write_text("alive")
        before = contents(aiter), contents(Path(canary))
        untouched = dispatch(passed(mxbench("check", *stock, *options, machine=isolating)))
        patchers = [shared / "submissions/707719.py", shared / "submissions/634224.py"]
        tuner, deleter = passed(mxbench("check", *patchers, *options, machine=isolating))
        assert (contents(aiter), contents(Path(canary))) == before

    assert "/tmp/seed_fmoe_no_ep2048.csv" in tuner["writes"]
    for patcher in (tuner, deleter) if checkout else ():
        assert any(name.startswith("/home/runner/aiter/") for name in patcher["writes"])
    assert untouched["moe"] and untouched["mm"]
    assert dispatch(passed(mxbench("check", *stock, *options, machine=isolating))) == untouched


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_an_interrupted_run_leaves_finished_results_and_no_process(mxbench, tmp_path, eventually, gone, how):
    tag = uuid.uuid4().hex
    (tmp_path / "moe").mkdir()
    (tmp_path / "moe/endless.py").write_text(
        "import subprocess\n"
        "def custom_kernel(data):\n"
        f"    subprocess.run([{tag!r}, '600'], executable='sleep', start_new_session=True)\n"
    )
    harness = mxbench("bench", CANDIDATES / "mm/torch_simple.py", "moe/endless.py", *BOTH, "--processes", "1")

    def sleepers():
        assert harness.poll() is None, harness.communicate()
        return [found for found in psutil.process_iter(["cmdline"]) if found.info["cmdline"] == [tag, "600"]]

    eventually(sleepers)
    [sleeper] = sleepers()
    family = [sleeper, *sleeper.parents()[:2], *psutil.Process(harness.pid).children(recursive=True)]
    harness.send_signal(how)
    assert "Traceback" not in harness.communicate()[1]
    assert harness.returncode != 0
    eventually(lambda: all(map(gone, family)))

    [run], skipped = Store(tmp_path / "results").load()
    assert (run.label, run.status, skipped) == ("mm/torch_simple", "pass", [])
    assert run.geomean_us
    assert sum(path.is_file() for path in (tmp_path / "results").rglob("*")) == 1


def test_two_harnesses_share_one_results_folder(mxbench, tmp_path):
    both = [mxbench("bench", CANDIDATES / "mm/torch_simple.py", *MM, "--processes", "2") for _ in range(2)]
    seeds = {passed(harness)[0]["seed"] for harness in both}
    runs, skipped = Store(tmp_path / "results").load()
    assert ({run.seed for run in runs}, len(runs), skipped) == (seeds, 2, [])
    assert all(run.environment.sandbox in ("namespaces", "landlock") for run in runs)
