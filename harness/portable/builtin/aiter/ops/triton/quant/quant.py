from torch import Tensor

from harness import mxfp4
from harness.portable.ops.quant import quantize


def dynamic_mxfp4_quant(x: Tensor, scaling_mode: str = "even") -> tuple[Tensor, Tensor]:
    """Both results are uint8, and the scales are column-major."""
    codes, scales = quantize(x, mxfp4.MM)
    return codes, scales.new_empty(scales.shape[::-1]).T.copy_(scales)
