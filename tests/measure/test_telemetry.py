import pytest

from harness.measure import telemetry


@pytest.mark.parametrize(("counts", "shared"), [([0], False), ([12, 5, 0], False), ([1] * 99, True)])
def test_workers_that_are_leaving_do_not_count_as_another_user(monkeypatch, counts, shared):
    monkeypatch.setattr(telemetry, "_PAUSE_SECONDS", 0)
    device = telemetry.Telemetry()
    device.other_processes = iter(counts).__next__
    assert device.is_shared() == shared
