import importlib
import re
import subprocess

import pytest
import torch

from benchmarks.kernels.submissions import ROOT, path_of, problems, shape_of, tuned
from harness import api
from harness.submissions.lint import lint_file
from harness.submissions.origin import SourceFile

triton = pytest.importorskip("triton")
hopper = importlib.import_module("tests.kernels.hopper")

pytestmark = pytest.mark.usefixtures("supported_triton")
FILES = sorted(ROOT.glob("candidates/*/triton_*.py"))
ODD = {
    "mm": ["m=5,n=48,k=2112"],
    "moe": ["bs=19,dhidden=256,dexpert=96,nroutedexperts=5,nexpertspertoken=2,nsharedexperts=1"],
}


def faults_on_hopper(task, *sizes):
    workload = problems(task, shape_of(task, *sizes), "cpu")
    with hopper.emulated():
        drawn = [workload.draw(probe) for probe in workload.probes]
        return [fault for each in drawn if (fault := each.assess(tuned(task).custom_kernel(each.data)).fault)]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_leaderboard_would_take_the_file(path):
    assert lint_file(SourceFile(path, path.read_bytes()), path.parent.name) == []


def test_the_gfx950_paths_are_right_and_multiply_fp4_natively():
    settings = api.Settings(device="cpu", compile_for="gfx950")
    runs = api.check(*map(path_of, ODD), shapes=[*ODD["mm"], *ODD["moe"]], settings=settings)
    assert [(run.status, run.notes) for run in runs] == [("pass", [])] * 2
    builds = [build for run in runs for result in run.shapes for build in result.builds]
    assert not any(build.error or build.spills for build in builds)
    assert [build.native_fp4 for build in builds if build.name == "scaled_product"] == [True] * 3


def test_the_plain_kernels_are_right():
    files = [path_of(task).with_stem("triton_fp4") for task in ODD]
    runs = api.check(*files, shapes=[*ODD["mm"], *ODD["moe"]], settings=api.Settings(device="cpu"))
    assert [run.status for run in runs] == ["pass"] * 2


@pytest.mark.parametrize(
    ("sizes", "plan"),
    [
        ((1, 16, 64), (8, 16)),
        ((19, 80, 4160), (16, 64, 3)),
        ((33, 16, 64), (32, 64, 1, True)),
        ((70, 80, 1600), (64, 64, 1, True)),
        ((130, 48, 1088), (128, 64, 1, True)),
        ((130, 144, 1088), (128, 128, 1, True)),
    ],
)
def test_every_hopper_gemm_is_right_past_the_edges_of_its_tiles(sizes, plan, monkeypatch):
    module = tuned("mm")
    monkeypatch.setattr(module, "plan_for", lambda *_: module.Plan(*plan))
    assert faults_on_hopper("mm", *sizes) == []
    assert (module.parts_on(torch.device("cpu")) == module.ABSENT.value).all()


@pytest.mark.parametrize(
    "sizes",
    [(1, 256, 32, 6, 2, 0), (35, 768, 256, 3, 1, 2), (170, 256, 288, 3, 2, 1)],
    ids=["one token and no shared expert", "two shared experts", "two teams and tiles that overflow"],
)
def test_the_hopper_moe_is_right(sizes):
    assert faults_on_hopper("moe", *sizes) == []


def test_the_hopper_moe_is_right_with_more_experts_than_one_search_covers():
    assert faults_on_hopper("moe", 2, 256, 32, 520, 2, 1) == []


@pytest.mark.parametrize(("task", "sizes"), [("mm", (64, 7168, 2048)), ("moe", (8, 256, 256, 4, 2, 1))])
def test_hopper_code_overlaps_its_products_and_reads_no_sum_before_they_end(task, sizes, tmp_path):
    """ptxas does either without an error, and the emulation sees neither."""
    data = problems(task, shape_of(task, *sizes), "cpu").draw().data
    cubin = tmp_path / "kernel.cubin"
    cubin.write_bytes(hopper.compiled(lambda: tuned(task).custom_kernel(data))[-1].asm["cubin"])
    code = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-sass", cubin], text=True)
    last_waits = code.split("DEPBAR.LE gsb0, 0x0")[:-1]
    assert 0 < len(last_waits) <= code.count("HGMMA") / 8
    assert not any(re.search(r"F2F|FMUL|FADD", before.rpartition("HGMMA")[2]) for before in last_waits)
