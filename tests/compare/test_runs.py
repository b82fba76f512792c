import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.compare import LOOKS, as_json, compare_runs
from harness.compare.interval import FALSE_ALARMS, alpha_at
from harness.errors import UsageError
from harness.store.record import KernelTime, ShapeResult
from harness.tasks import BOARDS
from tests.synthetic import CPU, from_samples, imported, measured

TIMES = np.array([8.0, 48, 9, 10, 24, 27])


def pair(factors, **fields):
    return measured("old", TIMES, session="s", **fields), measured("new", TIMES * factors, session="s", **fields)


def verdicts(comparison):
    return [row.verdict for row in comparison.shapes]


@pytest.mark.parametrize(("factor", "verdict", "code"), [(0.9, "faster", 0), (1, "same", 0), (1.1, "slower", 1)])
def test_clear_differences_get_their_verdict_and_exit_code(factor, verdict, code):
    comparison = compare_runs(*pair(factor))
    assert (comparison.verdict, comparison.exit_code, comparison.settled) == (verdict, code, True)
    assert comparison.low < factor < comparison.high
    assert comparison.ratio == pytest.approx(comparison.new_us / comparison.old_us)


def test_same_needs_evidence_and_inconclusive_says_what_would_settle_it():
    comparison = compare_runs(*pair(1, spread=0.02))
    assert (comparison.verdict, comparison.exit_code) == ("inconclusive", 3)
    assert "pairs of processes" in comparison.reason
    assert compare_runs(*pair(1, spread=0.02), threshold=0.05).verdict == "same"


def test_a_regressed_shape_is_listed_beside_a_faster_score():
    old, new = pair([0.7, 1.1, 1, 1, 1, 1])
    document = as_json(compare_runs(old, new))
    assert (document["verdict"], document["regressed"]) == ("faster", [old.shapes[1].shape])
    assert {"shape", "old_us", "new_us", "ratio", "verdict"} <= document["shapes"][0].keys()


@pytest.mark.parametrize(("pairs", "cut"), [(5, 0), (12, 0), (36, 2)])
def test_the_paired_interval_is_scipys(pairs, cut):
    logs = np.random.default_rng(pairs).normal(0.03, 0.02, pairs)
    old = from_samples("old", np.full((1, pairs, 3), 10.0), session="s")
    new = from_samples("new", 10 * np.exp(logs).reshape(1, -1, 1).repeat(3, axis=2), session="s")
    found, share = compare_runs(old, new), (cut + 0.01) / pairs
    # Yuen's test against a constant has the one-sample test's standard error.
    expected = stats.ttest_ind(logs, np.zeros(pairs), equal_var=False, trim=share).confidence_interval(found.confidence)
    assert (math.log(found.low), math.log(found.high)) == pytest.approx(expected)


def test_the_false_alarm_rate_is_never_overspent_wherever_sampling_stops():
    for pairs in range(2, 2 * LOOKS[-1]):
        assert 0 < alpha_at(pairs) <= FALSE_ALARMS + 1e-12 - sum(alpha_at(look) for look in LOOKS if look < pairs)


@given(st.integers(0, 10_000), st.sampled_from([1, 2, 4, 6, 12, 20]), st.floats(0.5, 2))
def test_swapping_the_sides_inverts_the_result(seed, pairs, factor):
    samples = np.exp(np.random.default_rng(seed).normal(2, 0.02, (2, 6, pairs, 3)))
    old, new = from_samples("old", samples[0], session="s"), from_samples("new", samples[1] * factor, session="s")
    forth, back = compare_runs(old, new), compare_runs(new, old)
    for one, other in zip((forth, *forth.shapes), (back, *back.shapes), strict=True):
        assert (one.low, one.ratio) == pytest.approx((1 / other.high, 1 / other.ratio))
        assert other.verdict == {"faster": "slower", "slower": "faster"}.get(one.verdict, one.verdict)


def test_drift_that_both_sides_share_cancels():
    drift = np.linspace(10, 20, 12).reshape(1, -1, 1).repeat(3, axis=2)
    comparison = compare_runs(from_samples("old", drift, session="s"), from_samples("new", drift * 1.02, session="s"))
    assert comparison.verdict == "slower"


@pytest.mark.parametrize(("fields", "ratio"), [({}, 1.05), ({"environment": CPU}, 1)])
def test_a_gpus_pairs_are_compared_turn_by_turn_and_a_cpus_by_their_times(fields, ratio):
    sides = (np.tile(us, (1, 6, 1)) for us in ([10, 10.5, 11.025], [10.5, 11.025, 10]))
    found = compare_runs(*(from_samples(name, us, session="s", **fields) for name, us in zip("ab", sides, strict=True)))
    assert (found.ratio, found.new_us / found.old_us) == pytest.approx((ratio, ratio))
    assert found.old_us * found.new_us == pytest.approx(10.5**2)


@pytest.mark.parametrize("shapes", [1, 6])
@pytest.mark.parametrize("count", [3, 9])
def test_pairs_that_agree_by_luck_prove_nothing_unless_their_samples_shared_the_noise(shapes, count):
    samples = np.tile(np.linspace(7, 13, count), (shapes, 6, 1))
    old = from_samples("old", samples, session="s")
    apart, shared = (
        compare_runs(old, from_samples("new", 1.02 * us, session="s")) for us in (samples[..., ::-1], samples)
    )
    assert apart.ratio == pytest.approx(1.02)
    assert {apart.verdict, *verdicts(apart)} == {"inconclusive"}
    assert {shared.verdict, *verdicts(shared)} == {"slower"}


@pytest.mark.parametrize("count", [3, 5, 18])
def test_a_stall_in_every_process_does_not_hide_a_small_change(count):
    samples = np.full((2, 1, 6, count), 10.0)
    samples[0, ..., 0] = samples[1, ..., 1] = 1000
    old, new = from_samples("old", samples[0], session="s"), from_samples("new", 1.02 * samples[1], session="s")
    assert compare_runs(old, new).verdict == "slower"


def test_one_disturbed_process_does_not_hide_a_small_change():
    old, new = pair(1.02, pairs=18)
    new.shapes[0].processes[3].us = [1000.0] * 3
    assert verdicts(compare_runs(old, new)) == ["slower"] * 6


def test_the_score_uses_every_round_when_a_settled_shape_stopped_early():
    old, new = pair([2, 1, 1, 1, 1, 1], pairs=24, spread=0.01)
    for run in (old, new):
        del run.shapes[0].processes[6:]
    comparison = compare_runs(old, new)
    assert (comparison.pairs, comparison.shapes[0].pairs) == (24, 6)
    assert comparison.ratio == pytest.approx(stats.gmean([row.ratio for row in comparison.shapes]))
    assert comparison.unsettled == [row.shape for row in comparison.shapes if row.verdict == "inconclusive"]


def test_separate_runs_get_wider_intervals_than_paired_ones():
    old, new = pair(1.03)
    assert compare_runs(old, new).verdict == "slower"
    new.session = "another"
    apart = compare_runs(old, new)
    assert (apart.verdict, apart.paired) == ("inconclusive", False)


@pytest.mark.parametrize("pairs", [1, 2, 3])
def test_a_large_change_shows_even_with_too_few_pairs_to_judge_their_noise(pairs):
    assert compare_runs(*pair(1.5, pairs=pairs, spread=0.01)).verdict == "slower"
    assert "--budget" in compare_runs(*pair(1.02, pairs=pairs)).reason


def test_repeats_in_the_store_teach_the_noise():
    def repeats(spread):
        noise = np.random.default_rng(0).normal(0, spread, (30, 6))
        return [imported("v1", TIMES * np.exp(row), source="v1") for row in noise]

    old, new = imported("v2", TIMES), imported("v3", TIMES * 1.06)
    assert compare_runs(old, new).verdict == "inconclusive"
    assert compare_runs(old, new, history=repeats(0.003)).verdict == "slower"
    new = imported("v3", TIMES * 1.15)
    assert compare_runs(old, new).verdict == "slower"
    assert compare_runs(old, new, history=repeats(0.1)).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"mode": "benchmark"}, "modes"),
        ({"environment": CPU}, "devices"),
        ({"origin": "imported"}, "harnesses"),
        ({"status": "unsupported"}, "unsupported"),
    ],
)
def test_runs_under_different_conditions_are_not_comparable(change, word):
    old, new = pair(2)
    comparison = compare_runs(old, msgspec.structs.replace(new, **change))
    assert (comparison.verdict, comparison.ratio, comparison.exit_code) == ("not-comparable", None, 3)
    assert word in comparison.reason


def test_a_wrong_version_has_no_speed_and_fails_only_as_the_new_side():
    good, bad = pair(0.5)
    bad.status = "wrong"
    assert (compare_runs(good, bad).verdict, compare_runs(good, bad).exit_code) == ("not-comparable", 1)
    assert compare_runs(bad, good).exit_code == 3


def test_portable_times_of_different_dispatches_are_not_comparable():
    old, new = pair(0.5)
    for result in old.shapes + new.shapes:
        result.portable, result.dispatch = True, {"block_m": 32}
    new.shapes[1].dispatch = {"block_m": 64}
    comparison = compare_runs(old, new)
    assert verdicts(comparison) == ["faster", "not-comparable", *["faster"] * 4]
    assert (comparison.verdict, comparison.shapes[1].dispatch_diff) == ("not-comparable", {"block_m": (32, 64)})
    assert "ROCm" in comparison.reason


def test_a_logged_shape_that_moved_without_a_change_of_dispatch_is_pointed_out():
    checks = [measured(name, TIMES, source=name, environment=CPU) for name in "ab"]
    for result in checks[0].shapes + checks[1].shapes:
        result.dispatch = {"ksplit": 0}
    checks[1].shapes[2].dispatch = {"ksplit": 2}
    old, new = imported("a", TIMES, source="a"), imported("b", TIMES * [1.08, 1, 1.08, 1, 1, 1], source="b")
    assert [row.unexplained for row in compare_runs(old, new, history=checks).shapes] == [True, *[False] * 5]
    assert "--store" in compare_runs(old, new).notes[0]


def test_the_kernel_that_moved_most_comes_first():
    old, new = pair(1.2)
    old.shapes[0].kernels = [KernelTime(name=name, launches=1, us=4) for name in ("quantize", "gemm")]
    new.shapes[0].kernels = [KernelTime(name="quantize", launches=1, us=4.1), KernelTime(name="gemm", launches=1, us=6)]
    assert [move.name for move in compare_runs(old, new).shapes[0].kernels] == ["gemm", "quantize"]


@pytest.mark.parametrize("threshold", [-0.01, 1, math.nan])
def test_a_senseless_threshold_is_refused(threshold):
    with pytest.raises(UsageError, match="threshold"):
        compare_runs(*pair(1), threshold)


def test_a_dispatch_that_differs_on_an_untimed_shape_blocks_the_verdict():
    timed, untimed = BOARDS["moe"].benchmarks[:2]
    runs = [from_samples(name, [[[10.0] * 3] * 6], "moe", shapes=[timed], session="one") for name in ("old", "new")]
    for run, block_m in zip(runs, (32, 16), strict=True):
        run.checks = [ShapeResult(shape=untimed, status="pass", portable=True, dispatch={"block_m": block_m})]
    found = compare_runs(*runs)
    assert (found.verdict, found.shapes[1].dispatch_diff) == ("not-comparable", {"block_m": (32, 16)})
    assert found.unsettled == []
