"""The sandbox made of Linux namespaces: no network, no other processes, and a root folder built from parts.

All of this runs in the keeper. The worker only changes root, after which it lacks the capabilities to undo anything.
"""

import errno
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from harness.worker.sandbox import linux, visible
from harness.worker.sandbox.files import is_within

HOME = Path("/home/runner")  # as on the leaderboard, where many submissions expect it
AITER = HOME / "aiter"

_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_PID, _NEW_NET = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_RESTRICTIONS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC  # these have the values of the mount flags
_KERNEL_KNOBS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "driver")  # root needs no capability to write to these
_DEV_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}


def become_init() -> None:
    """Continue as process 1 of new namespaces. The kernel kills all their processes when this one ends."""
    uid, gid = os.geteuid(), os.getegid()
    kinds = _NEW_MOUNTS | _NEW_IPC | _NEW_PID | _NEW_NET
    try:
        linux.call("unshare", kinds)  # in a user namespace, root would lose its access to other users' files
    except PermissionError:
        linux.call("unshare", kinds | _NEW_USER, doing="creating a user namespace")
        for name, text in {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}.items():
            if (file := Path("/proc/self", name)).exists():
                file.write_text(text)
    if os.fork():
        os._exit(0)
    _mount(None, "/", flags=_PRIVATE | _RECURSIVE)


def make_stage(path: Path, size: int) -> None:
    """Mount the memory-backed folder that holds the worker's private layer."""
    path.mkdir(exist_ok=True)
    _mount("tmpfs", path, "tmpfs", os.ST_NOSUID, f"size={size},mode=700")


def overlay(lower: Path, upper: Path, target: Path, hidden: Iterable[str], emptied: str) -> None:
    """Show `lower` at `target`, without its `hidden` entries and with nothing in the folder `emptied`."""
    work = upper.with_suffix(".work")
    for folder in (upper, work, target):
        folder.mkdir()
    for name in hidden:
        os.mknod(upper / name, stat.S_IFCHR)  # how an overlay marks a file as deleted
    (upper / emptied).mkdir(parents=True)
    # Fails on a tmpfs before Linux 6.6, where the overlay could not replace a folder either.
    os.setxattr(upper / emptied, "user.overlay.opaque", b"y")
    layers = {"lowerdir": lower, "upperdir": upper, "workdir": work}
    options = [f"{name}=" + re.sub(r"[\\,:]", r"\\\g<0>", str(path)) for name, path in layers.items()]
    _mount("overlay", target, "overlay", options=",".join([*options, "userxattr"]))


def build_root(root: Path, writable: dict[Path, Path], readable: Iterable[str], links: dict[str, str]) -> None:
    """Assemble what the worker sees. `writable` maps a place in there to the folder that backs it."""
    root.mkdir()
    _mount(root, root, flags=_BIND)
    for place, folder in sorted(writable.items()):
        _bind(folder, f"{root}{place}", _BIND)
    for device in visible.devices():
        _bind(device, f"{root}{device}")
    for link, target in (links | {f"/dev/{name}": f"/proc/self/fd{fd}" for name, fd in _DEV_LINKS.items()}).items():
        if not os.path.lexists(path := Path(f"{root}{link}")):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(target)

    proc = root / "proc"
    proc.mkdir()
    _mount("proc", proc, "proc", _RESTRICTIONS)
    read_only = (*readable, *(f"/proc/{name}" for name in _KERNEL_KNOBS if (proc / name).exists()))
    for name in read_only:
        _bind(Path(name), f"{root}{name}")
    _mount(proc, "/proc", flags=_BIND)  # so that the keeper's process numbers match the ones it reads there

    for point in _mount_points():
        if point.startswith(f"{root}/") and is_within(point.removeprefix(str(root)), read_only):
            _make_read_only(point)
    _make_read_only(str(root))


def _bind(source: Path, target: str, flags: int = _BIND | _RECURSIVE) -> None:
    if not os.path.lexists(point := Path(target)):
        point.parent.mkdir(parents=True, exist_ok=True)
        point.mkdir() if source.is_dir() else point.touch()
    _mount(source, target, flags=flags)


def _make_read_only(point: str) -> None:
    try:
        # A user namespace may add restrictions to a mount, and must repeat those it has.
        _mount(None, point, flags=_REMOUNT | _BIND | os.ST_RDONLY | os.statvfs(point).f_flag & _RESTRICTIONS)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.ENOENT):  # out of the worker's reach as well
            raise


def _mount_points() -> set[str]:
    points = (line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return {os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point)) for point in points}


def _mount(
    source: Path | str | None, target: Path | str, kind: str | None = None, flags: int = 0, options: str | None = None
) -> None:
    linux.call("mount", source, target, kind, flags, options, doing=f"mounting {source or target}")
