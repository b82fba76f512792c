"""System calls that Python 3.11 does not wrap."""

import ctypes
import os
from contextlib import suppress

PR_SET_PDEATHSIG = 1
PR_SET_SECCOMP = 22
PR_CAPBSET_DROP = 24
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

_CAP_DAC_OVERRIDE = 1
_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)

Argument = int | bytes | os.PathLike[str] | str | ctypes.Array | None


def call(function: str, *arguments: Argument, doing: str = "") -> int:
    """Call into libc. A failure is an OSError that says what was being done."""
    result = getattr(_libc, function)(*map(_to_c, arguments))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{doing or function}: {os.strerror(number)}")
    return result


def _to_c(argument: Argument) -> object:
    if isinstance(argument, int):
        return ctypes.c_long(argument)
    return os.fsencode(argument) if isinstance(argument, str | os.PathLike) else argument


def prctl(option: int, first: Argument = 0, second: Argument = 0) -> None:
    call("prctl", option, first, second, 0, 0)


def drop_privileges() -> None:
    """Give up capabilities for good. Root still overrides file modes, to read an install that another user owns."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted, inheritable; low words, then high
    call("capget", header, sets)
    kept = sets[1] & (1 << _CAP_DAC_OVERRIDE) if os.geteuid() == 0 else 0
    for capability in range(64):
        if not kept >> capability & 1:
            with suppress(OSError):  # unknown to this kernel, or never ours
                prctl(PR_CAPBSET_DROP, capability)
    call("capset", header, (ctypes.c_uint32 * 6)(kept, kept))
    prctl(PR_SET_NO_NEW_PRIVS, 1)
