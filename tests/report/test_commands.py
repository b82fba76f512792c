import csv
import io
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from harness.cli.app import app
from harness.cli.comparison import show, show_runs
from harness.compare import compare_runs
from harness.errors import UsageError
from harness.store.files import Store
from harness.store.record import KernelTime
from tests.synthetic import imported, measured


@pytest.fixture
def results(tmp_path):
    for name, us in (("v10", 8), ("v9", 10), ("v11", 9), ("=cmd()\x1b[2J", 20)):
        Store(tmp_path / "results").save(imported(name, [us] * 6))
    return tmp_path / "results"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, color=True)


def test_history_lists_versions_in_natural_order_and_cannot_steer_the_terminal(results):
    shown = run("history", "--results", results).stdout
    assert shown.index("v9") < shown.index("v10") < shown.index("v11")
    assert "-20.0%" in shown and "\x1b[2J" not in shown


def test_history_keeps_the_best_when_it_shows_only_the_last(results):
    shown = run("history", "--results", results, "--last", 1).stdout
    assert "v10" in shown and "cmd" in shown and "v11" not in shown


def test_history_as_json_names_a_damaged_file_on_stderr_only(results):
    (results / "damaged.json").write_text("{")
    outcome = run("history", "--results", results, "--json")
    second = json.loads(outcome.stdout)["versions"][1]
    assert (second["name"], second["place"], second["ratio_to_previous"]) == ("v10", 1, pytest.approx(0.8))
    assert "damaged.json" in outcome.stderr


def test_history_as_csv_holds_no_formula(results):
    table = list(csv.DictReader(io.StringIO(run("history", "--results", results, "--csv").stdout)))
    assert [row["name"] for row in table] == ["v9", "v10", "v11", "'=cmd()\\x1b[2J"]
    assert float(table[1]["m=4,n=2880,k=512"]) == 8


def test_a_filter_that_matches_nothing_says_what_is_stored(results):
    with pytest.raises(UsageError, match="mm on AMD Instinct MI355X"):
        run("history", "--results", results, "--device", "h100")


def test_report_names_its_pages_and_an_empty_store_says_what_to_run(results, tmp_path):
    (page,) = json.loads(run("report", "--results", results, "--reports", tmp_path / "r", "--json").stdout)["reports"]
    assert page == str(tmp_path / "r" / "amd-instinct-mi355x" / "mm.md")
    assert "mxbench bench" in run("report", "--results", tmp_path / "none", "--reports", tmp_path / "r").stderr


def test_reading_results_in_the_terminal_loads_no_heavy_library(results):
    script = f"""
import sys
from harness.cli.app import app
from harness.cli.comparison import show
from harness.compare import compare_runs
from harness.store.files import Store
app(["history", "--results", {str(results)!r}], standalone_mode=False)
show(compare_runs(*Store({str(results)!r}).load().runs[:2]))
print({{"pandas", "matplotlib", "torch", "scipy.stats"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_a_comparison_ends_with_its_verdict(capsys):
    show(compare_runs(measured("v1", [10] * 6, session="s"), measured("v2", [5] * 5 + [11], session="s")))
    verdict = capsys.readouterr().out.splitlines()[-1]
    assert "Regressed: m=256,n=3072,k=1536 (+" in verdict
    assert verdict.startswith("faster: v2 is faster than v1")


def test_few_candidates_are_shown_in_detail_and_a_profile_always(capsys):
    runs = [measured(f"v{n}", [10 * n] * 6, spread=0) for n in range(1, 6)]
    runs[0].shapes[0].floor_us, runs[0].shapes[0].recipe = 2.5, "a4w4"
    runs[4].shapes[0].kernels = [KernelTime(name="stage1", launches=2, us=7)]
    show_runs(runs[:2])
    assert {"25.0%", "a4w4", "2.00×"} <= set(capsys.readouterr().out.split())
    show_runs(runs)
    shown = capsys.readouterr().out
    assert "stage1" in shown and "a4w4" not in shown
