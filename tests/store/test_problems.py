"""Leaderboards that are not built in: their folders, their logs, and their runs once the folder is gone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from harness.cli.app import app
from harness.compare import compare_runs
from harness.errors import UsageError
from harness.report import frame
from harness.store.lookup import already_measured
from harness.submissions import find_candidates
from harness.tasks.folder import read_problem
from harness.tasks.selection import select_shapes
from tests.store.made_up_logs import header, section
from tests.synthetic import GPU, from_samples

CASES = [
    {"N": 8, "lens": [1, 2], "mask": True, "scale": 0.5, "seed": 1},
    {"N": 8, "lens": [1, 2], "mask": True, "scale": 0.5, "seed": 2},
    {"N": 64, "lens": [3], "mask": False, "scale": 0.5, "seed": 3},
    {"N": 64, "lens": [3], "mask": False, "scale": 0.5, "seed": 4, "name": "low_rank"},
]


@pytest.fixture
def problem(store):
    def write(folder="family/scan", **fields):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, "../eval.py").write_text("# evaluator\n")
        Path(folder, "submission.py").write_text("#!POPCORN leaderboard scan\ndef custom_kernel(data): ...\n")
        files = [{"name": "submission.py", "source": "@SUBMISSION@"}, {"name": "eval.py", "source": "../eval.py"}]
        task = {"files": files, "benchmarks": CASES, "tests": CASES[:1] * 2, "ranking_by": "mean"} | fields
        Path(folder, "task.yml").write_text(yaml.safe_dump(task, sort_keys=False))
        return read_problem(folder)

    return write


def log(times, cases=CASES, leaderboard="scan"):
    specs = ["; ".join(f"{key}: {value}" for key, value in case.items()) for case in cases]
    rows = "\n".join(f"{spec}\n ⏱ {us} ± 0.1 µs\n" for spec, us in zip(specs, times, strict=True))
    tests = section("✅ Passed 2/2 tests", f"✅ {specs[0]}\n" * 2)
    return header("benchmark", leaderboard).replace("MI355X", "B200") + tests + section("Benchmarks", rows)


def mxbench(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_folder_gives_its_files_and_cases(problem):
    folder = problem()
    assert (folder.files, folder.evaluator) == ({"eval.py": b"# evaluator\n"}, "eval.py")
    assert folder.starter == Path("family/scan/submission.py")
    assert [folder.arguments(shape) for shape in folder.board.benchmarks] == CASES
    assert ["seed" in shape for shape in folder.board.benchmarks] == [True, True, False, False]


@pytest.mark.parametrize("cases", [CASES, [{"seed": 1}], [{"seed": 1}, {"seed": 2}], [{"size": 4}]])
def test_every_label_selects_its_own_shape(problem, cases):
    board = problem(benchmarks=cases, tests=[]).board
    assert [select_shapes(board, [board.label(shape)]) for shape in board.benchmarks] == [[s] for s in board.benchmarks]
    assert len(board.benchmarks) == len(cases)


def test_partial_shapes_and_ones_of_your_own(problem):
    folder = problem()
    assert select_shapes(folder.board, ["mask=false"]) == list(folder.board.benchmarks[2:])
    (own,) = select_shapes(folder.board, ["n=5, lens=[7, 9], mask=true, scale=2.5"])
    assert folder.arguments(own) == {"N": 5, "lens": [7, 9], "mask": True, "scale": 2.5, "seed": 1}


def test_the_name_comes_from_the_competition_and_is_never_a_built_in_one(problem):
    assert problem("family/MoE").board.name == "moe-problem"
    Path("contest.yaml").write_text("problems: [{directory: family/scan, name: Scan/V2}]")
    assert (problem().board.leaderboard, problem().board.name) == ("Scan/V2", "scan-v2")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"multi_gpu": True}, "multi-GPU"),
        ({"lang": "cu"}, "only Python"),
        ({"benchmarks": []}, "benchmarks"),
        ({"benchmarks": [{"size": {"a": 1}}]}, "has the case"),
        ({"ranking_by": "median"}, "ranking_by"),
        ({"files": []}, "evaluator"),
        ({"files": [{"name": "eval.py", "source": "gone.py"}]}, "gone.py, which is missing"),
        ({"files": [{"name": "../eval.py", "source": "../eval.py"}]}, "not a plain file name"),
    ],
)
def test_a_folder_is_declined_with_the_reason(problem, fields, words):
    with pytest.raises(UsageError, match=words):
        problem(**fields)


def test_a_family_of_problems_names_its_members(problem):
    problem()
    with pytest.raises(UsageError, match=r"no task\.yml.*scan"):
        read_problem("family")


@pytest.mark.parametrize(("ranking", "score", "ratio"), [("geom", 40, 2**0.25), ("mean", 85, 1.4706), ("last", 160, 1)])
def test_logs_are_scored_compared_and_reported_without_the_folder(problem, store, ranking, score, ratio):
    problem(ranking_by=ranking)
    Path("v1.log").write_text(log([10, 10, 160, 160]))
    Path("v2.log").write_text(log([10, 10, 320, 160]))
    assert mxbench("import", "v1.log", "v2.log", "--problem", "family/scan").exit_code == 0
    shutil.rmtree("family")

    first, _ = json.loads(mxbench("history", "--task", "scan", "--json").stdout)["versions"]
    assert (first["device"], first["geomean_us"], first["official"]) == ("NVIDIA B200", pytest.approx(score), True)
    comparison = json.loads(mxbench("compare", "v1", "scan/v2", "--json").stdout)
    assert comparison["ratio"] == pytest.approx(ratio, rel=1e-4)
    assert comparison["regressed"] == [{"N": 64, "lens": "[3]", "mask": False, "scale": 0.5}]
    mxbench("report")
    assert Path("reports/nvidia-b200/scan.md").read_text().startswith("# scan on NVIDIA B200")
    table = frame(store.load().runs)
    assert (list(table["N"][:4]), table["name"][3], table["shape_name"][3]) == ([8, 8, 64, 64], "v1", "low_rank")


def test_the_service_times_only_the_last_shape_of_a_problem_ranked_by_it(problem, import_text):
    ((_, run, _),) = import_text(log([7], CASES[-1:]), task=problem(ranking_by="last").board).runs
    assert run.geomean_us == 7


@pytest.mark.parametrize("text", [log([1] * 4, leaderboard="sort"), log([1], [{"N": 8, "k": 3}])], ids=["name", "keys"])
def test_another_problems_log_is_declined(problem, import_text, text):
    imported = import_text(text, task=problem().board)
    assert not imported.runs
    assert "leaderboard" in imported.skipped[0].reason


@pytest.mark.parametrize(("ranking", "verdict"), [("geom", "faster"), ("mean", "slower"), ("last", "same")])
def test_the_paired_verdict_follows_the_ranking_rule(problem, ranking, verdict):
    board, rng = problem(ranking_by=ranking).board, np.random.default_rng(0)
    old, new = (
        from_samples(
            name,
            np.reshape(times, (4, 1, 1)) * rng.lognormal(0, 0.002, (4, 12, 3)),
            task=board.name,
            shapes=board.benchmarks,
            problem=board.described,
            session="one",
        )
        for name, times in (("old", [10, 10, 100, 100]), ("new", [5, 5, 130, 100]))
    )
    comparison = compare_runs(old, new)
    assert (comparison.paired, comparison.verdict) == (True, verdict)
    assert comparison.low < board.score([5, 5, 130, 100]) / board.score([10, 10, 100, 100]) < comparison.high


def test_a_problem_takes_every_submission_and_an_edit_to_it_ends_skipping(problem):
    board = problem().board
    (candidate,) = find_candidates(["family"], board)
    assert (candidate.label, candidate.board) == ("scan/submission", board)
    fields = {"task": "scan", "shapes": board.benchmarks, "problem": board.described}
    run = from_samples("v1", np.ones((4, 1, 1)), source=candidate.source.decode(), **fields)
    assert already_measured([run], candidate, GPU, "ranked", board.benchmarks) is run
    Path("family/eval.py").write_text("# edited\n")
    (again,) = find_candidates(["family"], read_problem("family/scan").board)
    assert already_measured([run], again, GPU, "ranked", board.benchmarks) is None
