"""Real MI355X logs, whose authors' notes say what changed."""

import pytest

from harness.compare import compare_runs
from harness.store.files import Store
from harness.store.logs import import_logs

UNCHANGED = ("same", "inconclusive")


@pytest.fixture(scope="module")
def compare(shared, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("results"))
    import_logs([str(log) for log in (shared / "logs").glob("m*-v*.log")], store)
    runs = store.load().runs

    def find(version, mode):
        (run,) = (run for run in runs if run.version.name.endswith(version) and run.mode == mode)
        return run

    def compare(old, new, mode="benchmark", new_mode=None):
        return compare_runs(find(old, mode), find(new, new_mode or mode), history=runs)

    return compare


def changed(comparison):
    rows = (row for row in comparison.shapes if row.verdict not in UNCHANGED)
    return {tuple(row.shape.values()): (row.verdict, round(100 * row.ratio - 100)) for row in rows}


@pytest.mark.parametrize("mode", ["benchmark", "ranked"])
def test_one_version_run_twice_shows_no_change(compare, mode):
    comparison = compare("v224-a", "v224-b", mode)
    assert comparison.verdict in UNCHANGED
    assert (len(comparison.shapes), changed(comparison)) == (6, {})


def test_v230_regressed_on_the_three_short_shapes(compare):
    comparison = compare("v224-a", "v230")
    assert (comparison.verdict, round(comparison.ratio, 3)) == ("slower", 1.161)
    assert changed(comparison) == {
        (4, 2880, 512): ("slower", 32),
        (32, 4096, 512): ("slower", 39),
        (32, 2880, 512): ("slower", 33),
    }


def test_v173_regressed_on_one_shape_which_the_score_dilutes(compare):
    comparison = compare("v168", "v173")
    assert round(comparison.ratio, 3) == 1.033
    assert changed(comparison) == {(512, 7168, 2048, 32, 8, 1): ("slower", 27)}


def test_one_run_each_does_not_settle_v169(compare):
    comparison = compare("v168", "v169")
    assert (comparison.verdict, changed(comparison)) == ("inconclusive", {})


@pytest.mark.parametrize(("old", "new"), [("v224-a", "v224-a"), ("v230", "v224-b"), ("v169", "v168")])
def test_a_benchmark_section_is_not_comparable_with_a_ranked_one(compare, old, new):
    comparison = compare(old, new, "benchmark", "ranked")
    assert comparison.verdict == "not-comparable"
    assert "benchmark and ranked" in comparison.reason
