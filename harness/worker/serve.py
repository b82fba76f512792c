"""A worker's life: import the submission, then call it on request."""

import importlib
import os
import re
import socket
import sys
import traceback
from pathlib import Path

import torch

from harness.portable import aiter_setup, excuses, gfx950, journal
from harness.submissions.syntax import ENTRY
from harness.worker import clock, heap, layout, rules
from harness.worker.inputs import Inputs
from harness.worker.protocol import Call, Failed, Ready, Reply, Setup, receive_request, send
from harness.worker.rules import BrokenRule, Timers
from harness.worker.runner import Runner

_LONGEST_TRACEBACK = 8000
# Outside torch's allocator, as when a context or a library handle is made.
_DEVICE_FULL = re.compile(r"(CUDA|HIP)\b.*out of memory|BLAS_STATUS_ALLOC_FAILED")
_OUR_FRAMES = (str(Path(__file__).parent), "<frozen importlib", str(Path(importlib.__file__).parent))


def serve(channel: socket.socket, aiter: Path | None) -> None:
    setup, _ = receive_request(channel)
    assert isinstance(setup, Setup)
    folder, pid = Path.cwd(), os.getpid()

    def reply(message: Reply) -> None:
        if os.getpid() != pid:  # the submission forked, and its child has returned here too
            os._exit(0)
        send(channel, message)

    try:
        runner, timers = _load(setup, aiter)
    except BaseException as error:
        return reply(_failure(error, folder))
    reply(Ready(journal.drain()))
    while True:
        try:
            call, descriptors = receive_request(channel)
        except EOFError:
            return None
        assert isinstance(call, Call)
        try:
            done = runner.run(call, descriptors)
            timers.require_untouched()
        except BaseException as error:
            reply(_failure(error, folder))
        else:
            reply(done)


def _load(setup: Setup, aiter: Path | None) -> tuple[Runner, Timers]:
    os.environ.update(setup.variables)
    if setup.kind == "cpu" and setup.timed:
        heap.keep_freed_memory()
    heap.scramble()
    if setup.for_gfx950 or setup.kind != "cuda" or setup.compile_for:
        seconds = 0.4 * setup.timeout
        gfx950.install(
            setup.kind, interpret=not setup.timed, interpreter_seconds=seconds, compile_for=setup.compile_for
        )
    if aiter:
        aiter_setup.install(aiter, native=setup.native_aiter)
    timers = Timers(
        clock, clock.Clock, clock.DeviceClock, layout, rules, Inputs, Runner, sys.modules[Runner.__module__]
    )
    # Before the GPU runtime starts, because submissions set variables that it reads only once.
    module = importlib.import_module("submission")
    if not callable(kernel := getattr(module, ENTRY, None)):
        raise AttributeError(f"the file defines no function {ENTRY}")
    timers.require_untouched()
    return Runner(kernel, torch.device("cpu" if setup.kind == "cpu" else "cuda"), setup.flush_bytes), timers


def _failure(error: BaseException, folder: Path) -> Failed:
    if isinstance(error, BrokenRule):
        return Failed(journal.drain(), error.status, str(error))
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [frame for frame in trace.stack if not frame.filename.startswith(_OUR_FRAMES)]
    summary = "".join(trace.format_exception_only()).strip().splitlines()
    headline = summary[-1] if isinstance(error, SyntaxError) else summary[0]
    text = f"{headline[:300]}\n{''.join(trace.format())[-_LONGEST_TRACEBACK:]}".replace(f"{folder}/", "")
    message = text.strip().encode(errors="replace").decode()
    if isinstance(error, torch.OutOfMemoryError) or _DEVICE_FULL.search(headline):
        return Failed(journal.drain(), "unsupported", f"it needs more memory than the device has free. {message}")
    excuses.record(error)
    return Failed(journal.drain(), "crashed", message)
