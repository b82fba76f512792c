"""A worker's entry for these tests: runs job.py, which can talk to the test with `send` and `wait`."""

import ctypes
import errno
import json
import os
from pathlib import Path


def attempt(function, *arguments):
    """ "ok", or the name of the error number."""
    try:
        function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def opens_natively(path, flags=os.O_RDONLY):
    """Whether C code could open the path."""
    return ctypes.CDLL(None).open(os.fsencode(path), flags, 0o644) >= 0


def main(channel, aiter):
    names = {
        "send": lambda value: channel.sendall(json.dumps(value).encode() + b"\n"),
        "wait": lambda: channel.recv(1),
        "channel": channel,
        "aiter": aiter,
        "attempt": attempt,
        "opens_natively": opens_natively,
    }
    exec("import os, shutil, signal, socket, subprocess, sys, time; from pathlib import Path", names)
    exec(compile(Path("job.py").read_text(), "job.py", "exec"), names)
