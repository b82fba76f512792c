"""Runs a Triton kernel on the CPU, from the IR that Triton's own front end makes for gfx950.

Triton's bundled interpreter re-executes the Python source, and parts from the compiler on `not`, loop variables,
bf16 arithmetic and more. The IR leaves nothing to interpret differently, and lets many programs run as one array.

A value is a numpy array with one axis for the programs in the batch, then the tensor's own. Any axis along which the
value does not vary may have length 1.
"""
