"""An error that this machine caused is doubted, and one that the submission caused is not."""

import pytest
import torch

from harness.portable import excuses, journal

NO_ROCM = pytest.mark.skipif(bool(torch.version.hip), reason="with ROCm it raises no error")


def doubts(statement):
    journal.drain()
    with pytest.raises(Exception) as raised:
        statement()
    excuses.record(raised.value)
    return journal.drain().lost_patches


def missing_module(name):
    raise ModuleNotFoundError(name=name)


@pytest.mark.parametrize(
    ("statement", "says"),
    [
        (lambda: open("/opt/rocm-0.0/.info/version"), "/opt/rocm"),  # noqa: PTH123, SIM115
        (lambda: missing_module("einops"), "Install"),
        (lambda: torch.empty(2, dtype=torch.float4_e2m1fn_x2)[[0]], "ROCm build"),
        (lambda: exec("assert False, 'needs ROCm'"), "demands ROCm"),
        pytest.param(lambda: torch.version.hip.split("."), "ROCm build", marks=NO_ROCM),
    ],
)
def test_the_machines_errors(statement, says, monkeypatch):
    assert not doubts(statement)
    monkeypatch.setattr(excuses, "standing_in", True)
    assert says in doubts(statement)[0]


@pytest.mark.parametrize(
    "statement",
    [
        lambda: open("/tmp/never/written.csv"),  # noqa: PTH123, SIM115
        lambda: missing_module("einpos"),
        lambda: torch.empty(2).view(3),
        lambda: torch.empty.cache_clear(),
    ],
)
def test_the_submissions_errors(statement, monkeypatch):
    monkeypatch.setattr(excuses, "standing_in", True)
    assert not doubts(statement)
