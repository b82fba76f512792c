"""The MXFP4 number format in plain torch. Packed values and scales are uint8 tensors throughout."""

from harness.mxfp4.decode import BLOCK, decode_e2m1, decode_e8m0, dequantize
from harness.mxfp4.quantize import MM, MOE_ACT, WEIGHT, Quantizer, block_scales, encode, quantize, round_trip
from harness.mxfp4.shuffle import round_up, shuffle_scales, shuffle_weight, unshuffle_scales, unshuffle_weight

__all__ = [
    "BLOCK",
    "MM",
    "MOE_ACT",
    "WEIGHT",
    "Quantizer",
    "block_scales",
    "decode_e2m1",
    "decode_e8m0",
    "dequantize",
    "encode",
    "quantize",
    "round_trip",
    "round_up",
    "shuffle_scales",
    "shuffle_weight",
    "unshuffle_scales",
    "unshuffle_weight",
]
