"""The names of FlyDSL's MoE kernels, so that a file which uses them on some shapes can be judged on the others."""

import itertools
from typing import Any, NoReturn

from harness.portable import flydsl


def flydsl_kernel_name(
    stage: int, a_dtype: str, b_dtype: str, out_dtype: str, tile_m: int, tile_n: int, tile_k: int, mode: str = ""
) -> str:
    return f"flydsl_moe{stage}_a{a_dtype}_w{b_dtype}_{out_dtype}_t{tile_m}x{tile_n}x{tile_k}_{mode}".removesuffix("_")


def _kernels(**choices: tuple[Any, ...]) -> dict[str, dict[str, Any]]:
    choices |= {"a_dtype": ("fp8", "fp4", "fp16"), "b_dtype": ("fp4",), "out_dtype": ("bf16", "f16"), "tile_k": (256,)}
    rows = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
    return {flydsl_kernel_name(**row): row | {"MPerBlock": row["tile_m"]} for row in rows}


_KERNEL_PARAMS = _kernels(stage=(1,), tile_m=(16, 32, 64), tile_n=(256,))
_KERNEL_PARAMS |= _kernels(stage=(2,), tile_m=(32, 64), tile_n=(128, 256), mode=("atomic", "reduce"))


def get_flydsl_kernel_params(name: str) -> dict[str, Any] | None:
    return _KERNEL_PARAMS.get(name)


def flydsl_moe_stage1(*args: Any, **kwargs: Any) -> NoReturn:
    flydsl.refuse()


def flydsl_moe_stage2(
    *args: Any, tile_m: int = 32, tile_n: int = 128, tile_k: int = 256, mode: str = "atomic", **kwargs: Any
) -> NoReturn:
    flydsl.refuse()


compile_flydsl_moe_stage1, compile_flydsl_moe_stage2 = flydsl_moe_stage1, flydsl_moe_stage2
