"""The right reading of each sample log, real or built from the service's source."""

import pytest
from pytest import approx

from harness.compare.runs import compare_runs
from harness.store.files import Store
from harness.store.logs import import_logs, read_jobs
from harness.store.lookup import pick_pair

V224 = [6.18, 11.1, 6.24, 6.25, 13.3, 12.2]


@pytest.fixture(scope="module")
def imported(shared, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("results"))
    return import_logs([shared / "logs"], store), store.load().runs


@pytest.fixture
def runs(imported):
    return lambda name: {run.mode: run for run in imported[1] if run.version.name == name}


@pytest.mark.parametrize(
    ("name", "mode", "times", "geomean"),
    [
        ("mm-leaderboard-v224-a", "benchmark", V224, 8.702),
        ("mm-leaderboard-v224-a", "ranked", [6.44, 11.5, 6.62, 6.37, 13.6, 13.0], 9.058),
        ("mm-leaderboard-v224-b", "benchmark", [6.19, 11.2, 6.29, 6.18, 13.3, 12.1], 8.700),
        ("mm-leaderboard-v224-b", "ranked", [6.39, 11.6, 6.78, 6.56, 13.7, 12.8], 9.127),
        ("mm-benchmark-v230", "benchmark", [8.18, 11.1, 8.67, 8.32, 13.3, 12.2], 10.102),
        ("moe-leaderboard-v168", "benchmark", [90.9, 176, 238, 62.9, 93.5, 103, 183], 122.841),
        ("moe-leaderboard-v168", "ranked", [91.4, 180, 234, 62.2, 93.4, 108, 194], 124.689),
        ("moe-benchmark-v169", "benchmark", [96.4, 190, 238, 63.6, 93.3, 103, 183], 125.398),
        ("moe-benchmark-v173", "benchmark", [90.9, 175, 233, 63.9, 93.4, 103, 232], 126.854),
        ("mm-output-file", "benchmark", [11.6, 24.4, 11.8, 11.8, 13.8, 12.5], 13.764),
        ("mm-output-file", "ranked", [12.6, 26.5, 13.4, 13.7, 14.4, 13.0], 15.018),
        ("mm-pasted-in-comment", "benchmark", [43.8, 70.7, 43.9, 44.5, 71.4, 58.5], 54.170),
        ("constructed-mm-evaluator", "unknown", [6.1845, 11.12025, 6.241, 6.25075, 13.3105, 12.19], 8.706),
        ("constructed-mm-ranked-mismatch", "benchmark", V224, 8.702),
        ("constructed-moe-benchmark-current-cli", "benchmark", [90.9, 176, 238, 62.9, 93.5, 103, 1950], 172.243),
        ("constructed-mm-leaderboard-current-cli", "ranked", [], 9.058),
        ("constructed-mm-submissions-show-current", "ranked", [], 9.058),
        ("constructed-mm-submissions-show-march", "ranked", [], None),
        ("constructed-mm-tui-partial", "benchmark", V224[:4], None),
    ],
)
def test_times_and_scores(runs, name, mode, times, geomean):
    run = runs(name)[mode]
    assert (run.task, run.status) == ("moe" if "moe-" in name else "mm", "pass")
    assert [result.us for result in run.shapes] == times
    assert [result.shape for result in run.shapes] == list(run.board.benchmarks[: len(times)])
    assert run.geomean_us == approx(geomean, abs=6e-4)


@pytest.mark.parametrize(
    ("name", "index", "figures"),
    [
        ("mm-leaderboard-v224-a", 0, (0.017, 5.88, 10.4)),
        ("moe-benchmark-v169", 0, (0.10, 93.8, 101)),
        ("mm-pasted-in-comment", 0, (0.25, 36.7, 129)),
        ("constructed-moe-benchmark-current-cli", 6, (1.9, 1892, 2150)),
        ("constructed-mm-tui-partial", 3, (0.02, None, None)),
    ],
)
def test_error_best_and_worst(runs, name, index, figures):
    printed = runs(name)["benchmark"].shapes[index].printed
    assert (printed.error_us, printed.best_us, printed.worst_us) == figures


def test_tests_and_system_lines_go_with_the_timed_runs(runs):
    assert runs("moe-leaderboard-v168").keys() == {"benchmark", "ranked"}
    run = runs("moe-leaderboard-v168")["ranked"]
    assert [(check.status, check.printed.max_error) for check in run.checks] == [("pass", 0.015625)] * 3
    assert (run.environment.device, run.environment.torch) == ("AMD Instinct MI355X", "2.10.0+rocm7.1")


@pytest.mark.parametrize(
    ("name", "status", "checks", "words"),
    [
        ("mm-test-pass", "pass", ["pass"] * 4, ""),
        ("moe-test-crash", "crashed", [], "code 1 after 145.04 seconds: TypeError"),
        ("moe-test-timeout", "timeout", [], "540.00"),
        ("constructed-moe-evaluator-test-fail", "wrong", ["pass", "wrong", "pass"], "bs=32"),
    ],
)
def test_test_mode(runs, name, status, checks, words):
    (run,) = runs(name).values()
    assert (run.mode, run.status, [check.status for check in run.checks]) == ("test", status, checks)
    assert words in (run.message or "")


def test_a_failed_ranked_run_has_no_score(runs):
    run = runs("constructed-mm-ranked-mismatch")["ranked"]
    assert (run.status, run.geomean_us) == ("wrong", None)
    assert [(result.us, result.printed.mismatches) for result in run.shapes] == [(6.44, None), (None, 7)]
    assert "4 more never ran" in run.message


@pytest.mark.parametrize("name", ["leaderboard-current-cli", "submissions-show-current"])
def test_submission_id_and_secret_score(runs, name):
    run = runs(f"constructed-mm-{name}")["ranked"]
    assert (run.submission, run.secret_us, run.created[:10]) == (900002, 9.127, "2026-03-20")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("moe-rate-limited", "1/1 leaderboard submissions per hour. Try again in 2504s"),
        ("mm-workflow-timeout", "12 minute"),
        ("other-discord-timings", "another leaderboard"),
        ("other-discord-mismatch", "another leaderboard"),
    ],
)
def test_logs_that_store_nothing(imported, runs, name, words):
    (reason,) = [skipped.reason for skipped in imported[0].skipped if name in skipped.log]
    assert words in reason
    assert not runs(name)


def test_discord_copies_are_read_before_they_are_declined(shared):
    (timed,), (wrong,) = (
        read_jobs((shared / f"logs/other-discord-{name}.txt").read_text()) for name in ("timings", "mismatch")
    )
    assert [row.us for row in timed.rows()] == [1141, 657, 212]
    assert timed.rows()[0].printed.worst_us == 2480
    assert [row.printed.mismatches for row in wrong.rows()] == [917498, 524283, 917492]


@pytest.mark.parametrize(
    ("old", "new", "mode", "slower"),
    [
        ("mm-leaderboard-v224-a", "mm-leaderboard-v224-b", "ranked", []),
        ("mm-leaderboard-v224-a", "mm-benchmark-v230", "benchmark", [0, 2, 3]),
        ("moe-leaderboard-v168", "moe-benchmark-v173", "benchmark", [6]),
        ("moe-leaderboard-v168", "moe-benchmark-v169", "benchmark", []),
    ],
)
def test_pairs(imported, old, new, mode, slower):
    comparison = compare_runs(*pick_pair(imported[1], old, new), history=imported[1])
    assert comparison.mode == mode
    assert [index for index, row in enumerate(comparison.shapes) if row.verdict in ("slower", "faster")] == slower


def test_a_failed_ranked_run_is_not_hidden_by_its_benchmark(imported):
    _, new = pick_pair(imported[1], "mm-benchmark-v230", "constructed-mm-ranked-mismatch")
    assert new.status == "wrong"
