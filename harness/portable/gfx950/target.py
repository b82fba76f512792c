"""The MI355X as Triton and torch see it."""

ARCH = "gfx950"
NAME = "AMD Instinct MI355X"
COMPUTE_UNITS = 256
WAVE = 64
MAX_THREADS = 1024
LDS_BYTES = 160 * 1024
L2_BYTES = 4 * 2**20  # of one die, which is all that torch reports
MEMORY_BYTES = 288 * 2**30
