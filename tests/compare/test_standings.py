import pytest

from harness.compare.standings import standings
from harness.store.record import ShapeResult
from harness.tasks import BOARDS
from tests.synthetic import CPU, imported, measured

OFFICIAL, TEST, OWN = BOARDS["mm"].benchmarks[0], BOARDS["mm"].tests[0], {"m": 8, "n": 256, "k": 512}


def only(*runs):
    return standings(runs)[0]


def names(entries):
    return [entry.name for entry in entries]


def wrong_on(shape, **fields):
    return measured("v1", [], status="wrong", checks=[ShapeResult(shape=shape, status="wrong")], **fields)


def test_numbered_names_go_by_number_and_free_labels_by_date():
    table = only(*(imported(name, [10] * 6) for name in ("stock", "v10_fused", "v9", "best_yet")))
    assert names(table.entries) == ["stock", "v9", "v10_fused", "best_yet"]


def test_an_edited_file_is_another_version_and_a_copy_is_not():
    runs = [
        measured(name, [10] * 6, source=source) for name, source in (("a", "1"), ("a", "2"), ("b", "3"), ("c", "3"))
    ]
    assert names(only(*runs).entries) == ["a (6b86b273ff)", "a (d4735e3a26)", "b = c"]
    runs.append(measured("b", [10] * 6, source="4"))
    assert names(only(*runs).entries)[2:] == ["b = c (4e07408562)", "b (4b227777d4)"]


def test_devices_modes_and_origins_are_ranked_apart():
    changes = ({}, {"environment": CPU}, {"mode": "benchmark"}, {"origin": "imported"})
    assert len(standings(measured("v1", [10] * 6, **change) for change in changes)) == 4


def test_a_partial_run_has_no_score_but_may_win_a_shape():
    table = only(imported("v1", [10] * 6), imported("v2", [40] + [5] * 5), imported("v3", [2.5]))
    assert names(table.ranking) == ["v2", "v1"]
    assert table.dispatched_score == pytest.approx((2.5 * 5**5) ** (1 / 6))


def test_with_no_complete_run_versions_are_ranked_on_the_usual_shapes():
    table = only(imported("v1", [4, 9]), imported("v2", [1, 4]), imported("v3", [1]))
    assert ([entry.score for entry in table.entries], table.official) == (
        [pytest.approx(6), pytest.approx(2), None],
        False,
    )


def test_timing_one_shape_again_keeps_the_score():
    assert only(imported("v1", [1] * 6), imported("v1", [64])).best.score == pytest.approx(2)


def test_a_log_with_only_a_score_is_ranked():
    assert names(only(imported("v1", [10] * 6), imported("v2", [], geomean_us=9)).ranking) == ["v2", "v1"]


@pytest.mark.parametrize(
    ("later", "status"),
    [
        (lambda: [wrong_on(OFFICIAL)], "wrong"),
        (lambda: [wrong_on(TEST, mode="test")], "wrong"),
        (lambda: [wrong_on(TEST), measured("v1", [10] * 6)], "wrong"),
        (lambda: [wrong_on(OFFICIAL), measured("v1", [10] * 6, mode="test")], "wrong"),
        (lambda: [wrong_on(OFFICIAL), measured("v1", [10] * 6)], "pass"),
        (lambda: [wrong_on(OWN)], "pass"),
        (lambda: [measured("v1", [], status="unsupported")], "pass"),
    ],
)
def test_a_failure_unranks_a_version_until_the_same_shapes_pass_again(later, status):
    table = only(measured("v1", [10] * 6), *later())
    assert (table.entries[0].status, bool(table.ranking)) == (status, status == "pass")
