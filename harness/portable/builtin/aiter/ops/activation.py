from aiter.jit.core import compiled

silu_and_mul = compiled("module_activation", "silu_and_mul")
gelu_and_mul = compiled("module_activation", "gelu_and_mul")
