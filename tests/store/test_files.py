import copy
import csv
import json
import math
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from harness.errors import UsageError
from harness.store import encoding
from harness.store.files import Store
from harness.store.record import Accuracy, Environment, Process, Run, ShapeResult, Version
from harness.tasks import BOARDS

FROZEN = Path(__file__).parent / "formats"
SHAPE = BOARDS["mm"].benchmarks[0]


def make_run(name="v1", samples=(10.0, 11.0, 12.5), **fields):
    result = ShapeResult(shape=SHAPE, status="pass", us=11.0, processes=[Process(round=0, us=list(samples))])
    defaults = {
        "id": "0123456789abcdef",
        "created": "2026-03-01T00:00:00.000000Z",
        "version": Version(name=name),
        "environment": Environment(device="Test GPU", kind="cuda"),
        "shapes": [result],
    }
    return Run(task="mm", origin="measured", mode="ranked", status="pass", **defaults | fields)


@given(st.text(max_size=300))
def test_any_name_is_stored_inside_the_folder_and_read_back(tmp_path_factory, name):
    store = Store(tmp_path_factory.mktemp("results"))
    run = make_run(name, environment=Environment(device=name, kind="cpu"))
    assert store.save(run).resolve().parent.parent == store.folder.resolve()
    assert store.load() == ([run], [])


def test_samples_keep_five_digits(store):
    store.save(make_run(samples=[6.176000088453293, 1234567.8]))
    assert store.load().runs[0].shapes[0].processes[0].us == [6.176, 1234600]


def test_a_loaded_run_can_be_copied_and_stored_elsewhere(store, monkeypatch, tmp_path):
    path = store.save(make_run()).resolve()
    (run,) = store.load().runs
    monkeypatch.chdir(path.parent)
    assert copy.deepcopy(run) == make_run()
    assert Store(tmp_path / "other").save(run).read_bytes() == path.read_bytes()


def test_nan_infinity_and_undecodable_output_can_be_stored(store):
    accuracy = Accuracy(error=math.nan, worst_row=math.inf, leaderboard_margin=1, outputs=1)
    path = store.save(make_run(shapes=[ShapeResult(shape=SHAPE, status="wrong", accuracy=accuracy, message="\udcff")]))
    json.loads(path.read_text(), parse_constant=pytest.fail)
    stored = store.load().runs[0].shapes[0].accuracy
    assert math.isnan(stored.error)
    assert stored.worst_row == math.inf


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-20], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace('"mxbench_format":1', '"mxbench_format":99'), "newer"),
        (lambda text: '{"mxbench_format":99,"run":"anything"}', "newer"),
        (lambda text: text.replace('"us":11.0', '"us":-1'), "positive"),
        (lambda text: text.replace('"task":"mm"', '"task":"mla"'), "unknown"),
        (lambda text: text.replace('"m":4,', ""), "keys"),
        (lambda text: text.replace("00Z", "00"), "UTC"),
        (lambda text: text.replace('"samples":[', '"samples":[[],'), "samples"),
    ],
)
def test_a_bad_file_is_named_skipped_and_left_alone(store, damage, words):
    path = store.save(make_run())
    path.write_text(text := damage(path.read_text()))
    store.save(good := make_run(id="f" * 16))
    runs, (message,) = store.load()
    assert runs == [good]
    assert str(path) in message
    assert words in message
    with pytest.raises(UsageError, match="already holds"):
        store.save(make_run())
    assert path.read_text() == text


def test_damaged_samples_are_named_when_they_are_needed(store):
    path = store.save(make_run())
    path.write_text(path.read_text().replace("12.5]", '"x"]'))
    with pytest.raises(UsageError, match=path.name):
        list(store.load().runs[0].shapes[0].processes)


def test_a_copied_or_reformatted_file_is_one_run(store):
    path = store.save(make_run())
    (store.folder / "copy.json").write_text(json.dumps(json.loads(path.read_text()), indent=2), newline="\r\n")
    assert store.load() == ([make_run()], [])


def test_every_format_has_a_frozen_sample_that_still_reads():
    assert {path.name for path in FROZEN.iterdir()} == {str(number + 1) for number in range(encoding.FORMAT)}
    (imported, measured), skipped = Store(FROZEN / "1").load()
    assert skipped == []
    assert (imported.origin, imported.mode, imported.submission, imported.secret_us) == ("imported", "ranked", 7, 9.5)
    assert (imported.shapes[0].printed.worst_us, imported.checks[0].printed.max_error) == (2150, 0.5)
    (result,) = measured.shapes
    assert (measured.label, measured.version.source, measured.geomean_us) == ("mm/v1", "# made up\n", 11)
    assert (result.dispatch, result.accuracy.worst_row, result.kernels[0].name) == ({"ksplit": 2}, 0.002, "gemm")
    assert result.processes == [Process(round=0, us=[10, 11, 12.5], host_us=[30, 31, 32], sm_mhz=1980)]


def test_the_present_format_writes_its_frozen_sample(store):
    folder = FROZEN / str(encoding.FORMAT)
    for run in Store(folder).load().runs:
        path = store.save(run)
        written, frozen = (json.loads(file.read_text()) for file in (path, folder / path.relative_to(store.folder)))
        assert (written["run"], written.get("samples")) == (frozen["run"], frozen.get("samples"))


def test_pytest_benchmark_compare_reads_measured_runs(store):
    store.save(make_run("old", samples=[10, 11, 12]))
    store.save(make_run("new", samples=[20, 22, 30], id="f" * 16, created="2026-03-02T00:00:00Z"))
    shutil.copytree(FROZEN / "1" / "amd-instinct-mi355x", store.folder / "amd-instinct-mi355x")
    command = [sys.executable, "-m", "pytest_benchmark", "--storage", "results", "compare", "--csv", "table.csv"]
    subprocess.run(command, check=True, capture_output=True)
    rows = list(csv.DictReader(Path("table.csv").read_text().splitlines()))
    assert [(float(row["median"]), row["rounds"]) for row in rows] == [(11e-6, "3"), (22e-6, "3")]


WRITER = """
import os, signal, sys
from msgspec.structs import replace
from harness.store.files import Store, new_id
run = Store(sys.argv[1]).load().runs[0]
if sys.argv[2] == "die":
    os.fsync = lambda descriptor: (os.ftruncate(descriptor, 100), os.kill(os.getpid(), signal.SIGKILL))
for _ in range(20):
    Store("results").save(replace(run, id=new_id()))
    assert Store("results").load().skipped == []
"""


def writer(fate):
    return subprocess.Popen([sys.executable, "-c", WRITER, FROZEN / "1", fate])


def test_two_writers_share_a_folder_and_never_see_half_a_record(store):
    assert [process.wait() for process in [writer("live"), writer("live")]] == [0, 0]
    assert len(store.load().runs) == 40


def test_a_writer_killed_halfway_leaves_no_record(store):
    store.save(make_run())
    assert writer("die").wait() == -signal.SIGKILL
    assert store.load() == ([make_run()], [])


def test_two_imports_of_one_log_that_raced_are_one_run(store):
    run = Store(FROZEN / "1").load().runs[0]
    store.save(run)
    store.save(replace(run, created="2026-04-01T00:00:00Z"))
    assert store.load() == ([run], [])


def test_a_file_in_place_of_the_folder_is_refused(store):
    store.folder.write_text("")
    with pytest.raises(UsageError, match="not a folder"):
        Store(store.folder)
