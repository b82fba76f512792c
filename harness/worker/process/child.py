"""A worker's first and last moments, around its entry function."""

import faulthandler
import io
import os
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from harness.worker.sandbox import linux
from harness.worker.sandbox.enclosure import Enclosure

Entry = Callable[[socket.socket, Path | None], object]
STACK_SIGNAL = signal.SIGRTMIN + 5  # one that no library claims


class Closable(Protocol):
    def close(self) -> None: ...


def fork(job: Callable[[], object], closing: Iterable[Closable] = ()) -> int:
    """Run `job` in a child process, which first closes `closing` and exits as a script would."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        for item in closing:
            item.close()
        job()
        status = 0
    except SystemExit as request:
        if isinstance(request.code, int | None):
            status = (request.code or 0) & 0xFF
        else:
            print(request.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def run(entry: Entry, enclosure: Enclosure, channel: socket.socket, output: int, stack: int) -> None:
    """Turn a keeper's child into a worker."""
    os.setpgid(0, 0)
    _capture(output)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.enable(2)
    faulthandler.register(STACK_SIGNAL, stack)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])

    # A limit of 1, unlike 0, also keeps gigabytes of core dump away from the system's crash reporter.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_CORE, (1, 1))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, this goes before the harness
    aiter = enclosure.enter()
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)

    worker = os.getpid()
    entry(channel, aiter)
    if os.getpid() == worker:
        enclosure.notes.add("returned")


def _capture(output: int) -> None:
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    # Unbuffered, so that a crash loses nothing.
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(fd, "w", closefd=False), "utf-8", "backslashreplace", write_through=True)
        for fd in (1, 2)
    )
