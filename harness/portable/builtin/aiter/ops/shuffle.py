"""The layout in which aiter's kernels read weights."""

import torch
from torch import Tensor

from harness import mxfp4
from harness.portable.absent import lacking
from harness.portable.journal import UnsupportedError


def shuffle_weight(x: Tensor, layout: tuple[int, int] = (16, 16), use_int4: bool = False) -> Tensor:
    if tuple(layout) != (16, 16) or use_int4:
        raise UnsupportedError(lacking(f"shuffle_weight with {layout=} and {use_int4=}"))
    shuffled = mxfp4.shuffle_weight(x.view(torch.uint8)).view(x.dtype)
    vars(shuffled)["is_shuffled"] = True
    return shuffled
