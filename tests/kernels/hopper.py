"""Runs the Hopper kernels on a CPU, by teaching the harness's interpreter their shared memory and their PTX.

A copy arrives only when it is waited for and spoils its buffer until then, and a matrix product reads its buffer again
when it is waited for, so a pipeline that is one stage off fails. Partitions of warps take turns; the threads within
one, and so races between them, are not modelled.
"""

import re
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
import triton
from triton._C.libtriton import ir as mlir
from triton.backends.compiler import GPUTarget, Language

from harness.portable.gfx950 import cpu_triton, driver, patching
from harness.portable.gfx950.interpreter import ir, machine, program
from harness.portable.gfx950.interpreter.scalars import SCALARS

H100 = GPUTarget("cuda", 90, 32)
BF16 = SCALARS["bf16"]
ACQUIRE = 2  # in Triton's MemSemantic
THREADS = 128  # in a partition
SPOILED = -1  # NaN as bf16, and as a scale


def floats(words):
    return BF16.number(np.array(words, np.int32, ndmin=1)[..., None].view(np.int16)).astype(np.float64)


def words(pairs):
    return BF16.hold(pairs).view(np.int32)[..., 0]


def paired(function):
    return lambda *operands: words(function(*map(floats, operands)))


def by_size(choose):
    return paired(lambda x, y: np.copysign(choose(abs(x), abs(y)), np.copysign(1, x) * np.copysign(1, y)))


PTX = {
    "mul.lo.u32": np.multiply,
    "mov.b32": lambda x: x,
    "and.b32": np.bitwise_and,
    "setp.ne.s32": np.not_equal,
    "setp.ge.s32": np.greater_equal,
    "mad.wide.u32": lambda x, y, z: x.astype(np.int64) * y + z,
    "mul.f32": np.multiply,
    "add.f32": np.add,
    "ex2.approx.ftz.f32": np.exp2,
    "rcp.approx.ftz.f32": np.reciprocal,
    "mul.rn.bf16x2": paired(np.multiply),
    "max.bf16x2": paired(np.maximum),
    "fma.rn.bf16x2": paired(lambda x, y, z: x * y + z),
    "max.xorsign.abs.bf16x2": by_size(np.maximum),
    "min.xorsign.abs.bf16x2": by_size(np.minimum),
    "cvt.rn.bf16x2.f32": lambda high, low: words(np.stack(np.broadcast_arrays(low, high), -1)),
}


def literal(text):
    return np.uint32(int(text.replace("0f", "0x"), 0)).view(np.float32 if text.startswith("0f") else np.int32)


def assembly(self, batch, op, *operands):
    outputs = [f"${index}" for index in range(len(op.results))]
    named = {f"${len(outputs) + index}": value for index, value in enumerate(np.broadcast_arrays(*operands))}
    for statement in op.attributes["asm_string"].replace("\\0A", " ").split(";"):
        name, *names = re.findall(r"[@$.\w:]+", statement) or [".reg"]
        if name.startswith((".reg", "griddepcontrol", "dummy")) or "prefetch" in statement:
            continue
        if name == "mov.b32" and len(names) == 3:
            named[names[0]], named[names[1]] = (
                named[names[2]].astype(np.int16),
                (named[names[2]] >> 16).astype(np.int16),
            )
        elif name == "@p":
            assert names[0] == "red.global.add.noftz.v2.bf16x2"
            for index, part in enumerate(names[2:] if named["p"].any() else []):
                address, added = named[names[1]][named["p"]] + 4 * index, named[part][named["p"]]
                self.memory.update(SCALARS["i32"], address, paired(np.add), added)
        else:
            values = [named[each] if each in named else literal(each) for each in names[1:]]
            named[names[0]] = PTX[name](*values)
    results = zip(outputs, op.result_types, strict=True)
    return [named.get(name, np.zeros(1, np.int32)).view(kind.scalar.storage) for name, kind in results]


class Partition(threading.local):
    def __init__(self):
        self.copies, self.products = [[]], []


class Queues:
    """What one program has in flight."""

    def __init__(self):
        self.barriers, self.turn, self.own = {}, threading.Condition(), Partition()

    def allocate(self, _, batch, op, *values):
        buffer = np.full((1, *op.type.shape), SPOILED, op.type.scalar.storage)
        if values:
            buffer[...] = values[0]
        return buffer

    def copy(self, runner, batch, op, *operands):
        addresses, buffer, mask, _ = op.optional(operands)
        self.own.copies[-1].append((buffer, runner.memory.load(op.operand_types[1].scalar, addresses, mask)))
        buffer[...] = SPOILED
        return np.zeros(1)

    def commit(self, *_):
        self.own.copies.append([])
        return np.zeros(1)

    def wait_for_copies(self, _, batch, op, *tokens):
        while len(self.own.copies) > op.attributes["num"] + 1:
            for buffer, values in self.own.copies.pop(0):
                buffer[...] = values
        return np.zeros(1)

    def multiply(self, _, batch, op, left, right, total, *used):
        self.own.products.append((right, right.copy()))
        return total + BF16.number(left) @ BF16.number(right)

    def wait_for_products(self, _, batch, op, *values):
        while len(self.own.products) > op.attributes["pendings"]:
            assert np.array_equal(*self.own.products.pop(0)), "a buffer was refilled while a product was reading it"
        return values

    def start_barrier(self, _, batch, op, barrier):
        self.barriers[barrier.ctypes.data] = SimpleNamespace(count=op.attributes["count"], arrivals=0, copies=[])

    def arrive(self, _, batch, op, barrier, wanted):
        self.barriers[barrier.ctypes.data].arrivals += wanted.item()

    def arrive_after_copies(self, _, batch, op, barrier):
        state = self.barriers[barrier.ctypes.data]
        state.arrivals += THREADS
        state.copies, self.own.copies = self.own.copies[-1], [[]]

    def copy_tile(self, _, batch, op, descriptor, row, column, barrier, buffer, wanted):
        if wanted.item():
            padded = np.pad(descriptor.item(), [(size, size) for size in buffer.shape[1:]])
            tile = padded[row.item() + buffer.shape[1] :, column.item() + buffer.shape[2] :]
            state = self.barriers[barrier.ctypes.data]
            state.arrivals, state.copies = state.arrivals + 1, [(buffer, tile[: buffer.shape[1], : buffer.shape[2]])]
            buffer[...] = SPOILED

    def wait_at_barrier(self, _, batch, op, barrier, parity, wanted):
        state = self.barriers[barrier.ctypes.data]
        self.pause(lambda: state.arrivals // state.count % 2 != parity.item())
        while state.copies:
            np.copyto(*state.copies.pop())

    def pause(self, until):
        """Partitions take turns, and each runs as far ahead as it can."""
        with self.turn:
            self.turn.notify_all()
            assert self.turn.wait_for(until, timeout=20), "the partitions wait for each other"

    def atomic(self, runner, batch, op, *operands):
        if op.attributes["sem"] == ACQUIRE:  # a poll
            with self.turn:
                self.turn.notify_all()
                self.turn.wait(0.01)
        return machine.Machine.read_modify_write(runner, batch, op, *operands)

    def specialize(self, runner, batch, op, *captured):
        def run(values, region, arguments):
            with self.turn, np.errstate(all="ignore"):
                results = runner.run(values, region, arguments)
                self.turn.notify_all()
                return results

        workers = op.regions[1][ir.ENTRY].ops[0].regions
        with ThreadPoolExecutor(len(workers) + 1) as pool:
            started = [pool.submit(run, program.Batch(batch.programs), region, captured) for region in workers]
            started.append(pool.submit(run, batch, op.regions[0], []))
            for partition in as_completed(started):
                partition.result()
        return started[-1].result()


def subslice(_, batch, op, buffer):
    spans = zip(op.attributes["offsets"], op.type.shape, strict=True)
    return buffer[(slice(None), *(slice(start, start + size) for start, size in spans))]


def steps(queues):
    return {
        "tt.elementwise_inline_asm": assembly,
        "ttg.local_alloc": queues.allocate,
        "ttg.local_load": lambda _, batch, op, buffer: buffer.copy(),
        "ttg.local_store": lambda _, batch, op, values, buffer: np.copyto(buffer, values),
        "ttg.warp_specialize": queues.specialize,
        "tt.atomic_rmw": queues.atomic,
        "ttng.init_barrier": queues.start_barrier,
        "ttng.arrive_barrier": queues.arrive,
        "ttng.async_copy_mbarrier_arrive": queues.arrive_after_copies,
        "ttng.async_tma_copy_global_to_local": queues.copy_tile,
        **dict.fromkeys(["ttng.barrier_expect", "ttng.inval_barrier", "ttng.fence_async_shared"], lambda *_: None),
        "ttng.wait_barrier": queues.wait_at_barrier,
        "ttg.memdesc_index": lambda _, batch, op, buffer, index: buffer[:, index.item()],
        "ttg.memdesc_subslice": subslice,
        "ttg.memdesc_trans": lambda _, batch, op, buffer: buffer.swapaxes(1, 2),
        "ttg.async_copy_global_to_local": queues.copy,
        "ttg.async_commit_group": queues.commit,
        "ttg.async_wait": queues.wait_for_copies,
        "ttng.warp_group_dot": queues.multiply,
        "ttng.warp_group_dot_wait": queues.wait_for_products,
    }


def parse_type(text, original=ir.parse_type):
    return original(
        "i32" if text.startswith(("!ttg.async.token", "!tt.tensordesc")) else text.replace("!ttg.memdesc<", "tensor<")
    )


def flatten(signature, arguments):
    for kind, value in zip(signature, arguments, strict=True):
        if str(kind).startswith("tensordesc"):
            yield "descriptor", value.base
            yield from [("i32", size) for size in value.shape] + [("i64", stride) for stride in value.strides]
        else:
            yield from program.flatten((kind,), (value,))


def argument(kind, value):
    if kind != "descriptor":
        return program.argument(kind, value)
    held = np.empty(1, object)
    held[0] = value.view(torch.int16).numpy()
    return held


class Kernel(cpu_triton.Kernel):
    def __init__(self, source, target, options, **_):
        backend, context = triton.compiler.make_backend(H100), mlir.context()
        options = backend.parse_options(options)
        mlir.load_dialects(context)
        backend.load_dialects(context)
        module = source.make_ir(H100, options, backend.get_codegen_implementation(options), {}, context)
        (backend.gluon_to_ttgir if source.language == Language.GLUON else backend.make_ttir)(module, {}, options, 90)
        module.set_attr("generic", mlir.builder(context).get_unit_attr())
        self.src, self.run = source, cpu_triton.Launcher(self)
        self.functions = ir.parse(module.str_nodebug())

    def launch(self, grid, *arguments):
        passed = list(flatten(self.src.signature.values(), arguments))
        memory = program.Memory(value for kind, value in passed if kind.startswith("*"))
        (entry,) = self.functions.values()
        runner = machine.Machine(self.functions, grid, memory, lambda: None)
        for index in range(np.prod(grid)):
            with mock.patch.dict(machine.STEPS, steps(Queues())), np.errstate(all="ignore"):
                runner.run(program.Batch(np.array([index])), entry.regions[0], [argument(*each) for each in passed])
        assert not memory.strays, f"{self.src.name} {memory.strays} outside its tensors"


@contextmanager
def own_caches():
    """Triton remembers each kernel's compiler and binaries, and emulated ones must not stand in for real ones."""
    launched = set()
    with patching.temporarily():

        @patching.around(triton.JITFunction, "run")
        def run(original, kernel, *arguments, **options):
            launched.add(kernel)
            return original(kernel, *arguments, **options)

        try:
            yield
        finally:
            for kernel in launched:
                kernel.device_caches.clear()


@contextmanager
def emulated():
    """Launches inside this run on the CPU, as on a card with two multiprocessors."""
    with patching.temporarily(), ExitStack() as stack:
        driver.install(H100)
        stack.enter_context(mock.patch.dict(driver.PROPERTIES, multiprocessor_count=2))
        stack.enter_context(mock.patch.object(ir, "parse_type", parse_type))
        stack.enter_context(own_caches())
        for owner in (triton, triton.compiler):
            stack.enter_context(mock.patch.object(owner, "compile", Kernel))
        yield


def compiled(call):
    """The kernels that `call` launches, compiled for an H100 and not run."""
    kernels = []
    with patching.temporarily(), own_caches():
        driver.install(H100)

        @patching.around(triton.JITFunction, "run")
        def run(original, *arguments, warmup, **options):
            kernels.append(original(*arguments, warmup=True, **options))

        call()
    return kernels
