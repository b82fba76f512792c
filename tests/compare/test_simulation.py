import pytest

from harness.compare.interval import FALSE_ALARMS
from tests.compare.simulation import MACHINES, alarmed, blamed, experiments, missed

TRIALS = 600


@pytest.mark.parametrize(
    "name", ["GPU, 0.6 to 1.5%", "GPU, shapes move together", "GPU, brief calls", "CPU, six shapes", "CPU, one shape"]
)
def test_identical_code_rarely_alarms_and_intervals_cover_at_every_look(name):
    # With no threshold nothing is ever the same, so every look is taken, and then a stop between two.
    trials = list(experiments(MACHINES[name], 1, TRIALS, budget=21, threshold=0))
    assert sum(any(map(alarmed, looks)) for looks in trials) <= FALSE_ALARMS * TRIALS
    assert sum(missed(looks, 1) for looks in trials) <= FALSE_ALARMS * TRIALS


def test_identical_code_does_not_alarm_where_the_samples_show_the_noise():
    trials = experiments(MACHINES["CPU, one short shape"], 1, 2500, budget=10)
    assert not any(alarmed(looks[-1]) for looks in trials)


def test_intervals_cover_a_real_difference_although_sampling_stops_when_it_shows():
    trials = list(experiments(MACHINES["GPU, 0.6 to 1.5%"], 1.03, TRIALS, budget=24))
    assert sum(missed(looks, 1.03) for looks in trials) <= FALSE_ALARMS * TRIALS
    assert not any(finding.verdict == "same" for looks in trials for finding in (looks[-1], *looks[-1].shapes))


@pytest.mark.parametrize("pairs", [5, 20])
def test_intervals_are_no_wider_than_their_stated_confidence_needs(monkeypatch, pairs):
    monkeypatch.setattr("harness.compare.interval.FALSE_ALARMS", 0.5)  # so that misses are common enough to count
    monkeypatch.setattr("tests.compare.simulation.LOOKS", ())
    trials = [looks[0] for looks in experiments(MACHINES["GPU, 1%"], 1, 400, budget=pairs)]
    findings = [finding for comparison in trials for finding in (comparison, *comparison.shapes)]
    misses = sum(not finding.low <= 1 <= finding.high for finding in findings)
    assert misses == pytest.approx(sum(1 - finding.confidence for finding in findings), rel=0.3)


def test_five_percent_settles_at_the_first_look_on_a_quiet_gpu_and_the_second_on_a_noisy_one():
    for name, pairs in (("GPU, 0.6%", 6), ("GPU, 0.6 to 1.5%", 12)):
        ends = [looks[-1] for looks in experiments(MACHINES[name], 1.05, 100, budget=pairs)]
        assert sum(end.settled and len(end.regressed) == 6 for end in ends) >= 95


def test_two_percent_on_one_shape_is_found_and_no_other_shape_is_blamed():
    trials = experiments(MACHINES["GPU, 1%"], [1, 1, 1.02, 1, 1, 1], 60, budget=36)
    assert sum(blamed(looks[-1]) == {2: "slower"} for looks in trials) >= 57


@pytest.mark.parametrize("name", ["CPU, six shapes", "CPU, one shape"])
def test_twice_the_work_is_slower_on_a_noisy_cpu(name):
    assert sum(looks[-1].verdict == "slower" for looks in experiments(MACHINES[name], 2, 100, budget=12)) >= 98
