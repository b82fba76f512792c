from aiter.ops.triton.quant.fused_mxfp4_quant import (
    fused_dynamic_mxfp4_quant_moe_sort as fused_dynamic_mxfp4_quant_moe_sort,
)
from aiter.ops.triton.quant.quant import dynamic_mxfp4_quant as dynamic_mxfp4_quant
