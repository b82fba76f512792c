"""Launches a kernel over its grid, a batch at a time, within a time limit."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.portable.gfx950.interpreter import ir
from harness.portable.gfx950.interpreter.batch import Batch
from harness.portable.gfx950.interpreter.ir import CannotInterpretError
from harness.portable.gfx950.interpreter.machine import KNOWN, Machine, polls
from harness.portable.gfx950.interpreter.memory import Memory
from harness.portable.gfx950.interpreter.scalars import SCALARS

BATCH_ELEMENTS = 1 << 18  # in a batch's largest tensor: enough to hide Python's overhead, few enough for the cache
ARGUMENT_TYPES = {"u1": "i1", "fp16": "f16", "fp32": "f32", "fp64": "f64"}


class TooSlowError(Exception):
    """The launch has outlasted its time limit, or is sure to. The argument is its projected length in seconds."""


@contextlib.contextmanager
def own_faults() -> Iterator[None]:
    """Verified IR cannot raise these. They are the interpreter's faults, and must not count against the kernel."""
    try:
        yield
    except (LookupError, RecursionError, TypeError, ValueError) as fault:
        raise CannotInterpretError(f"the interpreter failed on it with {fault!r}") from fault


class Program:
    def __init__(self, text: str) -> None:
        with own_faults():
            self.functions = ir.parse(text)
        self.entry = next(each for each in self.functions.values() if each.attributes["sym_visibility"] == "public")
        ops = [op for function in self.functions.values() for op in function.walk()]
        names = {op.name for op in ops}
        if "tt.elementwise_inline_asm" in names:
            raise CannotInterpretError("it uses inline assembly")
        if unknown := names - KNOWN:
            raise CannotInterpretError(f"it uses {', '.join(sorted(unknown))}")
        self.forges_pointers = "tt.int_to_ptr" in names
        largest = max((math.prod(kind.shape) for op in ops for kind in op.result_types), default=1)
        # Programs in one batch move in step, so one that waited for another would wait for ever.
        self.batch_size = 1 if any(map(polls, ops)) else max(BATCH_ELEMENTS // largest, 1)

    def launch(self, grid: tuple[int, int, int], signature: tuple, arguments: tuple, seconds: float) -> set[str]:
        """Returns what the kernel did outside its tensors: "reads", "writes", both or neither."""
        passed = list(flatten(signature, arguments))
        pointers = [value for kind, value in passed if kind.startswith("*") and value is not None]
        memory = Memory(getattr(value, "base", value) for value in pointers if not isinstance(value, int))
        if self.forges_pointers or any(isinstance(value, int) for value in pointers):
            memory.admit_every_tensor()
        values = [argument(kind, value) for kind, value in passed]
        start, total = time.monotonic(), math.prod(grid)

        def tick() -> None:
            if time.monotonic() - start > seconds:
                raise TooSlowError(seconds)

        machine = Machine(self.functions, grid, memory, tick)
        for first in range(0, total, self.batch_size):
            tick()
            spent = time.monotonic() - start
            # Later programs often have less to do, so a projection must be well over the limit to count.
            if first and spent > seconds / 50 and spent * total / first > 2 * seconds:
                raise TooSlowError(spent * total / first)
            with np.errstate(all="ignore"), own_faults():
                batch = Batch(np.arange(first, min(first + self.batch_size, total)))
                machine.run(batch, self.entry.regions[0], values)
        return memory.strays


def flatten(signature: tuple, arguments: tuple) -> Iterator[tuple[str, Any]]:
    """The arguments that were not compiled in, with their types."""
    if len(signature) != len(arguments):
        raise TypeError(f"the kernel takes {len(signature)} arguments, constants included ({len(arguments)} given)")
    for kind, value in zip(signature, arguments, strict=True):
        if isinstance(kind, tuple):
            yield from flatten(kind, value)
        elif kind.startswith("tensordesc"):
            raise CannotInterpretError("it takes a tensor descriptor")
        elif kind != "constexpr":
            yield kind, value


def argument(kind: str, value: Any) -> np.ndarray:
    if kind.startswith("*"):
        return np.array([value.data_ptr() if hasattr(value, "data_ptr") else value or 0], np.int64)
    return SCALARS[ARGUMENT_TYPES.get(kind, kind.replace("u", "i"))].hold(np.array([value]))
