"""One worker, as the harness sees it. Nothing that it says is trusted."""

import time
from collections.abc import Sequence
from contextlib import suppress

import torch

from harness.measure.device import MIB, Device
from harness.measure.ledger import Ledger
from harness.portable.journal import Observations
from harness.store.record import Status
from harness.worker import layout
from harness.worker.mailbox import Mailbox
from harness.worker.process import Worker
from harness.worker.protocol import Call, Done, Failed, Ready, Reply, Request, Setup, receive_reply, send

_SMALLEST_OUTBOX = 16 * MIB  # holds any official output
_LAST_OUTPUT = 2000


class Remote:
    def __init__(self, worker: Worker, setup: Setup, device: Device, ledger: Ledger, round_: int) -> None:
        self.ledger, self.round = ledger, round_
        self.alive = self._importing = True
        self._worker, self._device, self._timeout = worker, device, setup.timeout
        self._inbox: Mailbox | None = None
        self._outbox: Mailbox | None = None
        self._gaps: dict[str, str] = {}  # what it asked for in vain, and the note that a right output then gets
        self._send(setup)

    @property
    def called(self) -> bool:
        return self._inbox is not None

    def await_import(self) -> Failed | None:
        if not self._importing:
            return None
        self._importing = False
        reply = self._receive(Ready, "its import")
        return reply if isinstance(reply, Failed) else None

    def begin(self, call: Call, inbox: Mailbox, output_bytes: int) -> None:
        call.buffers, descriptors = {}, []
        if self._inbox is not inbox:
            self._inbox = inbox
            call.buffers["inbox"] = inbox.buffer
            descriptors.append(inbox.descriptor)
        if not self._outbox or self._outbox.buffer.size < output_bytes:
            self._outbox = self._device.mailbox(max(output_bytes, _SMALLEST_OUTBOX))
            call.buffers["outbox"] = self._outbox.buffer
            descriptors.append(self._outbox.descriptor)
        self._worker.resume()
        self._send(call, descriptors)

    def finish(self, following: "Remote | None" = None) -> Done | Failed:
        """`following` has the next turn. It wakes while this worker is frozen, when no clock is running."""
        reply = self._receive(Done, "a call", following)
        assert not isinstance(reply, Ready)
        return reply

    def output(self, done: Done) -> torch.Tensor:
        assert self._outbox
        self._outbox.pull(done.output)
        return self._outbox.bytes[: layout.extent(done.output)]

    def excuse(self, status: Status, message: str) -> tuple[Status, str]:
        """A failure that follows a gap in this machine may be the gap's doing, so it proves nothing."""
        if not self._gaps or status == "rejected":
            return status, message
        gaps = " ".join(self._gaps)
        if any(gap[:200] in message for gap in self._gaps):
            return "unsupported", gaps
        return "unsupported", f"{gaps}\nWithout that, it went on and failed: {message}"

    def note_fallback(self) -> None:
        self.ledger.note(*self._gaps.values())

    def drop_outbox(self) -> None:
        self._outbox = None

    def stop(self) -> str | None:
        """Returns why it had already ended, if it had."""
        self.alive = False
        ending = self._worker.stop()
        self.ledger.wrote(ending.writes)
        self.ledger.note(*(f"The sandbox denied a write to {path}" for path in ending.denied))
        return ending.cause

    def _send(self, request: Request, descriptors: Sequence[int] = ()) -> None:
        with suppress(OSError):  # the wait for its reply will find out why
            self._worker.channel.settimeout(self._timeout)
            send(self._worker.channel, request, descriptors)
        self._began = time.perf_counter()

    def _receive(self, wanted: type[Ready | Done], step: str, following: "Remote | None" = None) -> Reply:
        try:
            reply = receive_reply(self._worker.channel, self._timeout)
            self.round_trip_us = (time.perf_counter() - self._began) * 1e6
            if not isinstance(reply, wanted | Failed):
                raise ValueError("a reply out of turn")
        except TimeoutError:
            where = self._worker.stack()
            return self._lost("timeout", f"{step} took more than {self._timeout:g} s; --timeout sets that", where)
        except (EOFError, OSError):
            return self._lost("crashed", f"the process ended during {step}: {self.stop() or 'it closed its channel'}")
        except (ValueError, RecursionError) as error:
            return self._lost("rejected", f"it wrote to the harness's own channel ({error})")
        if following:
            following._worker.resume()
        # Paused, it can neither disturb another worker's time nor look at the next input.
        self._worker.pause()
        for gaps, preface in ((reply.seen.gaps, "A fallback was judged, because: "), (reply.seen.lost_patches, "")):
            self._gaps |= {gap[:_LAST_OUTPUT]: preface + gap for gap in gaps[:5]}
        self.ledger.note(*reply.seen.notes)
        if isinstance(reply, Failed) and reply.status != "wrong":
            self.stop()  # a GPU fault spoils every later call in that process
        return reply

    def _lost(self, status: Status, *lines: str) -> Failed:
        self.stop()
        last = self._worker.output()[-_LAST_OUTPUT:].strip()
        message = "\n".join(filter(None, [*lines, last and f"Its last output:\n{last}"]))
        assert status != "pass"
        return Failed(Observations(), status, message.strip())
