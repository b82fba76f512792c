import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.compare.estimate import location, log_ratio, sampling_variance, typical_us
from harness.store.record import Process


def test_location_is_the_mean_of_the_middle_half():
    assert location([8, 1, 3, 100, 4, 2, 5, 7]) == pytest.approx((3 + 4 + 5 + 7) / 4)
    assert location([9, 1, 2]) == 2


@given(st.lists(st.floats(1, 100), min_size=2, max_size=40))
def test_one_stall_cannot_move_the_location(samples):
    assert location([*sorted(samples)[:-1], 1e9]) == location(samples)


def test_a_clock_that_reads_zero_still_gives_a_positive_time():
    assert location([0, -0.1, 0]) > 0


def test_noise_that_a_turn_shares_cancels_better_turn_by_turn():
    chance = np.random.default_rng(0)
    slow_place = 0.07 * (chance.random((3000, 1, 7)) < 0.3)
    pairs = np.exp(slow_place + chance.normal(0, 0.01, (3000, 2, 7)) + [[0], [0.02]]).tolist()
    by_turn, by_process = ([log_ratio(*pair, by_turn=choice) for pair in pairs] for choice in (True, False))
    assert np.mean(by_turn) == pytest.approx(0.02, abs=0.0005)
    assert np.var(by_turn) < 0.95 * np.var(by_process)


@pytest.mark.parametrize(("old", "new"), [([10], [11]), ([10, 99], [99, 11]), ([99, 10, 10], [11, 99, 11, 11])])
def test_few_turns_give_a_ratio_that_a_stall_on_each_side_cannot_move(old, new):
    assert log_ratio(old, new, by_turn=True) == pytest.approx(np.log(1.1))


@pytest.mark.parametrize("by_turn", [False, True])
@pytest.mark.parametrize("count", [3, 4, 5, 9, 18])
def test_the_sampling_variance_is_near_that_of_repeated_pairs(count, by_turn):
    chance = np.random.default_rng(count)
    pairs = np.exp(chance.normal(0, 0.05, (3000, 2, count))).tolist()
    actual = np.var([log_ratio(old, new, by_turn=by_turn) for old, new in pairs])
    assert np.mean([sampling_variance(*pair) for pair in pairs]) == pytest.approx(actual, rel=0.2)


def test_one_slow_process_cannot_move_the_typical_time_however_many_samples_it_took():
    processes = [Process(round=0, us=[10] * 3), Process(round=1, us=[11] * 3), Process(round=2, us=[50] * 99)]
    assert typical_us(processes) == 11
