"""aiter's folders, its tuning tables and its compiled modules."""

import functools
import importlib
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from aiter.jit.utils.chip_info import get_gfx
from aiter.jit.utils.torch_guard import torch_compile_guard

logger = logging.getLogger("aiter")

PY = sys.executable
this_dir = str(Path(__file__).parent)
AITER_ROOT_DIR = AITER_META_DIR = str(Path(__file__).parents[2])
AITER_CSRC_DIR = f"{AITER_ROOT_DIR}/csrc"
AITER_ASM_DIR = f"{AITER_ROOT_DIR}/hsa/"
AITER_LOG_MORE = AITER_LOG_TUNED_CONFIG = AITER_REBUILD = 0

_CONFIGS = Path(AITER_ROOT_DIR, "aiter/configs")
_MERGED = Path("/tmp/aiter_configs")  # fixed in aiter, and so in submissions
AITER_CONFIG_FMOE = os.getenv("AITER_CONFIG_FMOE", f"{_CONFIGS}/tuned_fmoe.csv")
AITER_CONFIG_GEMM_A4W4 = os.getenv("AITER_CONFIG_GEMM_A4W4", f"{_CONFIGS}/a4w4_blockscale_tuned_gemm.csv")


class AITER_CONFIG:
    @property
    def AITER_CONFIG_FMOE_FILE(self) -> str:
        return self.get_config_file("AITER_CONFIG_FMOE", AITER_CONFIG_FMOE, "tuned_fmoe")

    @property
    def AITER_CONFIG_GEMM_A4W4_FILE(self) -> str:
        return self.get_config_file("AITER_CONFIG_GEMM_A4W4", AITER_CONFIG_GEMM_A4W4, "a4w4_blockscale_tuned_gemm")

    @functools.lru_cache  # noqa: B019 - submissions clear this cache by name
    def get_config_file(self, env_name: str, default_file: str, tuned_file_name: str) -> str:
        extras = (path for path in _CONFIGS.glob(f"model_configs/*{tuned_file_name}*") if "untuned" not in path.name)
        paths = os.getenv(env_name) or os.pathsep.join([default_file, *map(str, extras)])
        return self.update_config_files(paths, tuned_file_name)

    def update_config_files(self, file_path: str, merge_name: str) -> str:
        """One table from several, in which the fastest row for each shape wins."""
        first, *others = file_path.split(os.pathsep)
        if not others:
            return first
        import pandas as pd

        tables = {path: pd.read_csv(path) for path in [first, *filter(os.path.exists, others)]}
        headers = {path: [column for column in table if column != "_tag"] for path, table in tables.items()}
        for path, header in headers.items():
            assert header == headers[first], f"Column mismatch between {first} and {path}"
        filled = [path for path, table in tables.items() if len(table)]
        merged = pd.concat([tables[path] for path in filled or [first]], ignore_index=True)
        keys = ["cu_num", *pd.read_csv(_CONFIGS / f"{merge_name.replace('tuned', 'untuned')}.csv").columns]
        fastest = merged.sort_values("us").drop_duplicates([*keys, "_tag"] if "_tag" in merged else keys)
        if len(filled) == 1 and len(fastest) == len(merged):
            return filled[0]
        _MERGED.mkdir(exist_ok=True)
        fastest.to_csv(_MERGED / f"{merge_name}.csv", index=False)
        return f"{_MERGED}/{merge_name}.csv"


AITER_CONFIGS = AITER_CONFIG()


def get_user_jit_dir() -> str:
    return os.getenv("AITER_JIT_DIR", this_dir)


bd_dir = f"{get_user_jit_dir()}/build"


def get_asm_dir() -> str:
    return AITER_ASM_DIR + get_gfx()


def get_module(md_name: str) -> ModuleType:
    return importlib.import_module(f"aiter.jit.{md_name}")


def compiled(module: str, name: str, *, returns: int | None = None, public: str | None = None) -> Callable[..., Any]:
    """A compiled op as a torch op. It gives back nothing, or the argument at position `returns`."""
    op = getattr(get_module(module), name)
    guard = torch_compile_guard(gen_fake=lambda *args, **kwargs: None if returns is None else args[returns])
    return guard(op, public)
