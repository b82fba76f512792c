"""The JSON files that configure aiter's Triton GEMMs."""

import functools
import json
from pathlib import Path
from typing import Any

from aiter.ops.triton.utils._triton import arch_info
from aiter.ops.triton.utils.core import AITER_TRITON_CONFIGS_PATH

from harness.portable.absent import lacking
from harness.portable.journal import UnsupportedError

STANDARD_M_BOUNDS = tuple(2**power for power in range(2, 14))


@functools.lru_cache(maxsize=1024)
def get_gemm_config(
    config_name: str,
    M: int,
    N: int | None = None,
    K: int | None = None,
    bounds: tuple[int, ...] | None = None,
    specialized_filename: str | None = None,
) -> tuple[dict[str, Any], bool]:
    """The entry for `M` rows, and whether it comes from a file made for this N and K."""
    stem = f"{AITER_TRITON_CONFIGS_PATH}/gemm/{arch_info.get_arch()}-{config_name}"
    general, special = Path(f"{stem}.json"), Path(f"{stem}-{specialized_filename or f'N={N}-K={K}'}.json")
    if not general.exists():
        raise UnsupportedError(lacking(general.name))
    entries = json.loads((special if special.exists() else general).read_text())
    bounds = bounds or STANDARD_M_BOUNDS
    keys = [f"M_LEQ_{bound}" for bound in bounds if bound >= M] + [
        f"M_GEQ_{bound}" for bound in bounds[::-1] if bound <= M
    ]
    return entries[next((key for key in keys if key in entries), "any")], special.exists()
