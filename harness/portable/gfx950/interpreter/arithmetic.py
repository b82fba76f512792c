"""Element-wise operations. Where the IR leaves a result undefined, they give what gfx950's instructions do."""

import json
from collections.abc import Callable

import numpy as np
import torch

from harness.portable.gfx950.interpreter.ir import CannotInterpretError, Op

Operation = Callable[..., np.ndarray]  # called with the Op, then its operands


def on_numbers(function: Operation) -> Operation:
    def apply(op: Op, *operands: np.ndarray) -> np.ndarray:
        numbers = (kind.scalar.number(held) for kind, held in zip(op.operand_types, operands, strict=True))
        return op.type.scalar.hold(function(*numbers))

    return apply


def on_unsigned(function: Operation) -> Operation:
    return lambda op, *operands: op.type.scalar.hold(function(*map(op.operand_types[0].scalar.unsigned, operands)))


def on_bits(function: Operation) -> Operation:
    return lambda op, *operands: function(*operands)


def in_double(function: Operation) -> Operation:
    return lambda *numbers: function(*(number.astype(np.float64) for number in numbers))


def shift(function: Operation) -> Operation:
    """The hardware reads only the low bits of the distance, and has no shift narrower than 16 bits."""
    return lambda value, distance: function(value, distance & (max(value.itemsize * 8, 16) - 1))


def high_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    wide = np.uint64 if a.itemsize < 8 else object
    return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)


def float_to_integer(op: Op, value: np.ndarray) -> np.ndarray:
    """gfx950 saturates to at least 32 bits (16 from fp16), then drops the high ones. Bytes always go signed."""
    source, target = op.operand_types[0].scalar, op.type.scalar
    size = max(target.storage.itemsize, 2 if source.narrow is torch.float16 else 4)
    signed = op.name == "arith.fptosi" or target.storage.itemsize == 1
    limits = np.iinfo(f"{'i' if signed else 'u'}{size}")
    number = np.nan_to_num(source.number(value).astype(np.float64))
    return target.hold(number.clip(limits.min, np.nextafter(float(limits.max + 1), 0)).astype(limits.dtype))


def float_to_float(op: Op, value: np.ndarray) -> np.ndarray:
    target, number = op.type.scalar, op.operand_types[0].scalar.number(value)
    held = target.hold(number)
    if op.attributes.get("rounding") == 0:  # toward zero: step back wherever the nearest value lies further out
        return (target.unsigned(held) - (np.abs(target.number(held)) > np.abs(number))).view(target.storage)
    return held


def bitcast(op: Op, value: np.ndarray) -> np.ndarray:
    return value.view(op.type.scalar.storage)


def constant(op: Op) -> np.ndarray:
    scalar, text = op.type.scalar, str(op.attributes["value"]).removeprefix("dense<").removesuffix(">")
    if text.startswith('"'):
        raise CannotInterpretError("it uses a large table of constants")
    if text.startswith("0x"):  # infinities and NaNs are printed as their bits
        value = np.array([int(text, 16)], f"u{scalar.storage.itemsize}").view(scalar.storage)
    else:
        value = scalar.hold(np.array([json.loads(text.lower())]))
    return value.reshape(1, *(op.type.shape if value.size > 1 else (1,) * len(op.type.shape)))


ORDERINGS = [np.less, np.less_equal, np.greater, np.greater_equal]
INTEGER_PREDICATES = [
    *map(on_bits, [np.equal, np.not_equal]),
    *map(on_numbers, ORDERINGS),
    *map(on_unsigned, ORDERINGS),
]
ORDERED_PREDICATES: list[Operation] = [
    lambda a, b: (a < b) & False,
    np.equal,
    np.greater,
    np.greater_equal,
    np.less,
    np.less_equal,
    lambda a, b: (a < b) | (a > b),
    lambda a, b: (a == a) & (b == b),
]


def compare_floats(op: Op, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Predicates 8 to 15 also hold for NaN, so each is the negation of an ordered one."""
    predicate = op.attributes["predicate"]
    if predicate < 8:
        return on_numbers(ORDERED_PREDICATES[predicate])(op, a, b)
    return ~on_numbers(ORDERED_PREDICATES[[6, 5, 4, 3, 2, 1, 7, 0][predicate - 8]])(op, a, b)


def select(op: Op, condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The condition may be a scalar, which numpy would align with the last axis and not with the programs."""
    return np.where(condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim)), a, b)


def clamp(op: Op, *operands: np.ndarray) -> np.ndarray:
    least, most = (np.minimum, np.maximum) if op.attributes["propagateNan"] else (np.fmin, np.fmax)
    return on_numbers(lambda value, low, high: least(most(value, low), high))(op, *operands)


# By the names that the math dialect and AMD's device library share.
FUNCTIONS: dict[str, Operation] = {
    **{
        name: getattr(np, name)
        for name in (
            *("ceil", "copysign", "cos", "cosh", "exp", "expm1", "fabs", "floor", "fmod", "hypot", "isinf", "isnan"),
            *("ldexp", "log", "log10", "log1p", "signbit", "sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
        )
    },
    # In double, so that powers of two come out exact: quantizers depend on it.
    "exp2": in_double(np.exp2),
    "log2": in_double(np.log2),
    "pow": in_double(np.power),
    "pown": in_double(np.power),
    "fma": in_double(lambda a, b, c: a * b + c),
    "round": in_double(lambda x: np.trunc(x + np.copysign(0.5, x))),
    "erf": lambda x: torch.erf(torch.from_numpy(np.array(x))).numpy(),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "ilogb": lambda x: np.where(x == 0, -(2**31), np.frexp(x)[1] - 1),
    **dict.fromkeys(["absf", "absi", "iabs"], np.abs),
    **dict.fromkeys(["nearbyint", "rint", "llrint"], np.rint),
    "fast_expf": np.exp,
    "fast_tanhf": np.tanh,
    "fast_fdividef": np.divide,
}


def library_call(op: Op, *operands: np.ndarray) -> np.ndarray:
    symbol = op.attributes["symbol"]
    name = symbol.removeprefix("__ocml_").removeprefix("__triton_hip_").removesuffix("_f32").removesuffix("_f64")
    if name not in FUNCTIONS:
        raise CannotInterpretError(f"it calls {symbol}")
    return on_numbers(FUNCTIONS[name])(op, *operands)


def add_pointer(op: Op, address: np.ndarray, offset: np.ndarray) -> np.ndarray:
    assert op.type.pointee is not None
    size, offset = op.type.pointee.storage.itemsize, op.operand_types[1].scalar.number(offset)
    return address + (offset if size == 1 else np.multiply(offset, size, dtype=np.int64))


OPERATIONS: dict[str, Operation] = {
    **{f"math.{name}": on_numbers(function) for name, function in FUNCTIONS.items()},
    **dict.fromkeys(["arith.addf", "arith.addi"], on_numbers(np.add)),
    **dict.fromkeys(["arith.subf", "arith.subi"], on_numbers(np.subtract)),
    **dict.fromkeys(["arith.mulf", "arith.muli"], on_numbers(np.multiply)),
    **dict.fromkeys(["arith.divf", "tt.precise_divf"], on_numbers(np.divide)),
    **dict.fromkeys(["arith.remf", "arith.remsi"], on_numbers(np.fmod)),
    **dict.fromkeys(["arith.maximumf", "arith.maxsi"], on_numbers(np.maximum)),
    **dict.fromkeys(["arith.minimumf", "arith.minsi"], on_numbers(np.minimum)),
    **dict.fromkeys(["arith.extsi", "arith.trunci", "arith.sitofp"], on_numbers(np.asarray)),
    **dict.fromkeys(["arith.extui", "arith.uitofp"], on_unsigned(np.asarray)),
    **dict.fromkeys(["arith.extf", "arith.truncf", "tt.fp_to_fp"], float_to_float),
    **dict.fromkeys(["arith.fptosi", "arith.fptoui"], float_to_integer),
    **dict.fromkeys(["arith.bitcast", "tt.bitcast", "tt.int_to_ptr", "tt.ptr_to_int"], bitcast),
    "arith.negf": on_numbers(np.negative),
    "arith.maxnumf": on_numbers(np.fmax),
    "arith.minnumf": on_numbers(np.fmin),
    "arith.divsi": on_numbers(lambda a, b: (a - np.fmod(a, b)) // b),
    "arith.divui": on_unsigned(np.floor_divide),
    "arith.remui": on_unsigned(np.remainder),
    "arith.maxui": on_unsigned(np.maximum),
    "arith.minui": on_unsigned(np.minimum),
    "arith.shli": on_unsigned(shift(np.left_shift)),
    "arith.shrui": on_unsigned(shift(np.right_shift)),
    "arith.shrsi": on_numbers(shift(np.right_shift)),
    "arith.andi": on_bits(np.bitwise_and),
    "arith.ori": on_bits(np.bitwise_or),
    "arith.xori": on_bits(np.bitwise_xor),
    "arith.select": select,
    "arith.cmpi": lambda op, a, b: INTEGER_PREDICATES[op.attributes["predicate"]](op, a, b),
    "arith.cmpf": compare_floats,
    "arith.constant": constant,
    "ub.poison": lambda op: np.zeros((1,) * (1 + len(op.type.shape)), op.type.scalar.storage),
    "tt.precise_sqrt": on_numbers(np.sqrt),
    "tt.mulhiui": on_unsigned(high_product),
    "tt.clampf": clamp,
    "tt.extern_elementwise": library_call,
    "tt.addptr": add_pointer,
}
