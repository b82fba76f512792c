"""A system call filter for what neither namespaces nor Landlock cover. It is a classic BPF program."""

import ctypes
import errno
import os
import platform
import socket
import struct

from harness.worker.sandbox import landlock, linux

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column below, and the kernel's tag
_NUMBERS = {
    "socket": (41, 198),
    "connect": (42, 203),
    "socketpair": (53, 199),
    "kill": (62, 129),
    "truncate": (76, 45),
    "setpgid": (109, 154),
    "setsid": (112, 157),
    "rt_sigqueueinfo": (129, 138),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "rt_tgsigqueueinfo": (297, 240),
    "prlimit64": (302, 261),
    "seccomp": (317, 277),
    "pidfd_send_signal": (424, 424),
    "io_uring_setup": (425, 425),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24  # offsets in struct seccomp_data
_X32_CALLS = 0x40000000
_SET_FILTER, _FILTER_MODE, _NO_SLOW_MITIGATIONS = 1, 2, 4

Program = list[tuple[int, int, int, int]]  # operation, jump if true, jump if false, operand
_ALLOW: Program = [(_RETURN, 0, 0, 0x7FFF0000)]


def one_group() -> dict[str, Program]:
    """Leaving the process group succeeds and does nothing, so one signal pauses or kills the whole tree."""
    return dict.fromkeys(["setsid", "setpgid"], _fail(0))


def for_namespaces() -> dict[str, Program]:
    # Other families, such as a virtual machine's sockets to its host, ignore network namespaces.
    return _for_both([socket.AF_UNIX, socket.AF_NETLINK, socket.AF_INET, socket.AF_INET6], _ALLOW)


def for_landlock(harness: int) -> dict[str, Program]:
    abi = landlock.version()
    rules = {"prlimit64": _own_processes(harness)}
    local = _ALLOW
    if abi < landlock.SOCKET_FILES_SINCE:
        # CUDA listens on a socket of its own, so creating one stays allowed. A datagram needs no connection.
        rules["connect"] = _fail(errno.ENOENT)
        local = [(_LOAD, 0, 0, _SECOND_ARGUMENT), (_AND, 0, 0, 0xF)]
        local += [*_when(socket.SOCK_STREAM, _ALLOW), *_when(socket.SOCK_SEQPACKET, _ALLOW), *_fail(errno.EACCES)]
        rules["socketpair"] = local
    if abi < landlock.SCOPES_SINCE:
        signalling = ["kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"]
        rules |= dict.fromkeys(signalling, _own_processes(harness)) | {"pidfd_send_signal": _fail(errno.ENOSYS)}
    if abi < landlock.TRUNCATE_SINCE:
        rules["truncate"] = _fail(errno.EACCES)
    return _for_both([socket.AF_UNIX], local) | rules


def install(rules: dict[str, Program]) -> None:
    if platform.machine() not in _ARCHITECTURES:
        raise OSError(f"no system call filter for {platform.machine()}")
    column, architecture = _ARCHITECTURES[platform.machine()]
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), *_fail(errno.ENOSYS)]
    program += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32_CALLS), *_fail(errno.ENOSYS)]
    for name, rule in rules.items():
        program += _when(_NUMBERS[name][column], rule)
    program += _ALLOW

    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    try:
        # Without the flag, kernels before 5.16 slow a filtered process down, which would show in its times.
        linux.call("syscall", _NUMBERS["seccomp"][column], _SET_FILTER, _NO_SLOW_MITIGATIONS, header)
    except OSError:
        linux.prctl(linux.PR_SET_SECCOMP, _FILTER_MODE, header)


def _for_both(families: list[socket.AddressFamily], then: Program) -> dict[str, Program]:
    sockets = [(_LOAD, 0, 0, _FIRST_ARGUMENT), *(step for family in families for step in _when(family, then))]
    # The kernel's keyrings hold credentials, and io_uring opens sockets without a system call.
    absent = dict.fromkeys(["add_key", "request_key", "keyctl", "io_uring_setup"], _fail(errno.ENOSYS))
    return one_group() | absent | {"socket": sockets + _fail(errno.EACCES)}


def _own_processes(harness: int) -> Program:
    """Allow this process, its group, and younger processes: the nearest a filter can get to "its descendants"."""
    own, refuse = os.getpid(), _fail(errno.EPERM)
    return [
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        *_when(0, _ALLOW),
        *_when(-own & 0xFFFFFFFF, _ALLOW),
        *_when(harness, refuse),
        *[(_IF_AT_LEAST, 0, 1, 2**31), *refuse],
        *[(_IF_AT_LEAST, 0, 1, own), *_ALLOW],
        *refuse,
    ]


def _when(value: int, then: Program) -> Program:
    return [(_IF_EQUAL, 0, len(then), value), *then]


def _fail(number: int) -> Program:
    return [(_RETURN, 0, 0, 0x50000 | number)]
