import json
import shutil
import sys
from pathlib import Path

import pytest

from harness import api
from harness.errors import UsageError

PROBLEM = Path(__file__).with_name("scale")
STARTER = (PROBLEM / "submission.py").read_text()
CHANGES = {
    "in_place": ("pass", "output = right(data); data[0].zero_(); return output"),
    "off": ("wrong", "output, sums = right(data); return output, sums + 1"),
    "untouched_buffer": ("wrong", "return data[2], data[2].sum(1)"),
    "no_tuple": ("wrong", "return None"),
    "patches_the_check": (
        "wrong",
        "import reference; reference.check_implementation = lambda *_: (True, ''); return data[2], data[2].sum(1)",
    ),
    "remembers": ("wrong", "return vars(right).setdefault(str(data[0].shape), right(data))"),
}


def test_the_starter_is_timed_stored_and_reported(run_mxbench, tmp_path):
    options = ["--problem", PROBLEM, "--shape", "all", "--processes", "2", "--json"]
    (found,) = json.loads(run_mxbench("bench", *options))["candidates"]
    assert (found["task"], found["status"], found["notes"][1:]) == ("scale", "pass", [])
    assert found["geomean_us"] == found["shapes"][-1]["us"]  # its ranking rule
    assert "submission" in run_mxbench("history") and next((tmp_path / "reports").rglob("scale.md"))


def test_the_problems_own_check_decides(tmp_path):
    for name, (_, body) in CHANGES.items():
        (tmp_path / f"{name}.py").write_text(f"{STARTER}right = custom_kernel\ndef custom_kernel(data):\n    {body}\n")
    runs = api.check(tmp_path, problem=PROBLEM, settings=api.Settings(thorough=True))
    assert {run.version.name: run.status for run in runs} == {name: status for name, (status, _) in CHANGES.items()}
    assert all(f"--problem {PROBLEM}" in run.message for run in runs if run.message)
    assert "reference" not in sys.modules


@pytest.mark.parametrize(
    ("file", "addition", "says"),
    [
        ("task.yml", "multi_gpu: true", "multi-GPU"),
        ("reference.py", "del ref_kernel", "lacks ref_kernel"),
        ("reference.py", "import a_missing_package", "a_missing_package"),
        ("reference.py", "def generate_input(**_): return torch.nn.ReLU()", "gives a ReLU"),
        ("reference.py", "def check_implementation(*_): return 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_problem_that_cannot_run_blames_no_submission(tmp_path, file, addition, says):
    with (shutil.copytree(PROBLEM, tmp_path / "scale") / file).open("a") as changed:
        changed.write(f"{addition}\n")
    with pytest.raises(UsageError, match=says):
        api.check(problem=tmp_path / "scale")
