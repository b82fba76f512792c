"""mxbench's own aiter: the import paths, signatures and dispatch of ROCm/aiter f3be04a, for MXFP4 on gfx950."""

# ruff: noqa: F401, F403
from aiter.jit import core
from aiter.jit.core import logger
from aiter.ops.activation import *
from aiter.ops.enum import *
from aiter.ops.gemm_op_a4w4 import *
from aiter.ops.moe_op import *
from aiter.ops.moe_sorting import *
from aiter.ops.moe_sorting_opus import *
from aiter.ops.quant import *
from aiter.utility import dtypes
