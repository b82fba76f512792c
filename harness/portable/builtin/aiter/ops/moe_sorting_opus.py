from aiter.jit.core import compiled

moe_sorting_opus_fwd = compiled("module_moe_sorting_opus", "moe_sorting_opus_fwd", public="moe_sorting_opus_fwd")
