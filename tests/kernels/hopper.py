"""Runs the Hopper kernels on a CPU, by teaching the harness's interpreter their shared memory and their PTX.

A copy arrives only when it is waited for and spoils its buffer until then, and a matrix product reads its buffer again
when it is waited for, so a pipeline that is one stage off fails. Threads, and so races between them, are not modelled.
"""

import re
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import triton
from triton._C.libtriton import ir as mlir
from triton.backends.compiler import GPUTarget, Language

from harness.portable.gfx950 import cpu_triton, driver, patching
from harness.portable.gfx950.interpreter import ir, machine, program
from harness.portable.gfx950.interpreter.scalars import SCALARS

H100 = GPUTarget("cuda", 90, 32)
BF16 = SCALARS["bf16"]
SPOILED = -1  # NaN as bf16, and as a scale


def floats(words):
    return BF16.number(np.ascontiguousarray(words, np.int32)[..., None].view(np.int16)).astype(np.float64)


def words(pairs):
    return BF16.hold(pairs).view(np.int32)[..., 0]


def paired(function):
    return lambda *operands: words(function(*map(floats, operands)))


def by_size(choose):
    return paired(lambda x, y: np.copysign(choose(abs(x), abs(y)), np.copysign(1, x) * np.copysign(1, y)))


PTX = {
    "mul.lo.u32": np.multiply,
    "and.b32": np.bitwise_and,
    "setp.ge.s32": np.greater_equal,
    "mad.wide.u32": lambda x, y, z: x.astype(np.int64) * y + z,
    "mul.rn.bf16x2": paired(np.multiply),
    "max.bf16x2": paired(np.maximum),
    "fma.rn.bf16x2": paired(lambda x, y, z: x * y + z),
    "max.xorsign.abs.bf16x2": by_size(np.maximum),
    "min.xorsign.abs.bf16x2": by_size(np.minimum),
    "cvt.rn.bf16x2.f32": lambda high, low: words(np.stack([low, high], -1)),
}


def assembly(self, batch, op, *operands):
    outputs = [f"${index}" for index in range(len(op.results))]
    named = {f"${len(outputs) + index}": value for index, value in enumerate(np.broadcast_arrays(*operands))}
    for statement in op.attributes["asm_string"].replace("\\0A", " ").split(";"):
        name, *names = re.findall(r"[@$.\w:]+", statement) or [".reg"]
        if name.startswith((".reg", "griddepcontrol", "prefetch", "//")) or name == "dummy":
            continue
        if name == "mov.b32":
            named[names[0]], named[names[1]] = named[names[2]].astype(np.int16), (named[names[2]] >> 16).astype(np.int16)
        elif name == "@p":
            assert names[0] == "red.global.add.noftz.v2.bf16x2"
            for index, part in enumerate(names[2:]):
                address, added = named[names[1]][named["p"]] + 4 * index, named[part][named["p"]]
                self.memory.update(SCALARS["i32"], address, paired(np.add), added)
        else:
            values = [named[each] if each in named else np.uint32(int(each, 0)).view(np.int32) for each in names[1:]]
            named[names[0]] = PTX[name](*values)
    return [named.get(name, np.zeros(1, np.int32)) for name in outputs]


class Queues:
    """What one program has in flight."""

    def __init__(self):
        self.copies, self.products = [[]], []

    def allocate(self, _, batch, op, *values):
        buffer = np.full((1, *op.type.shape), SPOILED, op.type.scalar.storage)
        if values:
            buffer[...] = values[0]
        return buffer

    def copy(self, runner, batch, op, *operands):
        addresses, buffer, mask, _ = op.optional(operands)
        self.copies[-1].append((buffer, runner.memory.load(op.operand_types[1].scalar, addresses, mask)))
        buffer[...] = SPOILED
        return np.zeros(1)

    def commit(self, *_):
        self.copies.append([])
        return np.zeros(1)

    def wait_for_copies(self, _, batch, op, *tokens):
        while len(self.copies) > op.attributes["num"] + 1:
            for buffer, values in self.copies.pop(0):
                buffer[...] = values
        return np.zeros(1)

    def multiply(self, _, batch, op, left, right, total, *used):
        self.products.append((right, right.copy()))
        return total + BF16.number(left) @ BF16.number(right)

    def wait_for_products(self, _, batch, op, *values):
        while len(self.products) > op.attributes["pendings"]:
            assert np.array_equal(*self.products.pop(0)), "a buffer was refilled while a product was reading it"
        return values


def subslice(_, batch, op, buffer):
    spans = zip(op.attributes["offsets"], op.type.shape, strict=True)
    return buffer[(slice(None), *(slice(start, start + size) for start, size in spans))]


def steps(queues):
    return {
        "tt.elementwise_inline_asm": assembly,
        "ttg.local_alloc": queues.allocate,
        "ttg.local_load": lambda _, batch, op, buffer: buffer.copy(),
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
    return original("i32" if text == "!ttg.async.token" else text.replace("!ttg.memdesc<", "tensor<"))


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
        passed = list(program.flatten(tuple(self.src.signature.values()), arguments))
        memory = program.Memory(value for kind, value in passed if kind.startswith("*"))
        (entry,) = self.functions.values()
        runner = machine.Machine(self.functions, grid, memory, lambda: None)
        for index in range(np.prod(grid)):
            with mock.patch.dict(machine.STEPS, steps(Queues())), np.errstate(all="ignore"):
                runner.run(program.Batch(np.array([index])), entry.regions[0], [program.argument(*each) for each in passed])
        assert not memory.strays, f"{self.src.name} {memory.strays} outside its tensors"


@contextmanager
def emulated():
    with patching.temporarily(), ExitStack() as stack:
        driver.install(H100)
        stack.enter_context(mock.patch.object(ir, "parse_type", parse_type))
        for owner in (triton, triton.compiler):
            stack.enter_context(mock.patch.object(owner, "compile", Kernel))
        yield
