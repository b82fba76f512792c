"""Lets a real aiter checkout run without ROCm. Its Python and its Triton kernels stay as they are."""

import shutil
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.portable import flydsl, journal
from harness.portable.hooks import Hooks

_HIP_VERSION = "7.1.0"  # the leaderboard's


def adapt(hooks: Hooks) -> None:
    hooks.supply(r"(aiter\.jit\.utils\.)?cpp_extension", _fill_toolchain)
    hooks.after(r"aiter\.jit\.core", _adapt_jit)
    hooks.after(r"aiter\.ops\.triton\.utils\._triton\.arch_info", lambda module: vars(module).update(get_arch=_arch))
    hooks.after(r"aiter\.ops\.flydsl\.moe_kernels", _refuse_flydsl)


def note_online_tuning() -> None:
    journal.note("Online tuning needs an AMD GPU, so shapes with no tuned row got aiter's stock choice.")


def _arch() -> str:
    return "gfx950"


def _fill_toolchain(module: ModuleType) -> None:
    """The real module runs hipconfig as it is imported."""
    vars(module).update(executable_path=shutil.which, get_hip_version=lambda: _HIP_VERSION, _jit_compile=None)


def _adapt_jit(core: ModuleType) -> None:
    locked = core.mp_lock

    def mp_lock(lockPath: str, *args: Any, **kwargs: Any) -> Any:
        if Path(lockPath).name.startswith("lock_fmoe_tune"):
            return note_online_tuning()
        return locked(lockPath, *args, **kwargs)

    def skip(*args: Any, **kwargs: Any) -> None:
        """Every compiled module can be imported already, and NUMA settings concern only the GPU."""

    vars(core).update(mp_lock=mp_lock, build_module=skip, check_numa=skip)


def _refuse_flydsl(module: ModuleType) -> None:
    for stage in ("stage1", "stage2"):
        for name in (f"_get_compiled_{stage}", f"compile_flydsl_moe_{stage}"):
            setattr(module, name, lambda *args, **kwargs: flydsl.refuse())
