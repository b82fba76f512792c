"""Gives gfx950 Triton kernels the same meaning on NVIDIA. All of it happens at compile time, none at launch."""

import contextlib
import dataclasses
import inspect
import math
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import triton.language as tl
from triton import knobs
from triton._C.libtriton import ir
from triton.backends.amd.compiler import HIPOptions
from triton.backends.nvidia.compiler import CUDABackend, CUDAOptions
from triton.compiler import compiler
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language import BlockedLayout
from triton.language.semantic import TritonSemantic
from triton.runtime.jit import JITFunction

from harness.portable import journal
from harness.portable.gfx950 import autotune, builds, driver, patching, target
from harness.portable.gfx950.isolation import CompilerError, isolated
from harness.portable.journal import UnsupportedError

AMD_OPTIONS = HIPOptions.__dataclass_fields__.keys() - CUDAOptions.__dataclass_fields__.keys()
AMD_ASSEMBLY = re.compile(r"\b(v|s|ds|buffer|global|flat)_[a-z]\w+")
AMD_CONSTRAINT = re.compile(r"(^|,)[=&+]*[vsa]($|,)")
# Part of Triton's cache key, so that binaries built with and without these changes never stand in for each other.
# Raise the number whenever the code generated here changes.
CACHE_TAG = "-as-gfx950-2"


_cautious = ContextVar("cautious", default=False)


class UnrehearsedError(Exception):
    """The kernel uses something on which NVIDIA's compiler may end the process, so a child must try it first."""


def require_rehearsal() -> None:
    if _cautious.get():
        raise UnrehearsedError


def on_nvidia(semantic: Any) -> bool:
    return semantic.builder.options.backend_name == "cuda"


def install() -> None:
    match_semantics()
    flag_hazards()
    guard_compilation()
    autotune.skip_unsupported_configs()


def match_semantics() -> None:
    @patching.around(CUDABackend, "hash")
    def cache_key(original: Callable[..., str], backend: Any) -> str:
        return original(backend) + CACHE_TAG

    # NVIDIA's default cuts the fp32 operands of tl.dot to 10 bits.
    patching.replace(type(knobs.language), "fp32_default", HIPOptions.default_dot_input_precision)

    @patching.around(CUDABackend, "get_module_map")
    def module_map(original: Callable[..., dict[str, Any]], backend: Any) -> dict[str, Any]:
        modules = original(backend)
        return modules | {"triton.language.extra.hip.libdevice": modules["triton.language.extra.libdevice"]}

    @patching.around(TritonSemantic, "cast")
    def cast(original: Callable[..., Any], semantic: Any, input: Any, dst_ty: Any, *args: Any, **kwargs: Any) -> Any:
        # gfx950 converts to a signed word and keeps its low byte. NVIDIA would turn every negative number into 0.
        if input.type.scalar.is_floating() and dst_ty.scalar in (tl.uint8, tl.int8) and on_nvidia(semantic):
            input = original(semantic, input, tl.int32)
        return original(semantic, input, dst_ty, *args, **kwargs)

    @patching.around(GluonASTSource, "make_ir")
    def make_ir(original: Callable[..., Any], source: Any, gpu: Any, *args: Any) -> Any:
        with patching.temporarily():
            if gpu.backend == "cuda":
                patching.around(BlockedLayout, "__post_init__")(narrow_wave)
            return original(source, gpu, *args)

    for access in ("load", "store"):
        patching.around(TritonSemantic, access)(without_clashing_hints)


def narrow_wave(original: Callable[..., None], layout: Any) -> None:
    """Fit a Gluon layout for 64 threads to a warp of 32. A layout says who holds a value, never what it is."""
    original(layout)
    threads = [tl.core._unwrap_if_constexpr(count) for count in layout.threads_per_warp]
    if math.prod(threads) == target.WAVE:
        threads[threads.index(max(threads))] //= 2
        object.__setattr__(layout, "threads_per_warp", threads)


def without_clashing_hints(original: Callable[..., Any], semantic: Any, *args: Any, **kwargs: Any) -> Any:
    """PTX refuses an eviction policy beside a cache modifier. Neither changes a result."""
    call = inspect.signature(original).bind(semantic, *args, **kwargs)
    if call.arguments["cache_modifier"] and on_nvidia(semantic):
        call.arguments["eviction_policy"] = ""
    return original(*call.args, **call.kwargs)


def flag_hazards() -> None:
    def hazard(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        require_rehearsal()
        return original(*args, **kwargs)

    patching.around(TritonSemantic, "dot_scaled")(hazard)
    patching.around(GluonASTSource, "make_ir")(hazard)

    @patching.around(ir.builder, "create_inline_asm")
    def assembly(original: Callable[..., Any], builder: Any, text: str, constraints: str, *args: Any) -> Any:
        if AMD_ASSEMBLY.search(text) or AMD_CONSTRAINT.search(constraints):
            require_rehearsal()
        return original(builder, text, constraints, *args)


def guard_compilation() -> None:
    """Triton calls these two in turn, and only for a launch that it has not compiled yet."""
    pending: ContextVar[dict[str, Any] | None] = ContextVar("pending", default=None)

    @patching.around(JITFunction, "_pack_args")
    def pack(original: Callable[..., Any], kernel: Any, backend: Any, given: dict, bound: dict, *rest: Any) -> Any:
        if isinstance(backend, CUDABackend):
            pending.set(given | bound)
            given = {name: value for name, value in given.items() if name not in AMD_OPTIONS}
        return original(kernel, backend, given, bound, *rest)

    @patching.around(JITFunction, "_do_compile")
    def do_compile(
        original: Callable[..., Any], kernel: Any, key: str, signature: Any, device: int, constants: Any, options: Any,
        *rest: Any, **kwargs: Any,
    ) -> Any:  # fmt: skip
        def attempt(stages: int) -> Any:
            staged = dataclasses.replace(options, num_stages=stages)
            return original(kernel, key, signature, device, constants, staged, *rest, **kwargs)

        launch = pending.get()
        pending.set(None)
        if launch is None:  # restored from a serialised specialisation
            return attempt(options.num_stages)
        try:
            return Compilation(kernel, launch, device, attempt).fitted(options.num_stages)
        except UnsupportedError:
            kernel.device_caches[device][0].pop(key, None)
            raise


@dataclasses.dataclass
class Compilation:
    """A failure is this machine's, and not the submission's, exactly when the same launch compiles for gfx950."""

    kernel: Any
    launch: dict[str, Any]
    device: int
    attempt: Callable[[int], Any]

    def gfx950_error(self) -> str | None:
        return builds.build(self.kernel, (), self.launch).error

    def unsupported(self, cause: str) -> UnsupportedError:
        return UnsupportedError(
            f"The Triton kernel {self.kernel.__name__} compiles for gfx950 but not for this GPU: {cause}\n"
            "Run this file on an MI355X, or try `check --device cpu`."
        )

    def fitted(self, stages: int) -> Any:
        compiled, limit = self.compiled(stages), compiler.max_shared_mem(self.device)
        if not isinstance(compiled, compiler.CompiledKernel):  # left to a hook or to another thread
            return compiled
        if compiled.metadata.shared <= limit or self.gfx950_error():
            return compiled
        for fewer in range(stages - 1, 0, -1):
            compiled = self.compiled(fewer)
            if compiled.metadata.shared <= limit:
                journal.note(
                    f"{self.kernel.__name__} ran with num_stages={fewer}, not {stages}, to fit in shared memory."
                )
                return compiled
        raise self.unsupported(f"it needs {compiled.metadata.shared} bytes of shared memory and has {limit}.")

    def compiled(self, stages: int) -> Any:
        token = _cautious.set(True)
        try:
            with contextlib.suppress(Exception):
                return self.attempt(stages)
        finally:
            _cautious.reset(token)
        self.rehearse(stages)
        return self.attempt(stages)  # from the cache that the rehearsal filled, or else it raises Triton's own error

    def rehearse(self, stages: int) -> None:
        def in_child() -> None:
            driver.install(self.kernel.device_caches[self.device][2])  # a forked child cannot ask the GPU what it is
            self.attempt(stages)

        try:
            isolated(in_child)
        except CompilerError as failure:
            if not (error := self.gfx950_error()):
                raise self.unsupported(str(failure)) from None
            if failure.fatal:
                raise RuntimeError(f"{self.kernel.__name__} does not compile for gfx950: {error}") from None
