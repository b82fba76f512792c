"""The results folder: one immutable JSON file per run, in one folder per device."""

import os
import re
import secrets
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError
from harness.store.encoding import Samples, decode, decode_samples, encode
from harness.store.record import Run

MAX_RECORD_BYTES = 256 * 2**20


class Loaded(NamedTuple):
    runs: list[Run]  # oldest first
    skipped: list[str]  # one message for each file that could not be read


def new_id() -> str:
    return secrets.token_hex(8)


def timestamp(utc: datetime) -> str:
    return utc.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"


def now() -> str:
    return timestamp(datetime.now(UTC))


def slug(text: str) -> str:
    """A safe file name. Different texts can share one."""
    return "-".join(re.findall(r"[a-z0-9_]+", text.lower()))[:60].strip("-") or "unnamed"


class Store:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(f"{self.folder} is not a folder, so it cannot hold results")

    def save(self, run: Run) -> Path:
        """Write `run` whole or not at all. A stored run is never replaced."""
        content = encode(run)
        samples = decode_samples(content)
        decode(content, lambda: samples)  # never write what could not be read back
        # pytest-benchmark lists the files whose names start with four digits and an underscore.
        time = datetime.fromisoformat(run.created).strftime("%Y_%m%d_%H%M%S")
        name = f"{time}_{run.task}_{slug(run.version.name)}_{run.mode}_{slug(run.id)}.json"
        path = self.folder / slug(run.environment.device) / name
        try:
            if not path.exists():
                _write_atomically(path, content)
            elif path.read_bytes() != content:
                raise UsageError(f"{path} already holds another run with this id")
        except OSError as error:
            raise UsageError(f"cannot store a run in {path.parent}: {error.strerror}") from error
        return path

    def load(self) -> Loaded:
        runs: dict[str, Run] = {}  # by id, so that a copied file does not count as a repeat
        skipped, here = [], Path.cwd()
        for path in self._paths():
            try:
                run = decode(_read(path), partial(_read_samples, here / path))
                # An imported run's id comes from its content, so two people's imports differ only in their dates.
                if runs.setdefault(run.id, run) is not run and run.origin == "measured" and runs[run.id] != run:
                    raise ValueError(f"another file holds a different run with the id {run.id}")
            except (OSError, ValueError, UsageError) as error:
                skipped.append(f"skipped {path}: {error}")
        linked = {_log_key(run) for run in runs.values() if run.version.sha256}
        kept = (run for run in runs.values() if run.version.sha256 or not run.session or _log_key(run) not in linked)
        return Loaded(sorted(kept, key=lambda run: (run.created, run.id)), skipped)

    def _paths(self) -> list[Path]:
        paths = [*self.folder.glob("*.json"), *self.folder.glob("*/*.json")]
        return sorted((path for path in paths if not path.name.startswith(".")), key=str)


def _log_key(run: Run) -> tuple[str | None, str]:
    """A log that is imported again with its source takes the place of the earlier import."""
    return run.session, run.version.name


def _read(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_RECORD_BYTES:
        raise ValueError(f"not a regular file of at most {MAX_RECORD_BYTES:,} bytes")
    return path.read_bytes()


def _read_samples(path: Path) -> Samples:
    try:
        return decode_samples(_read(path))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the samples in {path}: {error}") from error


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{new_id()}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
