from typing import Any

from aiter.ops.triton.utils.gemm_config_utils import get_gemm_config


def _get_config(M: int, N: int, K: int, shuffle: bool = False) -> tuple[dict[str, Any], bool]:
    return get_gemm_config("GEMM-A16WFP4_PRESHUFFLED" if shuffle else "GEMM-A16WFP4", M, N, 2 * K)
