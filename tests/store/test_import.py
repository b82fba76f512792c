import json
import re
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from harness.cli.app import app
from harness.store.logs import import_logs, importer, read_jobs
from harness.store.logs.times import mean_in, score
from harness.submissions.origin import SourceFile
from harness.tasks import BOARDS
from tests.store.made_up_logs import (
    MM,
    PASSED,
    RANKED,
    TIMES,
    benchmark_log,
    header,
    leaderboard_log,
    part,
    report,
    rows,
    section,
    spec,
)

MOE = BOARDS["moe"]


def reading(imported):
    return [(run.mode, run.status, tuple(result.us for result in run.shapes)) for _, run, _ in imported.runs]


def prefixed(prefix):
    return lambda text: textwrap.indent(text, prefix)


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "colours": lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()),
    "python comment": prefixed("# "),
    "c++ comment": prefixed("// "),
    "block comment": prefixed(" * "),
    "quotation": prefixed("> "),
    "timestamps": prefixed("2026-03-20T16:10:00.1234567Z "),
    "line numbers": prefixed("    12\t"),
    "us": lambda text: text.replace("µ", "u"),
    "greek mu": lambda text: text.replace("µ", "\u03bc"),
    "emoji selectors": lambda text: text.replace("⏱", "⏱\ufe0f"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "wrapped shapes": lambda text: text.replace("; n:", ";\nn:"),
    "kept in JSON": lambda text: json.dumps({"code": 0, "stdout": text}),
    "two panes": lambda text: "".join(f"│ █ GPU MODE ││{line:90}│\n" for line in text.splitlines()),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resaved_log_is_the_same_log(import_text, store, resave):
    clean, again = import_text(leaderboard_log()), import_text(resave(leaderboard_log()))
    assert reading(clean) == [("benchmark", "pass", TIMES), ("ranked", "pass", RANKED)]
    assert [(stored.run, stored.new) for stored in again.runs] == [(stored.run, False) for stored in clean.runs]
    assert len(store.load().runs) == 2


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_what_the_submission_printed_is_not_a_result(import_text, resave):
    printed = f"```\n{part(PASSED, section('Ranked Benchmark', rows([1.0] * 6)))}\nbenchmark-count: 6\ncheck: fail\n"
    assert reading(import_text(resave(benchmark_log(printed=printed)))) == [("benchmark", "pass", TIMES)]


def test_the_code_under_show_is_not_a_result(import_text):
    shown = "Submission #5\nLeaderboard: amd-mxfp4-mm (id: 763)\n  - test on MI355X: passed (score: -)\nCode:\n"
    assert reading(import_text(shown + textwrap.indent(section("Benchmarks", rows()), "# "))) == [("test", "pass", ())]


@given(st.integers(0, len(leaderboard_log())), st.integers(0, len(leaderboard_log())))
def test_a_log_cut_anywhere_gives_only_true_times(start, end):
    truth = {"benchmark": [TIMES], "ranked": [RANKED], "unknown": [TIMES, RANKED]}
    for job in read_jobs(leaderboard_log()[min(start, end) : max(start, end)]):
        for stage in job.stages.values():
            assert stage.failure() is None
            for row in stage.rows:
                if row.us and row.shape in MM.benchmarks:
                    assert row.us in [times[MM.benchmarks.index(row.shape)] for times in truth[stage.mode]]


@given(st.lists(st.sampled_from(leaderboard_log().splitlines()) | st.text(max_size=20), max_size=60))
def test_shuffled_lines_never_break_the_reader(lines):
    for job in read_jobs("\n".join(lines)):
        assert {row.us for row in job.rows()} <= {None, *TIMES, *RANKED}


@pytest.mark.parametrize(
    ("line", "mean"),
    [
        ("⏱ 1141 ± 6.7 µs", (1141, 6.7)),
        ("⏱ 2.15 ± 0.003 ms", (2150, 3)),
        ("⏱ 1900 ns", (1.9, 0)),
        ("6.18 +/- 0.02 us", (6.18, 0.02)),
        ("⏱ –", None),
        ("⏱ 6,18 ± 0,02 µs", None),
        ("⏱ 1,141 ± 6.7 µs", None),
        ("⏱ 6.1", None),
    ],
)
def test_means(line, mean):
    assert mean_in(line) == mean


@pytest.mark.parametrize(
    ("text", "us"),
    [
        ("0.000009058", 9.058),
        ("9.058e-06", 9.058),
        ("9.06 µs", 9.06),
        ("0.0001 s", None),
        ("0.0000", None),
        ("-", None),
    ],
)
def test_scores(text, us):
    assert score(text) == us


def test_shapes_are_known_by_their_keys_not_their_place(import_text):
    assert reading(import_text(rows(TIMES[::-1], MM.benchmarks[::-1]))) == [("unknown", "pass", TIMES)]


def test_a_pane_that_cuts_shapes_short(import_text):
    text = re.sub(r"; nsharedexperts.*", "; nsha", rows(range(10, 17), MOE.benchmarks))
    ((_, run, _),) = import_text(text).runs
    assert [result.shape for result in run.shapes] == list(MOE.benchmarks)


def test_discord_splits_a_row_and_states_the_score(import_text):
    split = rows(RANKED).replace(" ⏱ 7.25", "Cluster Bot\nAPP\n — 6:44 PM\nRanked Benchmark (2/2):\n ⏱ 7.25")
    text = f"Ranked Benchmark (1/2):\n{split}\nPersonal best on MI355X: 10.1 µs\n"
    assert reading(import_text(text)) == [("ranked", "pass", RANKED)]
    ((_, run, _),) = import_text("🥈 Second place on MI355X: 7.59 µs", task="mm").runs
    assert (run.mode, run.geomean_us) == ("ranked", 7.59)


@pytest.mark.parametrize(
    ("verdicts", "mode", "status"),
    [
        (["❌ Testing failed"], "test", "wrong"),
        ([*PASSED[:1], "❌ Running benchmarks failed (cuda api error)"], "benchmark", "crashed"),
        ([*PASSED[:1], "❌ Benchmarking failed", "❌ Leaderboard missing"], "benchmark", "wrong"),
        ([*PASSED[:2], "❌ Running leaderboard failed (timeout)"], "ranked", "timeout"),
    ],
)
def test_a_failure_under_a_success_title(import_text, verdicts, mode, status):
    assert reading(import_text(header("leaderboard") + report(part(verdicts))))[-1] == (mode, status, ())


def test_a_failed_secret_run_takes_the_score_away(import_text):
    benchmark, ranked = (stored.run for stored in import_text(leaderboard_log(["❌ Testing failed"])).runs)
    assert (benchmark.status, ranked.status, ranked.geomean_us) == ("pass", "wrong", None)
    assert "secret" in ranked.message


def test_the_secret_run_still_counts_when_the_start_is_cut_off(import_text):
    text = leaderboard_log(["❌ Testing failed"])
    assert reading(import_text(text[text.index("## Ranked") :])) == [("ranked", "wrong", RANKED)]


def test_rows_are_never_joined_across_lines_that_were_cut_out(import_text):
    text = leaderboard_log()
    cut = text[: text.index(" ⏱ 6.75")] + "... [30 lines truncated] ...\n" + text[text.index(" ⏱ 7.75") :]
    timed = [run for run in reading(import_text(cut)) if run[2]]
    assert timed == [("benchmark", "pass", TIMES[:3]), ("unknown", "pass", RANKED[4:])]


def test_discords_status_message_names_the_job(import_text):
    text = f"Submission 12: v3.py for amd-mxfp4-mm\n{part(['❌ Running tests failed (timeout)'])}"
    ((_, run, _),) = import_text(text).runs
    assert (run.task, run.submission, run.status) == ("mm", 12, "timeout")


def test_a_profile_that_crashed_is_no_run(import_text):
    crash = (
        "# Running failed\nCommand ```bash\npython3 eval.py profile x```\nexited with error code 1 after 3.0 seconds."
    )
    imported = import_text(header("profile") + report(part(["❌ Running profile failed (internal error 1)"], crash)))
    assert not imported.runs
    assert "profile" in imported.skipped[0].reason


def test_a_hacked_submission_is_rejected(import_text):
    text = header("leaderboard") + "Application error: Submission 9 hacked: replayed output\n"
    assert reading(import_text(text)) == [("ranked", "rejected", ())]


def test_an_evaluator_that_died_crashed(import_text):
    text = f"benchmark-count: 6\nbenchmark.0.spec: {spec(MM.benchmarks[0])}\nbenchmark.0.mean: 6500.0\n"
    imported = import_text(text, mode="ranked", device="MI300X")
    assert reading(imported) == [("ranked", "crashed", (6.5,))]
    assert imported.runs[0].run.environment.device == "AMD Instinct MI300X"


def test_submissions_list(import_text):
    imported = import_text(
        "ID       Leaderboard          File                 Time                 GPU(s)       Status          Score\n"
        "71       amd-mxfp4-mm         v2.py                2026-03-20T16:09...  MI355X,M...  done       0.00000905\n"
        "70       amd-mxfp4-mm         v1.py                2026-03-19T10:00...  MI355X       done       0.0000095\n"
        "69       amd-mxfp4-mm         v0.py                2026-03-18T10:00...  MI355X       done           0.0000\n"
    )
    found = [(run.version.name, run.geomean_us, run.created[:16]) for _, run, _ in imported.runs]
    assert found == [("v2#71", 9.05, "2026-03-20T16:09"), ("v1#70", 9.5, "2026-03-19T10:00")]
    assert len(imported.skipped) == 1


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (header(leaderboard="amd-fp8-mm") + rows(), {}, "'amd-fp8-mm'"),
        (rows(shapes=[{"m": 1024, "n": 1536, "k": 7168}]), {}, "another leaderboard"),
        (rows(shapes=[MM.benchmarks[0] | {"l": 1}]), {"task": "mm"}, "another leaderboard"),
        (benchmark_log(), {"task": "moe"}, "it is for amd-mxfp4-mm"),
        (report(part(["❌ Running tests failed (timeout)"])), {}, "pass --task"),
        (benchmark_log().encode("utf-16"), {}, "UTF-16"),
        ("notes\n", {}, "no leaderboard result"),
        ("", {}, "empty"),
    ],
    ids=range(8),
)
def test_declined_with_the_reason(import_text, store, text, options, words):
    (skipped,) = import_text(text, **options).skipped
    assert words in skipped.reason
    assert skipped.error
    assert store.load().runs == []


def test_a_log_past_the_limit_is_refused(import_text, monkeypatch):
    monkeypatch.setattr(importer, "MAX_LOG_BYTES", 100)
    assert "at most 100 bytes" in import_text(benchmark_log()).skipped[0].reason


def test_the_jobs_of_one_log_are_kept_apart_and_appending_adds_one(import_text):
    import_text(benchmark_log())
    imported = import_text(benchmark_log() + benchmark_log(RANKED))
    assert [(run.version.name, run.shapes[0].us, new) for _, run, new in imported.runs] == [
        ("v1", TIMES[0], False),
        ("v1#2", RANKED[0], True),
    ]


def test_logs_of_one_stem_are_named_by_folder_in_natural_order(store):
    for folder in ("v10", "v9"):
        Path("logs", folder).mkdir(parents=True)
        Path("logs", folder, "out.log").write_text(benchmark_log())
    import_logs(["logs"], store)
    assert [run.version.name for run in store.load().runs] == ["v9/out", "v10/out"]


def test_linking_a_source_later_replaces_the_unlinked_run(import_text, store):
    import_text(benchmark_log())
    import_text(benchmark_log(), source=SourceFile(Path("submission.py"), b"# code\n"))
    assert not import_text(benchmark_log()).runs[0].new
    (run,) = store.load().runs
    assert (run.version.name, run.version.source) == ("v1", "# code\n")


def test_one_bad_log_does_not_stop_the_rest(store):
    Path("v2.log").write_text(benchmark_log())
    result = CliRunner().invoke(app, ["import", "missing.log", "v2.log", "--json"])
    (run,) = json.loads(result.stdout)["runs"]
    assert (result.exit_code, run["name"], run["task"], run["mode"]) == (2, "v2", "mm", "benchmark")
    assert [(row["shape"], row["us"]) for row in run["shapes"]] == list(zip(MM.benchmarks, TIMES, strict=True))
    assert "missing.log" in result.stderr


def test_stdin_and_names_stay_text(store):
    result = CliRunner().invoke(app, ["import", "--name", "../\x1b[2Jv3"], input=benchmark_log())
    assert result.exit_code == 0
    assert "mm/../\\x1b[2Jv3 (benchmark): pass" in result.stdout
    assert [run.version.name for run in store.load().runs] == ["../\x1b[2Jv3"]


def test_a_log_in_which_nothing_ran_exits_3(store):
    result = CliRunner().invoke(app, ["import", "-"], input=header() + "Application error: Rate limit exceeded")
    assert (result.exit_code, store.load().runs) == (3, [])
    assert "Rate limit" in result.stderr
