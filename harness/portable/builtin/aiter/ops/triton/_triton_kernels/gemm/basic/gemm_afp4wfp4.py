from typing import Any

from aiter.ops.triton.utils.gemm_config_utils import STANDARD_M_BOUNDS, get_gemm_config


def _get_config(M: int, N: int, K: int, shuffle: bool = False) -> tuple[dict[str, Any], bool]:
    if shuffle:  # the layout of the activation scales changes at 32 rows
        return get_gemm_config("GEMM-AFP4WFP4_PRESHUFFLED", M, N, 2 * K, tuple(sorted((31, *STANDARD_M_BOUNDS))))
    return get_gemm_config("GEMM-AFP4WFP4", M, N, 2 * K)
