from aiter.jit.core import get_module

get_padded_m = get_module("module_gemm_common").get_padded_m
