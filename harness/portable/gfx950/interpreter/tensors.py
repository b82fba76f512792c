"""Operations that rearrange or multiply whole tensors."""

import numpy as np
import torch

from harness.mxfp4 import BLOCK, decode_e2m1, decode_e8m0
from harness.portable.gfx950.interpreter.arithmetic import Operation
from harness.portable.gfx950.interpreter.ir import CannotInterpretError, Op, Type

BYTES = torch.arange(256, dtype=torch.uint8)
PAIRS = decode_e2m1(BYTES).view(torch.int64).numpy()  # both values of a byte, so that one look-up decodes it
POWERS = decode_e8m0(BYTES).numpy()
E2M1_FORMAT = 4  # in Triton's ScaleDotElemType


def whole(value: np.ndarray, kind: Type) -> np.ndarray:
    """The value with each of the tensor's axes at its full length."""
    return value if value.shape[1:] == kind.shape else np.broadcast_to(value, (len(value), *kind.shape))


def wholes(op: Op, *operands: np.ndarray) -> list[np.ndarray]:
    """The same for the leading operands, which also get batches of one length."""
    programs = max(map(len, operands))
    return [
        np.broadcast_to(value, (programs, *kind.shape)) for value, kind in zip(operands, op.operand_types, strict=False)
    ]


def reshape(op: Op, value: np.ndarray) -> np.ndarray:
    return whole(value, op.operand_types[0]).reshape(len(value), *op.type.shape)


def transpose(op: Op, value: np.ndarray) -> np.ndarray:
    return value.transpose(0, *(axis + 1 for axis in op.attributes["order"]))


def gather(op: Op, source: np.ndarray, indices: np.ndarray) -> np.ndarray:
    source, indices = wholes(op, source, indices)
    axis = op.attributes["axis"] + 1
    return np.take_along_axis(source, indices % source.shape[axis], axis)


def histogram(op: Op, *operands: np.ndarray) -> np.ndarray:
    values, *mask = wholes(op, *operands)
    bins = op.type.shape[0]
    counted = (values >= 0) & (values < bins) & (mask[0] if mask else True)
    slots = (values + bins * np.arange(len(values))[:, None])[counted]
    return op.type.scalar.hold(np.bincount(slots, minlength=bins * len(values)).reshape(-1, bins))


def dot(op: Op, *operands: np.ndarray) -> np.ndarray:
    a, b, total = (
        whole(kind.scalar.number(value), kind) for value, kind in zip(operands, op.operand_types, strict=True)
    )
    if op.type.scalar.is_float:
        return op.type.scalar.hold(a @ b + total)
    # numpy has no fast integer product, and doubles hold these sums exactly.
    return op.type.scalar.hold((a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64) + total)


def flip(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(-1, -2)


def unpack(packed: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(PAIRS.take(packed.view(np.uint8))).view(np.float32)


def scaled_rows(op: Op, side: str, held: np.ndarray, scales: np.ndarray | None) -> np.ndarray:
    """One side of a scaled product as fp32, with k last."""
    left = side == "lhs"
    kind = op.operand_types[0 if left else 1]
    rows = whole(held, kind) if left else flip(whole(held, kind))
    if op.attributes["a_elem_type" if left else "b_elem_type"] != E2M1_FORMAT:
        rows = kind.scalar.number(rows)
    else:
        rows = unpack(rows) if op.attributes[f"{side}_k_pack"] else flip(unpack(flip(rows)))
    if scales is None:
        return rows
    blocks = rows.reshape(*rows.shape[:-1], -1, BLOCK) * POWERS.take(scales.view(np.uint8))[..., None]
    return blocks.reshape(*blocks.shape[:-2], -1)


def dot_scaled(op: Op, *operands: np.ndarray) -> np.ndarray:
    if any(kind.scalar.is_float for kind in op.operand_types[3:]):
        raise CannotInterpretError("it gives tl.dot_scaled scales that are not E8M0 bytes")
    a, b, total, a_scales, b_scales = op.optional(operands)
    product = scaled_rows(op, "lhs", a, a_scales) @ flip(scaled_rows(op, "rhs", b, b_scales))
    return op.type.scalar.hold(product + op.type.scalar.number(total))


def split(op: Op, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return value[..., 0], value[..., -1]


OPERATIONS: dict[str, Operation] = {
    "tt.make_range": lambda op: np.arange(op.attributes["start"], op.attributes["end"], dtype=np.int32)[None],
    "tt.splat": lambda op, value: value.reshape(-1, *(1,) * len(op.type.shape)),
    "tt.unsplat": lambda op, value: value.reshape(-1),
    **dict.fromkeys(["tt.broadcast", "ttg.convert_layout"], lambda op, value: value),
    "tt.expand_dims": lambda op, value: np.expand_dims(value, op.attributes["axis"] + 1),
    "tt.reshape": reshape,
    "tt.trans": transpose,
    "tt.join": lambda op, a, b: np.stack(np.broadcast_arrays(a, b), axis=-1),
    "tt.split": split,  # type: ignore[dict-item]
    "tt.cat": lambda op, a, b: np.concatenate(wholes(op, a, b), axis=1),
    "tt.gather": gather,
    "tt.histogram": histogram,
    "tt.dot": dot,
    "tt.dot_scaled": dot_scaled,
}
