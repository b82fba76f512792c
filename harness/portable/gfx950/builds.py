"""Compiles Triton launches for the MI355X, which takes no GPU."""

import re
from collections.abc import Callable
from typing import Any

import triton
from triton.backends.amd.compiler import HIPOptions
from triton.compiler.compiler import ASTSource
from triton.compiler.compiler import compile as compile_source
from triton.experimental.gluon._runtime import GluonASTSource
from triton.runtime.jit import JITFunction, create_function_from_signature

from harness.portable import journal
from harness.portable.gfx950 import autotune, driver, patching, target
from harness.portable.gfx950.isolation import CompilerError, isolated
from harness.store.record import KernelBuild

# cbsz and blgp give the formats of the two operands, and 4 is FP4.
NATIVE_FP4 = re.compile(r"v_mfma_\w*f8f6f4 .*\b(cbsz|blgp):4")

_builds: dict[tuple[str, str], KernelBuild] = {}


def build(kernel: Any, args: tuple, kwargs: dict[str, Any]) -> KernelBuild:
    """Specialise a launch as an MI355X would, and compile it unless that has been done."""
    backend = triton.compiler.make_backend(driver.TARGET)
    bound, specialisation, given = create_function_from_signature(kernel.signature, kernel.params, backend)(
        *args, **kwargs
    )
    # aiter's kernels declare options such as num_warps as parameters, and Triton then takes them as both.
    declared = {name: value for name, value in kwargs.items() if name in HIPOptions.__dataclass_fields__}
    given = {"debug": kernel.debug, **given, **declared}
    given.pop("instrumentation_mode", None)

    def compile_it() -> KernelBuild:
        driver.install()  # for kernels that ask tl.target_info
        options, *typing = kernel._pack_args(backend, given, bound, specialisation, given)
        source = (GluonASTSource if kernel.is_gluon() else ASTSource)(kernel, *typing)
        return describe(compile_source(source, driver.TARGET, vars(options)))

    key = kernel.cache_key, repr((specialisation, sorted(given.items())))
    if key not in _builds:
        try:
            _builds[key] = isolated(compile_it)
        except CompilerError as error:
            _builds[key] = KernelBuild(name=kernel.__name__, target=target.ARCH, error=str(error))
    return _builds[key]


def describe(compiled: Any) -> KernelBuild:
    assembly, metadata = compiled.asm["amdgcn"], compiled.metadata
    counts = {name: int(count) for name, count in re.findall(r"\.(\w+)_count: +(\d+)", assembly)}
    error = None
    if metadata.shared > target.LDS_BYTES:
        error = f"It needs {metadata.shared} bytes of LDS and has {target.LDS_BYTES}. Shrink its blocks or stages."
    elif metadata.num_warps * target.WAVE > target.MAX_THREADS:
        error = f"num_warps={metadata.num_warps} is more than the {target.MAX_THREADS // target.WAVE} that fit."
    return KernelBuild(
        name=compiled.src.name,
        target=target.ARCH,
        error=error,
        registers=counts["vgpr"],
        spills=counts["vgpr_spill"],
        lds_bytes=metadata.shared,
        native_fp4=bool(NATIVE_FP4.search(assembly)),
    )


def install() -> None:
    autotune.take_first_config()

    @patching.around(JITFunction, "run")
    def run(original: Callable[..., Any], kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        made, builds = build(kernel, args, kwargs), journal.current().builds
        if not any(made is known for known in builds):
            builds.append(made)
        return original(kernel, *args, grid=grid, warmup=warmup, **kwargs)
