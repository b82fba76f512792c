"""mxbench beside the official evaluators, on a GPU, with kernels already compiled. Whole processes are timed.

pytest benchmarks/test_official.py --reference-kernels=PATH -s
"""

import json
from pathlib import Path

import pytest

from benchmarks.official import ROOT, evaluate
from harness.tasks.folder import read_problem

FOLDERS = {"mm": "amd_202602/mxfp4-mm", "moe": "amd_202602/moe-mxfp4"}
OTHER_PROBLEMS = ["pmpp_v2/vectoradd_py", "pmpp_v2/histogram_py", "pmpp_v2/matmul_py", "amd/identity", "linalg/qr_py"]
# Wrong in one value, in every kind of output.
BREAK = b"""
import torch
right = custom_kernel
def custom_kernel(data):
    output = right(data)
    first = output if isinstance(output, torch.Tensor) else output[0]
    first[(-1,) * first.dim()] += 1000
    return output
"""


def tuned(task):
    return ROOT / "candidates" / task / "triton_tuned.py"


def copies(task, folder, count):
    """They differ in their text, so that each is a version with a compile cache of its own."""
    files = [Path(folder, f"v{number}.py") for number in range(count)]
    for number, file in enumerate(files):
        file.write_text(f"{tuned(task).read_text()}# {number}\n")
    return files


def side_by_side(official_us, shapes):
    for theirs, ours in zip(official_us, shapes, strict=True):
        print(f"{ours['shape']}: official {theirs:.2f} µs, ours {ours['us']:.2f} ({ours['us'] / theirs - 1:+.1%})")


@pytest.fixture(scope="module")
def official_us():
    return {}


@pytest.mark.parametrize("task", FOLDERS)
def test_official_ranked_run_of_one_version(task, problems, once, official_us):
    problem, source = read_problem(problems / FOLDERS[task]), tuned(task).read_bytes()
    evaluate(problem, source, "test")  # compiles
    found = once(evaluate, problem, source)
    assert found.passed, found.log
    official_us[task] = found.means_us
    print(f"samples: {found.samples}")


@pytest.mark.parametrize("versions", ["different", "alike"])
@pytest.mark.parametrize("task", FOLDERS)
def test_compare_two_versions(task, versions, once, mxbench, official_us):
    old = tuned(task).with_stem("triton_fp4") if versions == "different" else tuned(task)
    mxbench("check", old, tuned(task), exits=[0])
    threshold = "1%" if versions == "different" else "3%"
    found = json.loads(once(mxbench, "compare", old, tuned(task), "--threshold", threshold, "--json"))
    print(f"verdict: {found['verdict']}")
    if task in official_us:
        side_by_side(official_us[task], [row | {"us": row["new_us"]} for row in found["shapes"]])


@pytest.mark.parametrize("count", [1, 10])
def test_mm_sweep(count, once, mxbench, tmp_path):
    files = copies("mm", tmp_path, count)
    mxbench("check", *files, exits=[0])
    once(lambda: mxbench("bench", *files, exits=[0]))


@pytest.mark.parametrize("name", OTHER_PROBLEMS)
def test_other_problem(name, problems, once, mxbench, tmp_path):
    problem = read_problem(problems / name)
    starter, broken = problem.starter.read_bytes(), tmp_path / "broken.py"
    broken.write_bytes(starter + BREAK)
    (ours,) = json.loads(once(mxbench, "bench", "--problem", problem.path, "--json"))["candidates"]
    (spoiled,) = json.loads(mxbench("check", broken, "--problem", problem.path, "--json"))["candidates"]
    theirs = evaluate(problem, starter)
    assert (ours["status"], theirs.passed) == ("pass", True), (ours["message"], theirs.log)
    assert (spoiled["status"], evaluate(problem, broken.read_bytes(), "test").passed) == ("wrong", False)
    print(f"eval.py leaderboard: {theirs.seconds:.1f} s")
    side_by_side(theirs.means_us, ours["shapes"])
