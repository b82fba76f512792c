"""Prepares a worker for `import aiter`, without importing it: submissions set variables and edit files first."""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from harness.portable import absent, aiter_tree, checkout, dispatch, excuses, flydsl, patches
from harness.portable.hooks import Hooks, filled_spec
from harness.portable.ops import modules

_COMPILED_MODULES = r"(aiter\.jit\.)?module_\w+"
# The leaderboard imports these before the submission, which may therefore use them without importing them.
_ALREADY_IMPORTED = ("aiter.fused_moe", "aiter.ops.shuffle", "aiter.ops.flydsl")


def install(root: Path, *, native: bool) -> None:
    """Make `root / "aiter"` the aiter of this process. Unless `native`, torch stands in for its compiled ops."""
    hooks, real = Hooks(), aiter_tree.is_real(root)
    hooks.find(lambda name: PathFinder.find_spec(name, [str(root)]) if name == "aiter" else None)
    if real:
        hooks.after(r"aiter(\.ops)?", _import_on_use)
    if not native:
        os.environ.update(GPU_ARCHS="gfx950", CU_NUM="256")
        excuses.standing_in = True
        hooks.find(_find_compiled_module)
        hooks.supply(flydsl.PACKAGES, flydsl.fill)
        patches.watch(root, real=real)
        if real:
            checkout.adapt(hooks)
        else:
            hooks.find(lambda name: absent.find_module(root, name))
            hooks.after(r"aiter(?!\.jit\.module_|\.ops\.flydsl\.kernels)(\..+)?", absent.complete)
    hooks.after(rf"{_COMPILED_MODULES}|aiter\.ops\.flydsl\.moe_kernels", dispatch.watch)
    sys.meta_path.insert(0, hooks)


def _find_compiled_module(name: str) -> ModuleSpec | None:
    """With AITER_JIT_DIR set, aiter imports them as top-level modules."""
    prefixes = ("aiter.jit.module_", "module_") if "AITER_JIT_DIR" in os.environ else "aiter.jit.module_"
    return filled_spec(name, modules.fill) if name.startswith(prefixes) else None


def _import_on_use(package: ModuleType) -> None:
    def submodule(name: str) -> ModuleType:
        if f"{package.__name__}.{name}" not in _ALREADY_IMPORTED:
            raise AttributeError(f"module {package.__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{package.__name__}.{name}")

    vars(package).setdefault("__getattr__", submodule)
