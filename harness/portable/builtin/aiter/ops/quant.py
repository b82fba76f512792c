"""aiter's three families of MXFP4 quantizers."""

from collections.abc import Callable
from typing import Any

import torch
from aiter.jit.core import compiled
from aiter.ops.enum import QuantType
from aiter.utility import dtypes, fp4_utils
from torch import Tensor

from harness import mxfp4
from harness.portable.absent import Absent, lacking

dynamic_per_group_scaled_quant_fp4 = compiled("module_quant", "dynamic_per_group_scaled_quant_fp4")


def per_1x32_f4_quant(
    x: Tensor, scale: None = None, quant_dtype: torch.dtype = dtypes.fp4x2, shuffle: bool = False
) -> tuple[Tensor, Tensor]:
    assert quant_dtype == dtypes.fp4x2
    codes, scales = mxfp4.quantize(x, mxfp4.WEIGHT)
    scales = scales.view(-1, scales.shape[-1])
    return codes.view(quant_dtype), (fp4_utils.e8m0_shuffle(scales) if shuffle else scales).view(dtypes.fp8_e8m0)


def per_1x32_f4_quant_triton(
    x: Tensor, scale: None = None, quant_dtype: torch.dtype = dtypes.fp4x2, shuffle: bool = False
) -> tuple[Tensor, Tensor]:
    assert quant_dtype == dtypes.fp4x2
    return fp4_utils.dynamic_mxfp4_quant(x, shuffle=shuffle)


def per_1x32_f4_quant_hip(
    x: Tensor,
    scale: Tensor | None = None,
    quant_dtype: torch.dtype = dtypes.fp4x2,
    shuffle: bool = False,
    num_rows: Tensor | None = None,
    num_rows_factor: int = 1,
) -> tuple[Tensor, Tensor]:
    assert quant_dtype == dtypes.fp4x2
    if scale is not None:
        raise ValueError("unsupported: static per token quant")
    m, k = x.shape
    size = (mxfp4.round_up(m, 256), mxfp4.round_up(k // 32, 8)) if shuffle else (m, k // 32)
    codes, scales = x.new_empty(m, k // 2, dtype=quant_dtype), x.new_empty(size, dtype=dtypes.fp8_e8m0)
    dynamic_per_group_scaled_quant_fp4(codes, x, scales, 32, shuffle, num_rows, num_rows_factor)
    return codes, scales


def _for_type(qType: QuantType, mx: Callable[..., Any]) -> Any:
    if qType == QuantType.No:
        return lambda x, *args, **kwargs: (x, None)
    return mx if qType == QuantType.per_1x32 else Absent("quant", lacking(str(qType)))


def get_torch_quant(qType: QuantType) -> Callable[..., Any]:
    return _for_type(qType, per_1x32_f4_quant)


def get_triton_quant(qType: QuantType) -> Callable[..., Any]:
    return _for_type(qType, per_1x32_f4_quant_triton)


def get_hip_quant(qType: QuantType) -> Callable[..., Any]:
    return _for_type(qType, per_1x32_f4_quant_hip)
