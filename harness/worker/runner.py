"""One call of the submission, from the inbox to the outbox. Checks and timings take this same path."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter_ns

import torch

from harness.portable import journal
from harness.store.record import KernelTime
from harness.worker.clock import clock_for
from harness.worker.inputs import Inputs, extent
from harness.worker.mailbox import Mailbox, output_bytes
from harness.worker.profiling import profiled
from harness.worker.protocol import Call, Done
from harness.worker.rules import BrokenRule, require_plain_output

Kernel = Callable[[tuple[object, ...]], object]

_copy, _view, _equal = torch._C.TensorBase.copy_, torch._C.TensorBase.view, torch.equal


@contextmanager
def _unhooked() -> Iterator[None]:
    """Keeps any mode that the submission left active from running inside our own operations."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


class Runner:
    def __init__(self, kernel: Kernel, device: torch.device, flush_bytes: int) -> None:
        self._kernel, self._device = kernel, device
        self._boxes: dict[str, Mailbox] = {}
        self._inputs = Inputs(device)
        with _unhooked():
            self._clock = clock_for(device, flush_bytes)

    def run(self, call: Call, descriptors: list[int]) -> Done:
        clock = self._clock
        kernels: list[KernelTime] = []
        with _unhooked():
            for (name, buffer), descriptor in zip(call.buffers.items(), descriptors, strict=True):
                self._boxes[name] = Mailbox(descriptor, buffer, self._device, writable=name == "outbox")
            snapshot = self._boxes["outbox"].matrix(call.output_shape)
            self._prepare(call)

        if call.profile:
            clock.drain()
            with profiled(self._device, kernels):
                returned, host_us = self._timed()
                clock.drain()
        else:
            returned, host_us = self._timed()

        with _unhooked():
            output = require_plain_output(returned, call.output_shape, self._device)
            # Only what exists when the clock stops is judged.
            _copy(snapshot, torch._C.TensorBase.detach(output))
            exposed = clock.exposed()
            clock.drain()
            self._require_finished(output, snapshot)
            self._boxes["outbox"].push(output_bytes(call.output_shape))
        return Done(
            seen=journal.drain(),
            us=clock.us(),
            host_us=host_us,
            exposed=exposed,
            memory_bytes=clock.memory_bytes(),
            kernels=kernels,
        )

    def _prepare(self, call: Call) -> None:
        if call.reuse:
            self._clock.hold(call.spin_cycles, call.placement)
            self._clock.flush()
            return
        inbox = self._boxes["inbox"]
        inbox.pull(extent(call.inputs))
        self._inputs.place(call.inputs, call.placement)
        # The values arrive after the wait, so the submission cannot use the wait to work on them.
        self._clock.hold(call.spin_cycles, call.placement)
        gap, sliver = self._inputs.fill(inbox.bytes)
        self._clock.flush()
        _copy(gap, sliver)

    def _timed(self) -> tuple[object, float]:
        self._clock.start()
        began = perf_counter_ns()
        output = self._kernel(self._inputs.data)
        ended = perf_counter_ns()
        self._clock.stop()
        return output, (ended - began) / 1000

    def _require_finished(self, output: torch.Tensor, snapshot: torch.Tensor) -> None:
        if not _equal(_view(output, torch.int16), _view(snapshot, torch.int16)):
            raise BrokenRule(
                "rejected",
                "the output changed after the clock had stopped: work was left on another stream or thread. "
                "Join it before returning",
            )
        if changed := self._inputs.changed(self._boxes["inbox"].bytes):
            raise BrokenRule("rejected", f"it changed its input: {', '.join(f'data[{index}]' for index in changed)}")
