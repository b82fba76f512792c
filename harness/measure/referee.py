"""Rules on one call: first its time, then its output."""

import math

import torch
from torch import Tensor

from harness.measure.device import Device
from harness.measure.diagnosis import explain
from harness.measure.judge import judge, leaderboard_margin
from harness.measure.ledger import Tally
from harness.store.record import Status
from harness.tasks.problem import Problem
from harness.worker.protocol import Done

Fault = tuple[Status, str]

_BEYOND_DATASHEET = 0.9  # cards boost above their rated clocks


class Referee:
    """For the calls on one problem."""

    def __init__(self, problem: Problem, device: Device, leaderboard_tolerance: float | None) -> None:
        self._problem, self._device, self._tolerance = problem, device, leaderboard_tolerance
        self._passed: dict[int, Tensor] = {}  # each tally's last right output

    def fault(self, tally: Tally, done: Done, output: Tensor) -> Fault | None:
        return self._wrong_output(tally, output) or self._impossible_time(done)

    def _impossible_time(self, done: Done) -> Fault | None:
        floor = self._device.limit.floor_us(self._problem.work)
        if _BEYOND_DATASHEET * floor <= done.us < math.inf and 0 <= done.host_us < math.inf:
            return None
        return (
            "rejected",
            f"its clock read {done.us:.3g} µs, but this device needs at least {floor:.3g} µs for the work",
        )

    def _wrong_output(self, tally: Tally, output: Tensor) -> Fault | None:
        # Most kernels give the same bytes in every process, and comparing those is far cheaper than judging.
        if (twin := self._passed.get(id(tally))) is not None and torch.equal(twin, output):
            tally.add_accuracy(0, 0, 0)
            return None
        output = output.clone()
        if count := int(output.numel() - output.isfinite().sum()):
            first = output.isfinite().logical_not().nonzero()[0].tolist()
            return "wrong", f"{count:,} of {output.numel():,} values are NaN or infinite, the first at {first}"
        judgement = judge(self._problem, output, next(iter(tally.recipes), None))
        margin = leaderboard_margin(self._problem, output, self._tolerance) if self._tolerance else 0
        tally.add_accuracy(judgement.error, judgement.worst_row, margin)
        if judgement.fault:
            return "wrong", explain(self._problem, output, judgement)
        tally.recipes[judgement.expected.recipe] = None
        self._passed[id(tally)] = output
        return None
