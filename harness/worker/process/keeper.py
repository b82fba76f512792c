"""The process that watches one worker from outside its sandbox, and outlives it just long enough to clean up."""

import dataclasses
import json
import os
import select
import signal
import socket
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from harness.worker.process import child
from harness.worker.process.memory import GIB, group_memory
from harness.worker.process.messages import Ending, Workspace
from harness.worker.sandbox import linux, namespaces
from harness.worker.sandbox.aiter_tree import SourceTree
from harness.worker.sandbox.enclosure import Enclosure
from harness.worker.sandbox.host import Host

OUTPUT_BYTES = 64 * 1024
MOST_PROCESSES = 2048
_WATCH_SECONDS = 0.1
_STACK_SECONDS = 2


def keep(
    host: Host,
    entry: child.Entry,
    workspace: Workspace,
    tree: SourceTree | None,
    channel: socket.socket,
    lifeline: Connection,
) -> None:
    """See one worker through, from its empty folders to their removal."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        if host.mechanism == "namespaces":
            namespaces.become_init()
        enclosure = Enclosure(host, workspace.files, workspace.cache_key, tree)
        keeper = _Keeper(entry, enclosure, channel, lifeline)
    except OSError as error:
        _send(lifeline, ending=dataclasses.asdict(Ending("never started")), output="", failure=str(error))
        return

    try:
        cause = keeper.watch(host.memory)
    finally:
        keeper.signal(signal.SIGKILL)
    # The keeper holds the worker's end too, so the harness sees the channel close only once the cause is known.
    channel.shutdown(socket.SHUT_RDWR)
    output = keeper.output()
    ending = Ending(cause, enclosure.writes(), enclosure.denied(output))
    enclosure.keep_builds()
    _send(lifeline, ending=dataclasses.asdict(ending), output=output)
    lifeline.close()

    with suppress(ChildProcessError):  # can take seconds after GPU work, so the harness does not wait for it
        while True:
            os.waitpid(-keeper.worker, 0)
    enclosure.close()


def _send(lifeline: Connection, **message: object) -> None:
    with suppress(ConnectionError):
        lifeline.send_bytes(json.dumps(message).encode())


class _Keeper:
    def __init__(self, entry: child.Entry, enclosure: Enclosure, channel: socket.socket, lifeline: Connection) -> None:
        self._lifeline = lifeline
        self._notes = enclosure.notes
        self._paused = False
        self._tail = b""
        self._stack = os.memfd_create("stack")
        self._output, their_output = os.pipe()  # the keeper's copy stays open, so the pipe never reads as ended
        self._wake, self._alarm = socket.socketpair()
        os.set_blocking(self._output, False)
        self._alarm.setblocking(False)

        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._alarm.fileno(), warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_BLOCK, [child.STACK_SIGNAL])  # fatal until the worker has its handler
        job = partial(child.run, entry, enclosure, channel, their_output, self._stack)
        self.worker = child.fork(job, closing=[lifeline, self._wake, self._alarm])
        with suppress(OSError):  # both sides set the group, so that it exists whichever runs first
            os.setpgid(self.worker, self.worker)

    def watch(self, memory: int) -> str | None:
        """Serve the harness until the worker ends or has to. Returns the cause."""
        due = time.monotonic() + _WATCH_SECONDS
        while True:
            sources: list = [self._wake, self._output, self._lifeline]
            began = time.monotonic()
            ready = select.select(sources, [], [], None if self._paused else max(due - began, 0))[0]
            if self._paused:  # it cannot have grown, and a look at /proc would delay its next call
                due += time.monotonic() - began
            if self._output in ready:
                self._drain()
            if self._wake in ready:
                self._wake.recv(4096)
                if death := self._reap():
                    return self._explain(death)
            if self._lifeline in ready and not self._answer():
                return None
            if time.monotonic() >= due:
                sizes = group_memory(self.worker)
                if sum(sizes) > memory:
                    return f"used more than {memory / GIB:.3g} GiB"
                if len(sizes) > MOST_PROCESSES:
                    return f"started more than {MOST_PROCESSES} processes"
                due = time.monotonic() + _WATCH_SECONDS

    def signal(self, number: int) -> None:
        """Signal the worker and all its descendants, which the system call filter keeps in one group."""
        with suppress(ProcessLookupError):
            os.killpg(self.worker, number)

    def output(self) -> str:
        self._drain()
        return self._tail.decode(errors="replace")

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            self._tail = (self._tail + os.read(self._output, 2**20))[-OUTPUT_BYTES:]

    def _answer(self) -> bool:
        """Carry out one command. False means stop, as does a harness that is gone."""
        try:
            number, command = json.loads(self._lifeline.recv_bytes())
        except (EOFError, OSError):
            return False
        answer = ""
        match command:
            case "stop":
                return False
            case "pause" | "resume":
                self._paused = command == "pause"
                self.signal(signal.SIGSTOP if self._paused else signal.SIGCONT)
            case "output":
                answer = self.output()
            case "stack":
                answer = self._dump_stack()
        _send(self._lifeline, number=number, answer=answer)
        return True

    def _dump_stack(self) -> str:
        start = size = os.fstat(self._stack).st_size
        os.kill(self.worker, child.STACK_SIGNAL)
        self.signal(signal.SIGCONT)
        deadline = time.monotonic() + _STACK_SECONDS
        while time.monotonic() < deadline:  # until the dump has begun and stopped growing
            time.sleep(0.05)
            before, size = size, os.fstat(self._stack).st_size
            if start < before == size:
                break
        if self._paused:
            self.signal(signal.SIGSTOP)
        return os.pread(self._stack, OUTPUT_BYTES, start).decode(errors="replace")

    def _reap(self) -> os.waitid_result | None:
        """Collect dead orphans. The worker itself stays a zombie, so that its group's number cannot be reused."""
        while death := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if death.si_pid == self.worker:
                return death
            os.waitpid(death.si_pid, 0)
        return None

    def _explain(self, death: os.waitid_result) -> str | None:
        if death.si_code != os.CLD_EXITED:
            names = {number.value: number.name for number in signal.Signals}
            return f"killed by {names.get(death.si_status, f'signal {death.si_status}')}"
        if death.si_status == 0 and self._notes.read("returned"):
            return None
        return f"exited with status {death.si_status}"
