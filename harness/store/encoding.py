"""A run as the bytes of its file, and back."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from harness.store.pytest_format import pytest_fields
from harness.store.record import Process, Run
from harness.tasks import BOARDS
from harness.tasks.board import Value

FORMAT = 1
Samples = list[list[Process]]  # for each of a run's shapes
_SAMPLE_DIGITS = 5  # finer than any clock's noise, and a third of the size of a full float


class _Header(msgspec.Struct):
    mxbench_format: int


class _File(_Header):
    run: Run
    samples: list[msgspec.Raw] = []  # checked as JSON, but not turned into numbers


class _SamplesOnly(msgspec.Struct):
    samples: Samples = []


class _DeferredProcesses(Sequence[Process]):
    """Stands in for a list. Samples are most of a file, and most readers need those of two runs or of none."""

    def __init__(self, samples: Callable[[], Samples], index: int) -> None:
        self._samples, self._index = samples, index

    def __getitem__(self, position: Any) -> Any:
        return self._samples()[self._index][position]

    def __len__(self) -> int:
        return len(self._samples()[self._index])

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return self._samples()[self._index] == other

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def encode(run: Run) -> bytes:
    """One top-level key to a line, the short ones first."""
    bare = replace(run, shapes=[replace(result, processes=[]) for result in run.shapes])
    samples = [[_rounded(process) for process in result.processes] for result in run.shapes]
    document = _representable({"mxbench_format": FORMAT, "run": msgspec.to_builtins(bare), **pytest_fields(run)})
    if any(samples):
        document["samples"] = samples
    lines = (b'"%s":%s' % (key.encode(), msgspec.json.encode(value)) for key, value in document.items())
    return b"{%s}\n" % b",\n".join(lines)


def _rounded(process: Process) -> Process:
    us, host_us = ([float(f"{x:.{_SAMPLE_DIGITS}g}") for x in xs] for xs in (process.us, process.host_us))
    return replace(process, us=us, host_us=host_us)


def _representable(value: Any) -> Any:
    """JSON has no NaN, infinity or lone surrogate, and a wrong kernel's record can have all three."""
    match value:
        case dict():
            return {_representable(key): _representable(item) for key, item in value.items()}
        case list() | tuple():
            return [_representable(item) for item in value]
        case float() if not math.isfinite(value):
            return str(value)
        case str():
            return value.encode(errors="replace").decode()
    return value


def decode(content: bytes, read_samples: Callable[[], Samples]) -> Run:
    """Raises ValueError with the reason. `read_samples` is called once, when the run's samples are first used."""
    try:
        file = msgspec.json.decode(content, type=_File, strict=False)  # lax, to read "nan" and "inf" as numbers
    except (msgspec.DecodeError, RecursionError) as error:
        try:
            _check_format(msgspec.json.decode(content, type=_Header))
        except (msgspec.DecodeError, RecursionError):
            raise ValueError(f"damaged, or not a run record ({error})") from error
        raise ValueError(f"damaged ({error})") from error
    _check_format(file)
    _check_sense(file)
    samples = cache(read_samples) if file.samples else read_samples
    for index, raw in enumerate(file.samples):
        if len(raw) > len('[{"round":0}]'):
            file.run.shapes[index].processes = cast(list[Process], _DeferredProcesses(samples, index))
    return file.run


def decode_samples(content: bytes) -> Samples:
    return msgspec.json.decode(content, type=_SamplesOnly).samples


def _check_format(header: _Header) -> None:
    if header.mxbench_format > FORMAT:
        raise ValueError(f"it has format {header.mxbench_format}, newer than this mxbench's {FORMAT}; upgrade mxbench")


def _check_sense(file: _File) -> None:
    """What readers rely on beyond the types."""
    run = file.run
    if datetime.fromisoformat(run.created).utcoffset() != timedelta(0):
        raise ValueError("damaged (its date is not in UTC)")
    if not (run.problem or run.task in BOARDS) or (board := run.board).name != run.task:
        raise ValueError(f"its task {run.task!r} is unknown to this mxbench")
    official = board.official
    unknown = [result.shape for result in run.shapes + run.checks if result.shape not in official]
    for shape in [*unknown, *official] if run.problem else unknown:
        if not all(isinstance(value, Value) for value in shape.values()):
            raise ValueError("damaged (a shape's value is not a number or a word)")
    if any(not {*board.required_keys} <= shape.keys() <= {*board.keys} for shape in unknown):
        raise ValueError(f"damaged (a shape lacks the keys of {run.task})")
    if any(us is not None and not 0 < us < math.inf for us in (run.geomean_us, *(result.us for result in run.shapes))):
        raise ValueError("damaged (a time is not a positive number)")
    if file.samples and len(file.samples) != len(run.shapes):
        raise ValueError("damaged (its samples do not match its shapes)")
