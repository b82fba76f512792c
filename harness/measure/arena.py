"""Puts one problem before the workers, and records how each does."""

import itertools
import random
import re
import time
from collections import defaultdict
from collections.abc import Sequence

from harness.measure.device import Device
from harness.measure.ledger import Tally
from harness.measure.referee import Fault, Referee
from harness.measure.remote import Remote
from harness.tasks import Shape
from harness.tasks.problem import Problem
from harness.worker import layout
from harness.worker.mailbox import Mailbox
from harness.worker.protocol import Call, Done, Failed

# A worker's overhead is a few passes over the inputs and the flush buffer. These allow many times that.
_OVERHEAD_US, _OVERHEAD_PASSES = 100_000, 20
_WITNESSES = 8
_KEEPS_BY_ADDRESS = re.compile(rb"\bdata_ptr\(|\bid\(")
_STALE = (
    "\nEarlier inputs of this shape came out right. Look for a cache keyed on data_ptr() or id(): "
    "new tensors often get the addresses of old ones."
)


class Arena:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._inbox: Mailbox | None = None
        self._random = random.Random()  # apart from the seed, because workers see what it draws
        self._shape: Shape = {}
        # Inputs are copied anew for every call, so a change to them gains no time, and a GPU need not always look.
        self._audits = itertools.cycle([True, False, False, False] if device.is_gpu else [True])
        self._shown = 0  # earlier problems of this shape

    def show(self, shape: Shape, problem: Problem, origin: str, leaderboard_tolerance: float | None = None) -> None:
        """Make `problem` the one that calls get. `origin` says how to get it again."""
        self._shown = self._shown + 1 if shape is self._shape else 0
        self._shape, self._origin = shape, origin
        self._output_bytes, self._inputs_may_change = problem.output_bytes, problem.inputs_may_change
        self._referee: Referee | None = Referee(problem, self._device, leaderboard_tolerance)
        self._form, tensors = layout.describe(problem.data, exactly=True)
        self._input_bytes = layout.extent(self._form)
        if not self._inbox or self._inbox.buffer.size < self._input_bytes:
            self._inbox = None
            self._inbox = self._device.mailbox(max(self._input_bytes, 1))
            self._inbox.forbid_writers()
        began = time.perf_counter()
        for slot, tensor in tensors:
            layout.write(self._inbox.bytes, slot, tensor)
        self._inbox.push(self._form)
        self._device.synchronize()
        self._copy_us = (time.perf_counter() - began) * 1e6
        # Every other problem keeps its addresses, so that caches by address and stale addresses both show.
        if self._shown % 2 == 0:
            self._placements = self._chances()

    def _chances(self) -> dict[int, int]:
        """A random number for each round. Its versions share it, so that it cancels, and rounds stay independent."""
        return defaultdict(lambda: self._random.getrandbits(32))

    def clear(self) -> None:
        """Let go of the problem, which may be gigabytes, before the next is drawn."""
        self._referee = None

    def untimed(self, remotes: Sequence[Remote], *, profile: bool = False) -> None:
        """One judged call each: all at once on a GPU, where most of a first call is compiling and loading."""
        assert self._referee
        self._lucks = self._chances()
        together = self._device.is_gpu and not profile
        for batch in [remotes] if together else [[remote] for remote in remotes]:
            batch = [remote for remote in batch if self.in_play(remote)]
            for remote in batch:
                self._begin(remote, profile=profile)
            if together and batch:
                self._referee.anticipate(batch[0].ledger[self._shape])
            replies = [remote.finish() for remote in batch]
            for remote, reply in zip(batch, replies, strict=True):
                if done := self._accept(remote, reply, alone=False):
                    result = remote.ledger[self._shape].result
                    result.first_call_us = result.first_call_us or round(done.host_us)
                    result.kernels = done.kernels or result.kernels

    def timed(self, remotes: Sequence[Remote], *, reuse: bool) -> None:
        """One judged and timed call each, in random order, with nothing else running."""
        turns, self._lucks = [], self._chances()
        audit = next(self._audits)
        order = [remote for remote in self._random.sample(remotes, len(remotes)) if self.in_play(remote)]
        for remote, following in itertools.zip_longest(order, order[1:]):
            head_start_us = self._begin(remote, audit=audit, reuse=reuse)
            turns.append((remote, remote.finish(following), head_start_us))
        for remote, reply, head_start_us in turns:
            if done := self._accept(remote, reply, alone=True):
                tally = remote.ledger[self._shape]
                tally.add_sample(remote.round, done.us, done.host_us, exposed=done.exposed)
                tally.unexplained_us.append(remote.round_trip_us - head_start_us - done.us)
                self._record(remote, self._forged_clock(tally))
        self._device.synchronize()

    def _forged_clock(self, tally: Tally) -> Fault | None:
        """Our own clock catches a worker's that reads far too little. It takes every call to show it, not one stall."""
        if len(tally.unexplained_us) < _WITNESSES:
            return None
        least = min(tally.unexplained_us)
        excess = least - _OVERHEAD_US - _OVERHEAD_PASSES * self._copy_us
        if excess > 0 and excess > _OVERHEAD_PASSES * self._device.flush_us():
            return "rejected", f"every call took at least {least / 1000:.0f} ms longer than its clock read"
        return None

    def in_play(self, remote: Remote) -> bool:
        return remote.alive and remote.ledger[self._shape].passing

    def _begin(self, remote: Remote, *, audit: bool = True, reuse: bool = False, profile: bool = False) -> float:
        assert self._inbox
        head_start_us = remote.ledger[self._shape].head_start.us if self._device.is_gpu else 0
        call = Call(
            inputs=self._form,
            audit=audit and not self._inputs_may_change,
            placement=self._placements[remote.round],
            luck=self._lucks[remote.round],
            spin_cycles=self._device.spin_cycles(head_start_us),
            reuse=reuse,
            profile=profile,
        )
        remote.begin(call, self._inbox, self._output_bytes)
        return head_start_us

    def _accept(self, remote: Remote, reply: Done | Failed, *, alone: bool) -> Done | None:
        assert self._referee
        tally = remote.ledger[self._shape]
        tally.observe(reply.seen)
        if not tally.passing:  # another of its processes has just failed
            return None
        if isinstance(reply, Failed):
            self._record(remote, (reply.status, reply.message))
            return None
        if fault := self._referee.fault(tally, reply, remote.output(reply)):
            stale = fault[0] == "wrong" and self._shown and _KEEPS_BY_ADDRESS.search(remote.ledger.candidate.source)
            self._record(remote, (fault[0], fault[1] + _STALE * bool(stale)))
            return None
        remote.note_fallback()
        if tally in (ledger := remote.ledger).shapes:
            ledger.memory_bytes = max(ledger.memory_bytes, reply.memory_bytes + self._output_bytes)
            ledger.input_bytes = max(ledger.input_bytes, self._input_bytes)
        tally.head_start.observe(reply.host_us, exposed=reply.exposed, alone=alone)
        tally.call_seconds = (remote.round_trip_us if alone else max(reply.us, reply.host_us)) / 1e6
        return reply

    def _record(self, remote: Remote, fault: Fault | None) -> None:
        if fault is None:
            return
        ledger = remote.ledger
        status, message = remote.excuse(*fault)
        if status != "unsupported":
            message += "\n" + self._origin.replace("{file}", ledger.replay_name)
        ledger[self._shape].fail(status, message)
        if fault[0] == "timeout":
            ledger.abandon(status, f"not finished, after the timeout on {ledger.board.label(self._shape)}")
