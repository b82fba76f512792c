"""Landlock: the kernel refuses access to every file that no rule names. Works in a default Docker container."""

import os
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.worker.sandbox import linux, visible

# The Landlock version that brought each ability.
MOVES_SINCE, TRUNCATE_SINCE, SCOPES_SINCE, SOCKET_FILES_SINCE = 2, 3, 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_FIRST_RIGHTS, _REFER, _TRUNCATE, _RESOLVE_UNIX = (1 << 13) - 1, 1 << 13, 1 << 14, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_ABSTRACT_SOCKETS_AND_SIGNALS = 3


def version() -> int:
    return linux.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION, doing="asking for Landlock")


def restrict(writable: Iterable[Path], readable: Iterable[str], listed: Iterable[str]) -> None:
    """Confine this process and its descendants. They also cannot trace, or read the memory of, any other."""
    abi = version()
    later = {_REFER: MOVES_SINCE, _TRUNCATE: TRUNCATE_SINCE, _RESOLVE_UNIX: SOCKET_FILES_SINCE}
    everything = _FIRST_RIGHTS | sum(right for right, since in later.items() if abi >= since)
    attributes = struct.pack("QQQ", everything, 0, _ABSTRACT_SOCKETS_AND_SIGNALS if abi >= SCOPES_SINCE else 0)
    ruleset = linux.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0, doing="creating Landlock rules")

    # CUDA names its threads by writing here. The rule lasts as long as the kernel remembers the folder: keep it open.
    threads = f"/proc/self/fd/{os.open('/proc/self/task', os.O_PATH)}"
    rules: list[tuple[Iterable[Path | str], int]] = [
        (writable, everything),
        ([*readable, "/proc"], _EXECUTE | _READ_FILE | _READ_DIR),
        ([*listed, "/dev"], _READ_DIR),
        ([*visible.devices(), threads], _READ_FILE | _WRITE_FILE | _TRUNCATE),
    ]
    for paths, rights in rules:
        for path in paths:
            with suppress(FileNotFoundError):
                _allow(ruleset, path, rights & everything)
    linux.call("syscall", _RESTRICT_SELF, ruleset, 0, doing="applying Landlock rules")
    os.close(ruleset)


def _allow(ruleset: int, path: Path | str, rights: int) -> None:
    fd = os.open(path, os.O_PATH)
    if not stat.S_ISDIR(os.fstat(fd).st_mode):
        rights &= _FILE_RIGHTS
    linux.call(
        "syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, fd), 0, doing=f"allowing {path}"
    )
    os.close(fd)
