"""Short names for torch dtypes."""

import torch

d_dtypes = {
    "fp8": (fp8 := torch.float8_e4m3fn),
    "fp8_e8m0": (fp8_e8m0 := torch.float8_e8m0fnu),
    "fp16": (fp16 := torch.float16),
    "bf16": (bf16 := torch.bfloat16),
    "fp32": (fp32 := torch.float32),
    "i4x2": (i4x2 := torch.int4),  # type: ignore[attr-defined]
    "fp4x2": (fp4x2 := torch.float4_e2m1fn_x2),
    "u32": (u32 := torch.uint32),
    "i32": (i32 := torch.int32),
    "i16": (i16 := torch.int16),
    "i8": (i8 := torch.int8),
}
