"""The GPU that aiter believes it has."""

import functools
import os


@functools.lru_cache
def get_gfx() -> str:
    return get_gfx_list()[-1]


def get_gfx_list() -> list[str]:
    return os.getenv("GPU_ARCHS", "native").replace("native", "gfx950").split(";")


@functools.lru_cache
def get_cu_num() -> int:
    return int(os.getenv("CU_NUM", "0")) or 256


def get_device_name() -> str:
    return "MI350"
