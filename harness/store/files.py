"""The results folder: one immutable JSON file per run, in one folder per device."""

import math
import os
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from harness.errors import UsageError
from harness.store.pytest_format import pytest_fields
from harness.store.record import Run
from harness.tasks import BOARDS

FORMAT = 1
MAX_RECORD_BYTES = 256 * 2**20


class _Header(msgspec.Struct):
    mxbench_format: int


class _File(_Header):
    run: Run


class Loaded(NamedTuple):
    runs: list[Run]  # oldest first
    skipped: list[str]  # one message for each file that could not be read


def new_id() -> str:
    return secrets.token_hex(8)


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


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
        content = _encode(run)
        _decode(content)  # never write what `load` would skip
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
        skipped = []
        for path in sorted([*self.folder.glob("*.json"), *self.folder.glob("*/*.json")], key=str):
            try:
                if not path.is_file() or path.stat().st_size > MAX_RECORD_BYTES:
                    raise ValueError(f"not a regular file of at most {MAX_RECORD_BYTES:,} bytes")
                run = _decode(path.read_bytes())
                if runs.setdefault(run.id, run) != run:
                    raise ValueError(f"another file holds a different run with the id {run.id}")
            except (OSError, ValueError) as error:
                skipped.append(f"skipped {path}: {error}")
        return Loaded(sorted(runs.values(), key=lambda run: (run.created, run.id)), skipped)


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


def _encode(run: Run) -> bytes:
    document = {"mxbench_format": FORMAT, "run": msgspec.to_builtins(run), **pytest_fields(run)}
    text = msgspec.json.format(msgspec.json.encode(_representable(document)), indent=1)
    # Lists of samples go on one line. JSON strings hold no raw line break, so this cannot match inside one.
    return re.sub(rb"\[\n[-+.,0-9e \n]+\]", lambda samples: b"".join(samples[0].split()), text) + b"\n"


def _representable(value: Any) -> Any:
    """JSON has no NaN, infinity or lone surrogate, and a wrong kernel's record can have all three."""
    match value:
        case dict():
            return {key: _representable(item) for key, item in value.items()}
        case list() | tuple():
            return [_representable(item) for item in value]
        case float() if not math.isfinite(value):
            return str(value)
        case str():
            return value.encode(errors="replace").decode()
    return value


def _decode(content: bytes) -> Run:
    try:
        file = msgspec.json.decode(content, type=_File, strict=False)  # lax, to read "nan" and "inf" as numbers
        _check_format(file)
        _check_sense(file.run)
    except (msgspec.DecodeError, RecursionError) as error:
        try:
            _check_format(msgspec.json.decode(content, type=_Header))
        except (msgspec.DecodeError, RecursionError):
            raise ValueError(f"damaged, or not a run record ({error})") from error
        raise ValueError(f"damaged ({error})") from error
    return file.run


def _check_format(header: _Header) -> None:
    if header.mxbench_format > FORMAT:
        raise ValueError(f"it has format {header.mxbench_format}, newer than this mxbench's {FORMAT}; upgrade mxbench")


def _check_sense(run: Run) -> None:
    """What readers rely on beyond the types."""
    datetime.fromisoformat(run.created)
    if run.task not in BOARDS:
        raise ValueError(f"its task {run.task!r} is unknown to this mxbench")
    keys = set(run.board.keys)
    if any(result.shape.keys() != keys for result in run.shapes + run.checks):
        raise ValueError(f"damaged (a shape lacks the keys of {run.task})")
    if any(us is not None and not 0 < us < math.inf for us in (run.geomean_us, *(result.us for result in run.shapes))):
        raise ValueError("damaged (a time is not a positive number)")
