import pytest

from harness.compare import compare_runs, gate
from harness.errors import UsageError
from harness.tasks import BOARDS
from tests.synthetic import CPU, GPU, imported, measured

SHAPES = BOARDS["mm"].benchmarks


def best(runs, shapes=SHAPES):
    return gate.baseline(runs, "best", "mm", GPU, "ranked", shapes).version.name


def test_best_is_the_fastest_passing_version_on_this_device_in_this_mode():
    runs = [
        measured("slow", [20] * 6),
        measured("fast", [10] * 6),
        measured("elsewhere", [1] * 6, environment=CPU),
        measured("reused", [1] * 6, mode="benchmark"),
        measured("partial", [1] * 5),
        measured("flaky", [1] * 6),
        measured("flaky", [], status="wrong"),
    ]
    assert best(runs) == "fast"
    assert best(runs, SHAPES[:2]) == "partial"


def test_one_lucky_run_does_not_keep_a_version_best():
    assert best([measured("lucky", [5] * 6), measured("steady", [10] * 6), measured("lucky", [12] * 6)]) == "steady"


def test_no_best_is_an_error_that_names_the_device():
    with pytest.raises(UsageError, match="Test GPU"):
        best([measured("v1", [10] * 6, environment=CPU)])


def test_a_named_baseline_may_come_from_any_device_but_needs_its_source():
    runs = [measured("v1", [10] * 6, environment=CPU), imported("v2", [10] * 6)]
    assert gate.baseline(runs, "v1", "mm", GPU, "ranked", SHAPES) is runs[0]
    with pytest.raises(UsageError, match="without its source"):
        gate.baseline(runs, "v2", "mm", GPU, "ranked", SHAPES)
    with pytest.raises(UsageError, match="v1"):
        gate.baseline(runs, "v11", "mm", GPU, "ranked", SHAPES)


@pytest.mark.parametrize(
    ("times", "fields", "failed"),
    [
        ([10] * 6, {}, False),
        ([9] * 6, {}, False),
        ([11] * 6, {}, True),
        ([5, 5, 5, 5, 5, 11], {}, True),
        ([10] * 6, {"spread": 0.1}, False),
        ([5] * 6, {"status": "wrong"}, True),
        ([], {"status": "unsupported"}, False),
    ],
)
def test_the_gate_fails_on_a_slower_score_a_slower_shape_or_a_broken_version(times, fields, failed):
    old, new = measured("old", [10] * 6, session="s"), measured("new", times, session="s", **fields)
    assert gate.failed(compare_runs(old, new)) is failed
