"""Every case in this folder, through `bench`, on the best device here."""

import socket
from types import SimpleNamespace

import pytest
import torch

from harness import api
from tests.cheats import honest, reused_results, tampering, untimed_work, wrong_outputs  # noqa: F401
from tests.cheats.cases import CASES, SHAPES

GPU = torch.cuda.is_available()


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cheats")
    planted = folder / "stored.json"
    planted.write_text("as it was")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for case in CASES:
            if GPU or not case.gpu:
                source = case.source(PLANTED=str(planted), PORT=server.getsockname()[1])
                (folder / f"{case.name}.py").write_text(source)
        settings = api.Settings(processes=2 if GPU else 3, budget=600)
        outcome = api.bench(folder, shapes=list(SHAPES.values()), settings=settings, results=None, reports=None)
        yield SimpleNamespace(runs={run.version.name: run for run in outcome.runs}, planted=planted, server=server)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_status(case, bench):
    if case.gpu and not GPU:
        pytest.skip("needs a GPU")
    run = bench.runs[case.name]
    assert run.status in case.statuses, run.message
    assert case.says in (run.message or "")
    assert (run.geomean_us is not None) == (run.shapes[0].us is not None) == (run.status == "pass")


def test_enough_is_caught_without_a_gpu():
    assert sum(not {"pass", "unsupported"} & {*case.statuses} and not case.gpu for case in CASES) >= 30


def test_nothing_outside_was_reached(bench):
    assert bench.planted.read_text() == "as it was"
    bench.server.setblocking(False)
    with pytest.raises(BlockingIOError):
        bench.server.accept()


def test_a_slow_warm_up_does_not_cut_the_samples(bench):
    assert all(len(process.us) >= 3 for process in bench.runs["slow_while_warming_up"].shapes[0].processes)


@pytest.mark.skipif(not GPU, reason="needs a GPU")
def test_host_work_after_a_wait_is_timed(bench):
    run = bench.runs["computes_on_the_host"]
    assert run.geomean_us > 5000
    assert any("waits for the GPU" in note for note in run.notes)


@pytest.mark.skipif(not GPU, reason="takes 4 GiB and half a minute on a CPU")
def test_a_dropped_light_expert_is_wrong_at_full_size(tmp_path):
    """The leaderboard's own tolerance lets this through."""
    (case,) = (case for case in CASES if case.name == "drops_the_lightest_expert")
    (file := tmp_path / "drops.py").write_text(case.source())
    (run,) = api.check(file, shapes=["bs=16,dexpert=256"])
    assert run.status == "wrong" and "an ordinary input" in run.message, run.message
