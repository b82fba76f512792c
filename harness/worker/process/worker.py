"""The harness's handle on one worker."""

import json
import socket
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from harness.errors import UsageError
from harness.worker.process.messages import Ending


class StartError(UsageError):
    """This machine failed before any of the submission ran, as when its disk is full. That is no verdict."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Cannot start a worker: {reason}")
        self.reason = reason


class Worker:
    """A running submission. Every method is thread-safe, and harmless once the worker has ended."""

    def __init__(self, channel: socket.socket, lifeline: Connection) -> None:
        self.channel = channel
        self._lifeline = lifeline  # to the keeper, which kills the worker when this closes
        self._lock = threading.Lock()
        self._asked = 0
        self._paused = False
        self._ending: Ending | None = None
        self._last_output = ""
        self._start_failure: str | None = None

    def pause(self) -> None:
        """Freeze the worker and everything it started."""
        self._ask("pause")
        self._paused = True

    def resume(self) -> None:
        """Does not wait for it to wake, since what is sent to it meanwhile keeps."""
        with self._lock:
            if self._paused:
                self._paused = False
                self._tell("resume")

    def output(self) -> str:
        """The end of what it has written to stdout and stderr."""
        return self._ask("output") or self._last_output

    def stack(self) -> str:
        """Where each of its Python threads is now. Empty if it cannot say."""
        return self._ask("stack")

    def stop(self) -> Ending:
        """Kill the worker and all it started, and close the channel. Raises StartError, once, if it never ran."""
        self._ask("stop")
        self.channel.close()
        reason, self._start_failure = self._start_failure, None
        if reason:
            raise StartError(reason)
        assert self._ending is not None
        return self._ending

    def _tell(self, command: str) -> None:
        if self._ending is None:
            self._asked += 1
            with suppress(ConnectionError):  # a keeper that has left has sent its last word
                self._lifeline.send_bytes(json.dumps([self._asked, command]).encode())

    def _ask(self, command: str) -> str:
        with self._lock:
            if self._ending is not None:
                return ""
            self._tell(command)
            try:
                # Numbered, because `resume` and Ctrl-C leave earlier answers unread.
                while "ending" not in (reply := json.loads(self._lifeline.recv_bytes())):
                    if reply["number"] == self._asked:
                        return reply["answer"]
                self._ending, self._last_output = Ending(**reply["ending"]), reply["output"]
                self._start_failure = reply.get("failure")
            except (EOFError, OSError):
                self._ending = Ending("lost when the process that watched it was killed")
            self._lifeline.close()
            return ""
