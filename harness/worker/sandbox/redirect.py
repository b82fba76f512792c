"""Python's file functions inside a worker: fixed paths go to private folders, and refused writes are noted.

This is a convenience and not the barrier. Whatever gets past it meets Landlock or a read-only mount.
"""

import builtins
import ctypes
import errno
import functools
import importlib.machinery
import importlib.util
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.worker.sandbox.files import is_within
from harness.worker.sandbox.notes import Notes

Parameters = dict[int, str]  # the positions and names of a function's paths
_PATH, _TWO_PATHS = {0: "path"}, {0: "src", 1: "dst"}
_READERS: list[tuple[Any, str, Parameters]] = [
    *((os, name, _PATH) for name in ("stat", "lstat", "access", "listdir", "scandir", "readlink", "chdir", "statvfs")),
    *((os, name, _PATH) for name in ("listxattr", "getxattr")),
    (os.path, "abspath", _PATH),  # its result is what gets handed to compilers
    (io, "open_code", _PATH),
    (importlib.machinery.SourceFileLoader, "__init__", {2: "path"}),
    (importlib.util, "spec_from_file_location", {1: "location"}),
    (ctypes.CDLL, "__init__", {1: "name"}),
]
_UNKNOWN_TO_LANDLOCK = ("chmod", "chown", "lchown", "utime", "setxattr", "removexattr")
_WRITERS = {
    **dict.fromkeys(("mkdir", "rmdir", "remove", "unlink", "truncate", "mkfifo", *_UNKNOWN_TO_LANDLOCK), _PATH),
    **dict.fromkeys(("rename", "replace", "link", "symlink"), _TWO_PATHS),
}
_CAPABILITY_SETS = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids)
_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS)
_PATH_IN_COMMAND = re.compile(r"(?:(?<![\w./~})-])|(?<=-[IL]))/[^\s'\":;,|&<>()]+")
_abspath, _is_link = os.path.abspath, os.path.islink


class Redirection:
    def __init__(
        self, moves: dict[str, str], stay: tuple[str, ...], writable: tuple[str, ...] | None, notes: Notes
    ) -> None:
        """`moves` maps fixed folders to private ones. Paths in `stay`, and the folders above them, are left alone."""
        self._moves = sorted(moves.items(), reverse=True)  # a folder before its parent
        self._fixed = tuple(moves)
        self._stay = tuple(path for path in stay if is_within(path, self._fixed))
        self._above = {str(parent) for path in self._stay for parent in Path(path).parents} - set(moves)
        self._read_only = stay
        self._writable = writable  # None: everything
        self._notes = notes

    def install(self) -> None:
        for folder in filter(lambda folder: is_within(folder, self._fixed), self._above):
            Path(self._private(folder)).mkdir(parents=True, exist_ok=True)
        for owner, name, parameters in _READERS if self._moves else ():
            _replace(owner, name, self._moving(getattr(owner, name), parameters))
        for name, parameters in _WRITERS.items():
            _replace(os, name, self._moving(self._writing(getattr(os, name), parameters), parameters))
        _replace(os, "open", self._moving(self._opening(os.open, "path", "flags"), _PATH))
        builtins.open = io.open = self._moving(self._opening(io.open, "file", "mode"), {0: "file"})
        if self._moves:
            sys.path_hooks[:] = [self._moving(hook, _PATH) for hook in sys.path_hooks]
            _replace(os, "system", _converting(os.system, {0: "command"}, self._move_command))
            start = _converting(subprocess.Popen.__init__, {1: "args"}, self._move_command)
            _replace(subprocess.Popen, "__init__", self._moving(start, {10: "cwd"}))

    def move(self, path: Any) -> Any:
        """Where a path really is. Anything else, such as a file descriptor, is returned as it is."""
        if not isinstance(path, str | bytes | os.PathLike):
            return path
        text = os.fsdecode(path)
        if not text.startswith(self._fixed):
            return path
        text = os.path.normpath(text)
        if not is_within(text, self._fixed) or text in self._above or is_within(text, self._stay):
            return path
        return os.fsencode(self._private(text)) if isinstance(path, bytes) else self._private(text)

    def _private(self, path: str) -> str:
        return next(private + path[len(fixed) :] for fixed, private in self._moves if is_within(path, (fixed,)))

    def _move_command(self, command: Any) -> Any:
        if isinstance(command, list | tuple):
            return [self._move_command(self.move(word)) for word in command]
        # Inside a command there is no telling how a path would have to be quoted.
        if isinstance(command, str) and all(shlex.quote(private) == private for _, private in self._moves):
            return _PATH_IN_COMMAND.sub(self._move_found, command)
        return command

    def _move_found(self, found: re.Match[str]) -> str:
        """A match ends at a space, where the path of something that stays may go on."""
        longer = tuple(path for path in (*self._stay, *self._above) if len(path) > len(found[0]))
        return found[0] if found.string.startswith(longer, found.start()) else self.move(found[0])

    def _moving(self, function: Callable, parameters: Parameters) -> Callable:
        return _converting(function, parameters, self.move) if self._moves else function

    def _opening(self, function: Callable, path: str, mode: str) -> Callable:
        writing = self._writing(function, {0: path})

        @functools.wraps(function)
        def opening(*args: Any, **kwargs: Any) -> Any:
            how = args[1] if len(args) > 1 else kwargs.get(mode, "r")
            writes = (
                how & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC) if isinstance(how, int) else set(str(how)) & set("wax+")
            )
            return (writing if writes else function)(*args, **kwargs)

        return opening

    def _writing(self, function: Callable, parameters: Parameters) -> Callable:
        name = function.__name__

        @functools.wraps(function)
        def writing(*args: Any, **kwargs: Any) -> Any:
            given = (args[at] if at < len(args) else kwargs.get(key) for at, key in parameters.items())
            paths = [os.fsdecode(path) for path in given if isinstance(path, str | bytes | os.PathLike)]
            if not paths or any(key.endswith("dir_fd") and fd is not None for key, fd in kwargs.items()):
                return function(*args, **kwargs)
            try:
                if name in _UNKNOWN_TO_LANDLOCK and not self._is_writable(paths[0]):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), paths[0])
                return function(*args, **kwargs)
            except OSError as error:
                if self._recover(name, paths, error):
                    return function(*args, **kwargs) if name == "open" else None
                creates = name in ("open", "mkdir") and error.errno == errno.ENOENT  # in a folder that it cannot see
                for path in paths[-1:] if name.endswith("link") else paths:
                    if (creates or error.errno in _REFUSALS) and not self._is_writable(path):
                        self._notes.add("denied", _abspath(path))
                raise

        return writing

    def _is_writable(self, path: str) -> bool:
        """The nearest rule decides: a read-only install can lie in the private home, and the reverse."""
        if self._writable is None:
            return True
        path = _abspath(path)
        rules = (root for root in (*self._writable, *self._read_only) if is_within(path, (root,)))
        return max(rules, key=len, default="") in self._writable

    def _recover(self, name: str, paths: list[str], error: OSError) -> bool:
        """Do another way what would have worked on the leaderboard."""
        if not all(map(self._is_writable, paths)):
            return False
        if name == "open" and error.errno in _REFUSALS and _is_link(paths[0]):  # a binary in a copy of aiter
            content = Path(paths[0]).read_bytes()
            Path(paths[0]).unlink()
            Path(paths[0]).write_bytes(content)
            return True
        if name in ("rename", "replace") and error.errno == errno.EXDEV and Path(paths[0]).is_file():
            shutil.copy2(paths[0], paths[1])  # the first Landlock forbids all moves between folders, which Triton needs
            Path(paths[0]).unlink()
            return True
        return False


def _converting(function: Callable, parameters: Parameters, convert: Callable) -> Callable:
    @functools.wraps(function)
    def converting(*args: Any, **kwargs: Any) -> Any:
        arguments = list(args)
        for at, key in parameters.items():
            if at < len(arguments):
                arguments[at] = convert(arguments[at])
            elif key in kwargs:
                kwargs[key] = convert(kwargs[key])
        return function(*arguments, **kwargs)

    return converting


def _replace(owner: Any, name: str, function: Callable) -> None:
    for able in _CAPABILITY_SETS:  # shutil looks functions up in these
        if getattr(owner, name) in able:
            able.add(function)
    setattr(owner, name, function)
