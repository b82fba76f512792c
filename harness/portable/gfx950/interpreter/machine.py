"""Steps a batch of programs through a kernel: control flow, reductions and memory operations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from harness.portable.gfx950.interpreter import arithmetic, tensors
from harness.portable.gfx950.interpreter.batch import Batch, Values, merge, pick
from harness.portable.gfx950.interpreter.ir import ENTRY, CannotInterpretError, Op, Region
from harness.portable.gfx950.interpreter.memory import Memory

PURE = arithmetic.OPERATIONS | tensors.OPERATIONS
WITHOUT_EFFECT = {"gpu.barrier", "llvm.intr.assume"}
TERMINATORS = {"tt.return", "scf.yield", "scf.condition", "tt.reduce.return", "tt.scan.return", "cf.br", "cf.cond_br"}
# By Triton's RMWOp.
ATOMICS = {
    1: "andi", 2: "ori", 3: "xori", 4: "addi", 5: "addf", 6: "maxsi", 7: "minsi", 8: "maxui", 9: "minui", 10: None,
}  # fmt: skip
POLLS = 1000  # only the running program changes memory, so a wait this long never ends


def polls(op: Op) -> bool:
    """Whether this is a loop that watches memory which other programs change."""
    return op.name == "scf.while" and any(
        "atomic" in inner.name or inner.attributes.get("isVolatile") for inner in op.walk()
    )


def in_buffer(base: np.ndarray, offsets: np.ndarray, element: np.dtype) -> np.ndarray:
    return base.reshape(-1, *(1,) * (offsets.ndim - 1)) + offsets.astype(np.int64) * element.itemsize


class Machine:
    def __init__(
        self, functions: dict[str, Op], grid: tuple[int, int, int], memory: Memory, tick: Callable[[], None]
    ) -> None:
        self.functions, self.grid, self.memory = functions, grid, memory
        self.tick = tick  # called on every turn of a loop; it raises when time is up

    def run(self, batch: Batch, region: Region, arguments: Values, label: str = ENTRY) -> Values:
        block = region[label]
        if not block.ops:
            return []
        batch.update(zip(block.arguments, arguments, strict=True))
        *body, end = block.ops
        for op in body:
            operands = [batch[name] for name in op.operands]
            for name in () if op.regions else op.last_uses:
                del batch[name]
            if op.name in PURE:
                results: Any = PURE[op.name](op, *operands)
            else:
                results = STEPS[op.name](self, batch, op, *operands)
            if op.results:
                batch.update(zip(op.results, [results] if isinstance(results, np.ndarray) else results, strict=True))
        values = tuple(batch[name] for name in end.operands)
        if end.name == "cf.br":
            return self.run(batch, region, values, end.successors[0])
        if end.name == "cf.cond_br":
            (condition,), *passed = end.segments(values)
            return self.branch(batch, condition, list(zip([region] * 2, passed, end.successors, strict=True)))
        return values

    def branch(self, batch: Batch, condition: np.ndarray, ways: list[tuple[Region, Any, str]]) -> Values:
        if condition.all() or not condition.any():
            return self.run(batch, *ways[0 if condition[0] else 1])
        sides = np.flatnonzero(condition), np.flatnonzero(~condition)
        return merge([
            (members, self.run(batch.narrow(members), region, pick(arguments, members), label))
            for members, (region, arguments, label) in zip(sides, ways, strict=True)
        ])  # fmt: skip

    def repeat(
        self,
        batch: Batch,
        state: Values,
        test: Callable[[Batch, Values], Values],
        advance: Callable[[Batch, Values], Values],
    ) -> Values:
        """A loop that each program leaves when its own test, the first value that `test` returns, fails."""
        running, members = batch, np.arange(len(batch.programs))
        finished: list[tuple[np.ndarray, Values]] = []
        while True:
            self.tick()
            going, *state = test(running, state)
            if not going.any():
                return merge([*finished, (members, state)])
            if not going.all():
                finished.append((members[~going], pick(state, ~going)))
                members, state = members[going], pick(state, going)
                running = batch.narrow(members)
            state = advance(running, state)

    def for_loop(self, batch: Batch, op: Op, *state: np.ndarray) -> Values:
        def advance(running: Batch, state: Values) -> Values:
            index, stop, step, *carried = state
            return [index + step, stop, step, *self.run(running, op.regions[0], [index, *carried])]

        return self.repeat(batch, state, lambda _, state: [state[0] < state[1], *state], advance)[3:]

    def while_loop(self, batch: Batch, op: Op, *state: np.ndarray) -> Values:
        waits = polls(op) and not any(inner.name.endswith(("store", "scf.for")) for inner in op.walk())
        turns = 0

        def advance(running: Batch, state: Values) -> Values:
            nonlocal turns
            turns += 1
            if waits and turns > POLLS:
                raise CannotInterpretError("its programs wait for later ones, which needs them to run at the same time")
            return self.run(running, op.regions[1], state)

        return self.repeat(batch, state, lambda running, state: self.run(running, op.regions[0], state), advance)

    def choose(self, batch: Batch, op: Op, condition: np.ndarray) -> Values:
        return self.branch(batch, condition, [(region, [], ENTRY) for region in op.regions])

    def call(self, batch: Batch, op: Op, *arguments: np.ndarray) -> Values:
        return self.run(Batch(batch.programs), self.functions[op.attributes["callee"]].regions[0], arguments)

    def lanes(self, batch: Batch, op: Op, operands: Values) -> Values:
        """The operands of a reduction or scan in full, with its axis first and the programs second."""
        shape = (len(batch.programs), *op.operand_types[0].shape)
        axis = op.attributes["axis"] + 1
        return [np.ascontiguousarray(np.moveaxis(np.broadcast_to(value, shape), axis, 0)) for value in operands]

    def combine(self, batch: Batch, op: Op, left: Values, right: Values) -> Values:
        """Apply a combining function to every pair of elements, as if each pair were a program."""
        shape = left[0].shape
        owners = np.arange(shape[1]).reshape(-1, *(1,) * (len(shape) - 2))
        pairs = batch.narrow(np.broadcast_to(owners, shape).ravel())
        results = self.run(pairs, op.regions[0], [value.ravel() for value in (*left, *right)])
        return [np.broadcast_to(result, math.prod(shape)).reshape(shape) for result in results]

    def reduce(self, batch: Batch, op: Op, *operands: np.ndarray) -> Values:
        lanes = self.lanes(batch, op, operands)
        while half := len(lanes[0]) // 2:  # lengths are powers of two
            lanes = self.combine(batch, op, [lane[:half] for lane in lanes], [lane[half:] for lane in lanes])
        return [lane[0] for lane in lanes]

    def scan(self, batch: Batch, op: Op, *operands: np.ndarray) -> Values:
        way = -1 if op.attributes["reverse"] else 1
        lanes = [lane[::way].copy() for lane in self.lanes(batch, op, operands)]
        for power in range(len(lanes[0]).bit_length() - 1):
            gap = 1 << power
            sums = self.combine(batch, op, [lane[:-gap] for lane in lanes], [lane[gap:] for lane in lanes])
            lanes = [np.concatenate([lane[:gap], rest]) for lane, rest in zip(lanes, sums, strict=True)]
        return [np.moveaxis(lane[::way], 0, op.attributes["axis"] + 1) for lane in lanes]

    def program_id(self, batch: Batch, op: Op) -> np.ndarray:
        axis = op.attributes["axis"]
        ids = (batch.programs // math.prod(self.grid[:axis]) % self.grid[axis]).astype(np.int32)
        return ids[:1] if (ids == ids[0]).all() else ids

    def program_count(self, batch: Batch, op: Op) -> np.ndarray:
        return np.array([self.grid[op.attributes["axis"]]], np.int32)

    def load(self, batch: Batch, op: Op, *operands: np.ndarray) -> np.ndarray:
        return self.memory.load(op.type.scalar, *operands)

    def store(self, batch: Batch, op: Op, *operands: np.ndarray) -> None:
        self.memory.store(*operands)

    def atomically(
        self, batch: Batch, op: Op, change: Callable[..., np.ndarray], mask: np.ndarray | bool, *operands: np.ndarray
    ) -> np.ndarray:
        shape = (len(batch.programs), *op.type.shape)
        chosen = np.broadcast_to(mask, shape)
        addresses, *values = (np.broadcast_to(operand, shape)[chosen] for operand in operands)
        before = np.zeros(shape, op.type.scalar.storage)
        before[chosen] = self.memory.update(op.type.scalar, addresses, change, *values)
        return before

    def read_modify_write(
        self, batch: Batch, op: Op, addresses: np.ndarray, values: np.ndarray, mask: np.ndarray | bool = True
    ) -> np.ndarray:
        name = ATOMICS[op.attributes["atomic_rmw_op"]]
        step = Op(f"arith.{name}", [], [], [], {}, operand_types=[op.type] * 2, result_types=[op.type])

        def change(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            return PURE[step.name](step, old, new) if name else new

        return self.atomically(batch, op, change, mask, addresses, values)

    def buffer_load(self, batch: Batch, op: Op, *operands: np.ndarray) -> np.ndarray:
        base, offsets, _, mask, other = op.optional(operands)
        return self.memory.load(op.type.scalar, in_buffer(base, offsets, op.type.scalar.storage), mask, other)

    def buffer_store(self, batch: Batch, op: Op, *operands: np.ndarray) -> None:
        values, base, offsets, _, mask = op.optional(operands)
        self.memory.store(in_buffer(base, offsets, values.dtype), values, mask)

    def buffer_atomic(self, batch: Batch, op: Op, *operands: np.ndarray) -> np.ndarray:
        base, offsets, values, _, mask = op.optional(operands)
        addresses = in_buffer(base, offsets, values.dtype)
        return self.read_modify_write(batch, op, addresses, values, True if mask is None else mask)

    def compare_and_swap(self, batch: Batch, op: Op, *operands: np.ndarray) -> np.ndarray:
        def change(old: np.ndarray, expected: np.ndarray, new: np.ndarray) -> np.ndarray:
            return np.where(op.type.scalar.unsigned(old) == op.type.scalar.unsigned(expected), new, old)

        return self.atomically(batch, op, change, True, *operands)

    def require(self, batch: Batch, op: Op, condition: np.ndarray) -> None:
        if not condition.all():
            raise AssertionError(f"device assertion failed: {op.attributes['message']}")

    def show(self, batch: Batch, op: Op, *operands: np.ndarray) -> None:
        numbers = [kind.scalar.number(value) for kind, value in zip(op.operand_types, operands, strict=True)]
        for member, program in enumerate(batch.programs):
            print(f"program {program}{op.attributes['prefix']}", *(each[member % len(each)] for each in numbers))


STEPS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(WITHOUT_EFFECT, lambda *_: None),
    "scf.for": Machine.for_loop,
    "scf.while": Machine.while_loop,
    "scf.if": Machine.choose,
    "tt.call": Machine.call,
    "tt.reduce": Machine.reduce,
    "tt.scan": Machine.scan,
    "tt.get_program_id": Machine.program_id,
    "tt.get_num_programs": Machine.program_count,
    "tt.load": Machine.load,
    "tt.store": Machine.store,
    "tt.atomic_rmw": Machine.read_modify_write,
    "tt.atomic_cas": Machine.compare_and_swap,
    "amdg.buffer_load": Machine.buffer_load,
    "amdg.buffer_store": Machine.buffer_store,
    "amdg.buffer_atomic_rmw": Machine.buffer_atomic,
    "tt.assert": Machine.require,
    "tt.print": Machine.show,
}
KNOWN = {"tt.func", *PURE, *STEPS, *TERMINATORS}
