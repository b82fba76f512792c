from pathlib import Path

import pytest
from msgspec.structs import replace

from harness.errors import UsageError
from harness.store.lookup import already_measured, pick_pair, runs_of, select
from harness.submissions import find_candidates
from harness.tasks import BOARDS
from tests.synthetic import CPU, GPU, imported, measured

TIMES = [10.0] * 6
SHAPES = BOARDS["mm"].benchmarks
pytestmark = pytest.mark.usefixtures("store")


def write(path, code):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"custom_kernel = {code}\n")
    return find_candidates([path], "mm")[0]


def bench(path, code, **fields):
    return replace(measured("", TIMES, pairs=2, **fields), version=write(path, code).version)


def test_a_version_answers_to_its_name_label_path_hash_and_run_id():
    runs = [bench("v1.py", 1), bench("v2.py", 2)]
    for name in ("v2", "mm/v2", "v2.py", "./v2.py", runs[1].version.sha256[:8], runs[1].id):
        assert runs_of(runs, name) == runs[1:]


def test_a_renamed_copy_is_the_same_version():
    runs = [bench("v1.py", 1), bench("best.py", 1)]
    assert runs_of(runs, "best") == runs


@pytest.mark.parametrize("name", ["v1", "mm/v1", "v1.py"])
def test_old_results_never_pass_for_an_edited_file(name):
    runs = [bench("v1.py", 1)]
    edited = write("v1.py", 2)
    with pytest.raises(UsageError, match=f"has changed.*{runs[0].version.sha256[:10]}"):
        runs_of(runs, name)
    assert already_measured(runs, edited, GPU, "ranked", SHAPES) is None
    runs.append(bench("v1.py", 2))
    assert runs_of(runs, name) == runs[1:]


def test_a_deleted_file_keeps_its_results():
    runs = [bench("v1.py", 1)]
    Path("v1.py").unlink()
    assert runs_of(runs, "v1") == runs_of(runs, "v1.py") == runs


def test_ambiguous_names_list_the_choices():
    with pytest.raises(UsageError, match=r"ambiguous.*b/submission\.py.*a/submission\.py"):
        runs_of([bench("a/submission.py", 1), bench("b/submission.py", 2)], "submission")
    both = [imported("v1", TIMES), imported("v1", TIMES, task="moe")]
    with pytest.raises(UsageError, match="mm and moe"):
        runs_of(both, "v1")
    assert runs_of(both, "moe/v1") == runs_of(both, "v1", task="moe") == both[1:]


def test_a_mistyped_name_gets_a_suggestion_and_a_wrong_device_the_right_one():
    runs = [imported("split_k", TIMES)]
    with pytest.raises(UsageError, match=r"Did you mean split_k\?"):
        runs_of(runs, "splitk")
    with pytest.raises(UsageError, match="mm on AMD Instinct MI355X"):
        runs_of(runs, "split_k", device="h100")
    assert select(runs, "amd-mxfp4-mm", "mi355") == select(runs, device="rocm") == runs


def test_the_pair_is_ranked_where_both_have_it_and_alike_otherwise():
    runs = [imported(name, TIMES, mode=mode) for name in "ab" for mode in ("ranked", "benchmark")]
    runs.append(imported("c", TIMES, mode="benchmark"))
    assert pick_pair(runs, "a", "b") == (runs[0], runs[2])
    assert pick_pair(runs, "a", "c") == (runs[1], runs[4])


def test_the_pair_is_from_one_device_and_from_one_session_if_possible():
    together = [measured(name, TIMES, session="s") for name in "ab"]
    later = [measured("a", TIMES) for _ in range(3)] + [measured("b", TIMES, environment=CPU)]
    assert pick_pair(together + later, "a", "b") == tuple(together)


def test_a_failure_counts_until_the_version_passes_again():
    runs = [imported("a", TIMES), imported("b", TIMES), imported("b", [], mode="test", status="wrong")]
    assert pick_pair(runs, "a", "b")[1].status == "wrong"
    assert pick_pair([*runs, imported("b", TIMES)], "a", "b")[1].status == "pass"


def test_already_measured_needs_the_same_environment_mode_and_shapes():
    run, candidate = bench("v1.py", 1), write("v1.py", 1)
    assert already_measured([run], candidate, GPU, "ranked", SHAPES[:2]) is run
    assert already_measured([run], candidate, replace(GPU, torch="3.0"), "ranked", SHAPES) is None
    assert already_measured([run], candidate, GPU, "benchmark", SHAPES) is None
    assert already_measured([replace(run, shapes=run.shapes[:2])], candidate, GPU, "ranked", SHAPES) is None
    assert already_measured([replace(run, status="timeout")], candidate, GPU, "ranked", SHAPES) is None
