from unittest.mock import Mock

import pytest

from benchmarks.turns import LONGEST_SPIN, SPIN_CYCLES, in_turns


def take_turns(launch_cycles):
    clock, launch = Mock(), Mock()
    clock.exposed = lambda: launch.call_args[0][0] > clock.hold.call_args[0][0]
    turns = {name: (Mock(), lambda cycles=cycles: launch(cycles)) for name, cycles in launch_cycles.items()}
    return in_turns(clock, turns, 10)


def test_a_slow_launch_gets_a_longer_spin_and_loses_only_its_first_samples():
    samples = take_turns({"quick": 1, "slow": 3 * SPIN_CYCLES})
    assert {name: len(times) for name, times in samples.items()} == {"quick": 10, "slow": 8}


def test_a_call_that_no_spin_hides_is_named():
    with pytest.raises(RuntimeError, match="host time of waits;"):
        take_turns({"quick": 1, "waits": 2 * LONGEST_SPIN})
