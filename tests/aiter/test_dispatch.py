"""What aiter chooses on each official shape: first the test shapes, then the benchmarks."""

import json
import re
from pathlib import Path
from types import ModuleType

import pytest
import torch

from harness import api
from harness.portable import dispatch, journal
from harness.tasks import BOARDS
from tests.aiter.cases import SHAPES
from tests.conftest import ROOT

SMALL, WIDE = "64x32x32 64x32x32", "256x32x128 64x32x32"
UNTUNED = ["ck 32 nt", "ck 32 nt", "ck 64 nt"]
STOCK = [*UNTUNED, f"ck 32 {SMALL}", f"ck 32 {WIDE}", f"ck 32 {SMALL}", "ck 32 nt", "ck 64 nt", "ck 64", "ck 128"]
TABLE = {
    "aiter_stock": STOCK,
    "589134": STOCK,
    "738630": STOCK,
    "707719": [*STOCK[:6], f"ck 32 {SMALL}", f"ck 32 {SMALL}", f"ck 32 {WIDE}", STOCK[9]],
    "728592": [
        *(*UNTUNED, "cktile 16 /2", "cktile 16 /2", STOCK[5], "cktile 16 /2", "cktile 32 /2"),
        *("ck 64 256x64x128 64x64x128", "ck 64 256x64x128 256x64x128"),
    ],
}

pytestmark = [
    pytest.mark.usefixtures("supported_triton"),
    pytest.mark.skipif(bool(torch.version.hip), reason="the dry run replaces portable ops"),
]


@pytest.fixture(scope="module")
def chosen(aiter, tmp_path_factory):
    """For each file and task, the dispatch on each shape."""
    folder, dry_run = tmp_path_factory.mktemp("dry"), Path(__file__).with_name("dry_run.py").read_text()
    files = [ROOT / f"candidates/moe/{name}.py" for name in ("aiter_stock", "v38", "v39")]
    for file in files + [file for file in (ROOT.parent / "shared/submissions").glob("*.py") if file.stem in TABLE]:
        (folder / file.name).write_text(f"{file.read_text()}\n{dry_run}")
    found = {}
    for run in api.check(folder, task="moe", shapes=[SHAPES["moe"]], settings=api.Settings(aiter=aiter)):
        assert run.status == "pass", run.message
        for task, _, cell in (json.loads(note) for note in run.notes if note.startswith("[")):
            found.setdefault((run.version.name, task), []).append(cell)
    return found


def brief(cell):
    tiles = [re.search(r"_(\d+x\d+x\d+)x", cell[key])[1] for key in ("kernel", "kernel2") if key in cell]
    marks = [f"/{cell['ksplit']}"] * bool(cell["ksplit"]) + ["nt"] * cell.get("non_temporal", False)
    return " ".join([cell["path"], str(cell["block_m"]), *marks, *tiles])


@pytest.mark.parametrize("name", TABLE)
def test_moe(name, chosen, request):
    if name.isdigit():
        request.getfixturevalue("shared")
    assert [brief(cell) for cell in chosen[name, "moe"]] == TABLE[name]


def test_mm(chosen):
    named = {"path": "asm", "kernel": "_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128E"}
    assert chosen["aiter_stock", "mm"] == [named] * 3 + [{"path": "asm"}] * 5 + [named] * 2


def test_v38_and_v39_differ_on_one_benchmark(chosen):
    board = BOARDS["moe"]
    cells = zip(board.benchmarks, chosen["v38", "moe"][3:], chosen["v39", "moe"][3:], strict=True)
    differences = {board.label(shape): (brief(old), brief(new)) for shape, old, new in cells if old != new}
    assert differences == {"bs=128,nroutedexperts=256,dexpert=256": ("cktile 32 /2", "cktile 16 /2")}


def test_a_pybind11_op_is_read_by_its_docstring():
    class Compiled:
        """cktile_moe_gemm1(XQ: torch.Tensor, block_m: typing.SupportsInt | None = 32, split_k: int = 1) -> Tensor"""

        def __call__(self, *args):
            return args

    module = ModuleType("module_moe_cktile2stages")
    module.cktile_moe_gemm1 = Compiled()
    dispatch.watch(module)
    journal.drain()
    assert module.cktile_moe_gemm1("x", 16, 4) == ("x", 16, 4)
    assert module.cktile_moe_gemm1.__doc__ == Compiled.__doc__  # aiter parses it too
    assert journal.drain().dispatch == {"path": "cktile", "block_m": 16, "ksplit": 4}
