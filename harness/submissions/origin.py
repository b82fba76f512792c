"""Where a submission's bytes come from: a file, or a file at a git revision."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError

MAX_SOURCE_BYTES = 16 * 2**20


class SourceFile(NamedTuple):
    path: Path
    source: bytes
    revision: str | None = None

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(".py") + (f"@{self.revision}" if self.revision else "")

    def __str__(self) -> str:
        return f"{self.path}@{self.revision}" if self.revision else str(self.path)


def names_a_file(argument: str) -> bool:
    """Whether `argument` is a path or a path@revision, as opposed to the name of a stored version."""
    # os.path, unlike pathlib, answers False for a name that is too long to be a file's.
    return argument.endswith(".py") or ".py@" in argument or os.path.isfile(argument)  # noqa: PTH113


def read_source(argument: str) -> SourceFile:
    stem, found, revision = argument.rpartition(".py@")
    if found and not os.path.isfile(argument):  # noqa: PTH113
        return _read_revision(Path(f"{stem}.py"), revision)
    return read_file(Path(argument))


def read_file(path: Path) -> SourceFile:
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a regular file")
        _check_size(str(path), path.stat().st_size)
        return SourceFile(path, path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def _check_size(name: str, size: int) -> None:
    if size > MAX_SOURCE_BYTES:
        raise UsageError(f"{name} has {size:,} bytes; a submission may have at most {MAX_SOURCE_BYTES:,}")


def _read_revision(path: Path, revision: str) -> SourceFile:
    # The file's folder may be gone from the working tree.
    folder = next(parent for parent in path.absolute().parents if parent.is_dir())

    def git(*arguments: str) -> bytes:
        try:
            done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, stdin=subprocess.DEVNULL)
        except OSError as error:
            raise UsageError(f"cannot read {path}@{revision}: cannot run git: {error.strerror}") from error
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
            raise UsageError(f"cannot read {path}@{revision}: {reason or f'git knows no revision {revision!r}'}")
        return done.stdout

    commit = git("rev-parse", "--quiet", "--verify", "--short", "--end-of-options", f"{revision}^{{commit}}")
    short = commit.decode().strip()
    blob = f"{short}:./{path.absolute().relative_to(folder)}"
    _check_size(f"{path}@{revision}", int(git("cat-file", "-s", blob)))
    return SourceFile(path, git("cat-file", "blob", blob), short)
