from aiter.ops.flydsl.moe_kernels import flydsl_moe_stage1 as flydsl_moe_stage1
from aiter.ops.flydsl.moe_kernels import flydsl_moe_stage2 as flydsl_moe_stage2
from aiter.ops.flydsl.utils import is_flydsl_available as is_flydsl_available
