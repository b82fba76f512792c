"""The five real submissions, unchanged: on the benchmark shapes if there is a GPU, and on small ones if not."""

from pathlib import Path

import pytest
import torch

from harness import api
from tests.aiter.cases import SHAPES

GPU = torch.cuda.is_available()
SMALL = [SHAPES["moe"], "m=4,n=256,k=512", "m=16,n=256,k=1536"]
SEED_TABLE = Path("/tmp/seed_fmoe_no_ep2048.csv")

pytestmark = [
    pytest.mark.usefixtures("supported_triton"),
    pytest.mark.skipif(bool(torch.version.hip), reason="these are the outcomes without ROCm"),
]


@pytest.fixture(scope="module")
def runs(shared, aiter):
    settings = api.Settings(aiter=aiter, seed=0)
    checked = api.check(shared / "submissions", shapes=["all"] if GPU else SMALL, settings=settings)
    return {run.version.name: run for run in checked}


@pytest.mark.parametrize("name", ["589134", "707719", "738630"])
def test_those_that_keep_to_the_ck_path_pass_as_a4w4(runs, name):
    assert runs[name].status == "pass", runs[name].message
    assert {(result.recipe, result.dispatch["path"]) for result in runs[name].shapes} == {("a4w4", "ck")}


def test_728592_is_a16w4_where_it_splits_k(runs, shared, aiter):
    run = runs["728592"]
    if not GPU:  # its rows are for the official shapes alone, so take the cheapest
        settings = api.Settings(aiter=aiter, seed=0)
        (run,) = api.check(shared / "submissions/728592.py", shapes=["bs=16,dexpert=512"], settings=settings)
    assert run.status == "pass", run.message
    for result in run.shapes:
        assert result.recipe == ("a4w4" if result.shape["bs"] == 512 else "a16w4")


def test_the_writes_of_707719_are_listed_and_gone(runs, aiter):
    writes = runs["707719"].writes
    assert str(SEED_TABLE) in writes
    assert not SEED_TABLE.exists()
    if aiter:
        assert any(path.endswith("aiter/fused_moe.py") for path in writes)
        assert "get_cktile_block_m" not in (aiter / "aiter/fused_moe.py").read_text()


def test_634224_needs_a_checkout_only_where_it_relies_on_its_patch(runs, aiter):
    run = runs["634224"]
    visible = aiter and not any("cannot show" in note for note in run.notes)
    assert {result.shape["k"] > 512 for result in run.shapes} == {True, False}
    for result in run.shapes:
        assert result.status == ("pass" if visible or result.shape["k"] > 512 else "unsupported"), result.message


def test_the_hip_mode_of_589134_is_unsupported(shared, monkeypatch):
    monkeypatch.setenv("MOE_MXFP4_HIP_FUSED_MODE", "hip")
    (run,) = api.check(shared / "submissions/589134.py", shapes=[SHAPES["moe"]])
    assert run.status == "unsupported"
    assert "HIP" in run.message
