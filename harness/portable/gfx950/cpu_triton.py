"""Sends Triton launches to the interpreter. Everything before the launch is Triton's own code, aimed at gfx950."""

import functools
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import Language
from triton.compiler.compiler import compile as compile_source

from harness.portable import journal
from harness.portable.gfx950 import autotune, driver, patching
from harness.portable.gfx950.interpreter.ir import CannotInterpretError
from harness.portable.gfx950.interpreter.program import Program, TooSlowError
from harness.portable.gfx950.isolation import isolated
from harness.portable.journal import UnsupportedError

STRAYS = {
    "reads": "Here that gave zeros; a GPU gives whatever lies there, or faults.",
    "writes": "Here that was dropped; a GPU overwrites whatever lies there, or faults.",
}


class Allowance:
    """The interpreter's time in one call of the submission. A call ends when the journal is drained."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.spent = 0.0
        self.call = journal.current()

    def left(self) -> float:
        if self.call is not journal.current():
            self.call, self.spent = journal.current(), 0.0
        return self.seconds - self.spent


class Kernel:
    """Stands in for Triton's CompiledKernel, which some submissions keep and launch themselves."""

    function = module = packed_metadata = None
    n_regs = n_spills = 0

    def __init__(self, source: Any, options: dict[str, Any] | None, allowance: Allowance) -> None:
        backend = triton.compiler.make_backend(driver.TARGET)
        parsed = backend.parse_options(options or {})
        self.src, self.name, self.options, self.allowance = source, source.name, options, allowance
        self.metadata = SimpleNamespace(**vars(parsed), name=self.name, shared=0, target=driver.TARGET)
        try:
            self.program = Program(generic_ir(source, backend, parsed))
        except CannotInterpretError as cause:
            self.refuse(cause)
        self.run = Launcher(self)

    @functools.cached_property
    def asm(self) -> dict[str, Any]:
        """Compiled for gfx950 only if the submission looks."""
        return isolated(lambda: dict(compile_source(self.src, driver.TARGET, self.options).asm))

    def refuse(self, cause: CannotInterpretError) -> NoReturn:
        raise UnsupportedError(
            f"The Triton kernel {self.name} cannot run on a CPU: {cause}. Run this file on an MI355X; "
            "`check --compile-for gfx950` shows here whether it compiles."
        ) from None

    def launch(self, grid: tuple[int, ...], *arguments: Any) -> None:
        x, y, z = (int(size) for size in (*grid, 1, 1)[:3])
        left, start = self.allowance.left(), time.monotonic()
        try:
            strays = self.program.launch((x, y, z), tuple(self.src.signature.values()), arguments, left)
        except CannotInterpretError as cause:
            self.refuse(cause)
        except TooSlowError:
            raise UnsupportedError(
                f"Interpreting the Triton kernel {self.name} would take this call past {self.allowance.seconds:g} s "
                "on the CPU. Check a smaller --shape, or use a GPU."
            ) from None
        finally:
            self.allowance.spent += time.monotonic() - start
        for verb in sorted(strays):
            journal.note(f"The Triton kernel {self.name} {verb} outside its tensors. {STRAYS[verb]}")

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        return lambda *arguments, stream=None: self.launch(grid, *arguments)

    def launch_metadata(self, *arguments: Any) -> None:
        return None

    def _init_handles(self) -> None:
        """There is no binary to load."""

    def __getattr__(self, name: str) -> Any:
        if name in ("kernel", "hash", "metadata_group"):
            self.refuse(CannotInterpretError(f"the submission reads the `{name}` of its binary"))
        if name == "_run":
            return self.run
        raise AttributeError(name)


class Launcher:
    launch_cooperative_grid = False
    profile_scratch_size = 0

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        # The kernel's arguments follow a queue, a function, two kinds of metadata and two hooks.
        self.kernel.launch((x, y, z), *rest[6:])

    def launch(self, cooperative: bool, x: int, y: int, z: int, queue: int, function: Any, _: Any, *rest: Any) -> None:
        self(x, y, z, queue, function, *rest)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.kernel.refuse(CannotInterpretError(f"the submission uses the `{name}` of its HIP launcher"))


def generic_ir(source: Any, backend: Any, options: Any) -> str:
    """The kernel after the compiler's first stage, which takes tens of milliseconds where the rest take seconds."""
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    functions = backend.get_codegen_implementation(options)
    module = source.make_ir(driver.TARGET, options, functions, backend.get_module_map(), context)
    first_stage = backend.gluon_to_ttgir if source.language == Language.GLUON else backend.make_ttir
    first_stage(module, {}, options)
    # MLIR prints the generic form only for a module that fails to verify, as one with this attribute does.
    module.set_attr("generic", ir.builder(context).get_unit_attr())
    return module.str_nodebug()


def install(interpret: bool, seconds: float) -> None:
    driver.install()
    autotune.take_first_config()
    allowance = Allowance(seconds)

    def compile_kernel(src: Any, target: Any = None, options: dict[str, Any] | None = None, **_: Any) -> Kernel:
        if not interpret:
            raise UnsupportedError("A Triton kernel cannot be timed on a CPU. `check` interprets it; time it on a GPU.")
        if isinstance(src, str):
            raise UnsupportedError("A kernel compiled from an IR file cannot run on a CPU. Run this file on an MI355X.")
        return Kernel(src, options, allowance)

    for owner in (triton, triton.compiler):
        patching.replace(owner, "compile", compile_kernel)
