from aiter.jit.core import compiled

moe_sorting_fwd = compiled("module_moe_sorting", "moe_sorting_fwd")
