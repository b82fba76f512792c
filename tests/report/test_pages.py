import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from markdown_it import MarkdownIt

from harness.compare import compare_runs
from harness.errors import UsageError
from harness.report import frame, write_comparison, write_reports
from harness.store.record import KernelTime
from tests.synthetic import CPU, imported, measured

HOSTILE = "../$x^$|<script>`\x1b[2J\n# _漢"


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows(page, first_cell):
    lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in page.splitlines() if line.startswith("|"))
    return [cells for cells in lines if cells[0] == first_cell]


def page_of(runs, folder):
    (page,) = write_reports(runs, folder)
    for link in re.findall(r"\]\((.*?)\)", page.read_text()):
        assert (page.parent / link).is_file()
    return page.read_text()


def test_a_report_ranks_marks_each_shapes_best_and_prices_dispatching(tmp_path):
    times = {"v10": [5, 20, 20, 5, 5, 20], "v9": [20] * 6, "v11": [16] * 6}
    page = page_of([imported(name, us) for name, us in times.items()], tmp_path)
    assert rows(page, "1")[0][:6] == ["1", "v10", "**10.00**", "-50.0%", "", "0.500×"]
    assert rows(page, "2")[0][:6] == ["2", "v11", "16.00", "+60.0%", "+60.0%", "0.800×"]
    assert rows(page, "v11")[0][1:4] == ["16.00", "**16.00**", "**16.00**"]
    assert f"would score {80**0.5:.3f} µs" in page
    assert "v11 is slower than v10" in page


def test_published_figures_appear_only_on_an_mi355x_and_places_only_for_ranked_scores(tmp_path):
    ranked, reused = (page_of([imported("v1", [9] * 6, mode=mode)], tmp_path) for mode in ("ranked", "benchmark"))
    assert "8.198" in ranked and "Final place " in ranked
    assert "8.198" in reused and "Final place " not in reused
    assert "8.198" not in page_of([measured("v1", [9] * 6)], tmp_path)


def test_the_gap_between_modes_is_shown(tmp_path):
    page = page_of([measured("v1", [15] * 6, spread=0), measured("v1", [10] * 6, spread=0, mode="benchmark")], tmp_path)
    assert ["v1", "15.00", "10.00", "+50.0%"] in [cells[:4] for cells in rows(page, "v1")]


def test_portable_times_are_marked_and_different_dispatches_get_no_ratio(tmp_path):
    runs = [measured("v1", [10] * 6, spread=0), measured("v2", [20] * 6, spread=0)]
    for block_m, run in enumerate(runs):
        for result in run.shapes:
            result.portable, result.dispatch = True, {"block_m": block_m}
    page = page_of(runs, tmp_path)
    assert rows(page, "2")[0][:5] == ["2", "v2", "20.00†", "n/c", "n/c"]
    assert "nothing about an MI355X" in page and "**not-comparable**" in page


def test_failed_and_untimed_versions_are_listed_but_not_ranked(tmp_path):
    runs = [measured("v1", [1] * 6, status="wrong", message="off by 3"), measured("v2", [], mode="test")]
    page = page_of(runs, tmp_path)
    assert rows(page, "v1") == [["v1", "ranked", "wrong", "off by 3"]]
    assert "Versions: v2." in page and "Place" not in page


def test_reports_regenerate_byte_for_byte_whatever_the_order_or_the_users_style(tmp_path):
    runs = [measured(f"v{n}", [10 + n] * 6) for n in range(3)]
    runs[0].shapes[0].floor_us = 2
    write_reports(runs, tmp_path / "a")
    with matplotlib.rc_context({"font.size": 30, "savefig.dpi": 20}):
        write_reports(runs[::-1], tmp_path / "b")
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert sum(path.suffix in (".png", ".svg") for path in files(tmp_path / "a")) == 3


def test_only_the_named_task_and_device_are_written(tmp_path):
    runs = [
        measured("v1", [9] * 6),
        measured("v1", [9], environment=CPU),
        measured("v1", [9], task="moe", environment=CPU),
    ]
    assert write_reports(runs, tmp_path, only=[runs[1]]) == [tmp_path / "test-cpu" / "mm.md"]
    assert sorted(map(str, files(tmp_path))) == ["test-cpu/mm.csv", "test-cpu/mm.md"]
    assert "not leaderboard scores" in (tmp_path / "test-cpu" / "mm.md").read_text()


def test_with_500_versions_the_leaders_and_every_shapes_best_stay_in_view(tmp_path):
    runs = [imported(f"v{n}", np.full(6, 20 - n / 50)) for n in range(500)] + [imported("odd", [1] + [99] * 5)]
    page = page_of(runs, tmp_path)
    in_view = re.sub(r"<details>.*?</details>", "", page, flags=re.DOTALL)
    assert rows(in_view, "odd") and rows(in_view, "v499") and not rows(in_view, "v1") and rows(page, "v1")
    assert len(in_view.splitlines()) < 130


def test_hostile_names_stay_text_and_stay_in_the_folder(tmp_path):
    old, new = measured(HOSTILE, [10] * 6, source="```\n<b>"), measured(f"{HOSTILE}2", [12] * 6)
    old.shapes[0].floor_us = 1
    for run in (old, new):
        run.shapes[0].kernels = [KernelTime(name=HOSTILE, launches=1, us=1)]
        run.shapes[0].dispatch = {HOSTILE: run.version.name}
    broken = measured("v3", [], status="crashed", message=HOSTILE)
    folder = tmp_path / "reports"
    for page in (
        *write_reports([old, new, broken], folder),
        write_comparison(compare_runs(old, new), old, new, folder),
    ):
        html = MarkdownIt("commonmark").enable("table").render(page.read_text())
        assert "&lt;script&gt;" in html and html.count("<h1>") == 1
        assert not re.search("<script|<b>|\x1b", html)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_comparison_page_has_intervals_dispatch_kernels_and_source(tmp_path):
    old = measured("v38", [10] * 6, session="s", source="BLOCK_M = 32\n", spread=0)
    new = measured("v39", [11] + [10] * 5, session="s", source="BLOCK_M = 64\n", spread=0)
    for run, block_m in ((old, 32), (new, 64)):
        run.shapes[0].dispatch = {"block_m": block_m}
        run.shapes[0].kernels = [KernelTime(name="stage1", launches=1, us=run.shapes[0].us)]
    path = write_comparison(compare_runs(old, new), old, new, tmp_path)
    times, dispatch, kernel = (cells[1:] for cells in rows(path.read_text(), "m=4,n=2880,k=512"))
    assert times == ["10.00", "11.00", "+10.0%", "+9.8% to +10.2%", "**slower**"]
    assert (dispatch, kernel) == (["block_m", "32", "64"], ["10.00", "11.00", "+1.00", "stage1"])
    assert "-BLOCK_M = 32\n+BLOCK_M = 64" in path.read_text()
    plot = ElementTree.parse(path.with_suffix(".svg"))
    ticks = {label.text: float(label.get("x")) for label in plot.findall("{*}text")}
    dots = [float(dot.get("cx")) for dot in plot.findall("{*}circle")]
    assert dots[:2] == [ticks["+10%"], ticks["0"]]


def test_a_rewrite_that_crashes_still_gets_a_page_that_fits_a_pull_request(tmp_path):
    old = measured("v1", [10] * 6, source="\n".join(f"a{n} = '{'x' * 500}'" for n in range(2000)))
    new = measured("v2", [], source="pass", status="crashed", message="no custom_kernel")
    page = write_comparison(compare_runs(old, new), old, new, tmp_path).read_text()
    assert "no custom_kernel" in page and "more lines" in page and len(page) < 65_536


def test_a_file_in_the_folders_place_is_a_clear_error(tmp_path):
    (tmp_path / "reports").touch()
    with pytest.raises(UsageError, match="cannot write the report"):
        write_reports([measured("v1", [9])], tmp_path / "reports")


def test_the_frame_has_a_row_per_run_and_shape():
    table = frame([imported("v1", [1, 2]), imported("v2", [3], task="moe"), imported("v3", [], status="crashed")])
    assert table.name.tolist() == ["v1", "v1", "v2", "v3"]
    assert table.query("m == 16").us.tolist() == [2]
    assert table.status.iloc[-1] == "crashed" and table.us.isna().iloc[-1]
    assert frame([]).us.empty
