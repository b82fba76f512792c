"""The interpreter's element-wise operations, against torch and Python's integers."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

triton = pytest.importorskip("triton")
tl = triton.language
pytestmark = pytest.mark.usefixtures("cpu")

NARROW = [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2]


def converter():
    @triton.jit
    def convert(source, out, N: tl.constexpr, ROUNDING: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(out + i, tl.load(source + i).to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING))

    def run(x, dtype, rounding=None):
        out = torch.empty(len(x), dtype=dtype)
        convert[(1,)](x, out, len(x), rounding)
        return out

    return run


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.uint32, torch.int64, torch.uint64])
def test_integers_wrap_divide_and_shift_as_in_c(dtype):
    @triton.jit
    def operate(x, out):
        a, b = tl.load(x), tl.load(x + 1)
        results = a + b, a - b, a * b, a // b, a % b, a >> (b & 7), a << (b & 7), a ^ ~b, tl.maximum(a, b), a < b
        for i in tl.static_range(10):
            tl.store(out + i, results[i])

    limits = torch.iinfo(dtype)
    numbers = st.integers(limits.min, limits.max)

    @given(numbers, numbers.filter(lambda b: b not in (0, -1)))
    def agree(a, b):
        out = torch.empty(10, dtype=dtype)
        operate[(1,)](torch.tensor([a, b], dtype=dtype), out)
        quotient = abs(a) // abs(b) * (-1 if a * b < 0 else 1)
        exact = a + b, a - b, a * b, quotient, a - quotient * b, a >> (b & 7), a << (b & 7), a ^ ~b, max(a, b), a < b
        assert out.tolist() == [(value - limits.min) % 2**limits.bits + limits.min for value in exact]

    agree()


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_floats_round_to_nearest_even(dtype):
    x, convert = torch.cat([normal(512), torch.arange(512) / 512 + 1]), converter()
    assert torch.equal(convert(convert(x, dtype), torch.float32), x.to(dtype).float())


def test_rounding_toward_zero_drops_the_low_bits():
    x = normal(256)
    assert torch.equal(converter()(x, torch.bfloat16, "rtz").view(torch.int16), (x.view(torch.int32) >> 16).short())


def test_fp8_saturates():
    assert converter()(torch.tensor([1e6, -500.0]), torch.float8_e4m3fn).float().tolist() == [448, -448]


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [(torch.uint8, [253, 44, 255, 0]), (torch.uint16, [0, 300, 65535, 0]), (torch.int32, [-3, 300, 2**31 - 1, 0])],
)
def test_floats_become_integers_as_on_gfx950(dtype, expected):
    assert converter()(torch.tensor([-3.7, 300, math.inf, math.nan]), dtype).tolist() == expected


def test_bf16_arithmetic_works_on_values_not_bits():
    @triton.jit
    def operate(x, out):
        i = tl.arange(0, 64)
        a, b = tl.load(x + i), tl.load(x + 64 + i)
        tl.store(out + i, tl.where(a < b, a * b + tl.full([64], 1.5, tl.bfloat16), tl.abs(a)))

    x, out = normal(2, 64).bfloat16(), torch.empty(64, dtype=torch.bfloat16)
    operate[(1,)](x, out)
    assert torch.equal(out, torch.where(x[0] < x[1], x[0] * x[1] + 1.5, x[0].abs()))


def test_nan_compares_and_propagates_as_in_ieee():
    @triton.jit
    def operate(x, out):
        a, b = tl.load(x), tl.load(x + 1)
        results = (
            a == a,
            a != b,
            a < b,
            a >= b,
            tl.maximum(a, b),
            tl.clamp(a, b, 2),
            tl.maximum(a, b, tl.PropagateNan.ALL),
        )
        for i in tl.static_range(7):
            tl.store(out + i, results[i])

    out = torch.empty(7)
    operate[(1,)](torch.tensor([math.nan, 1]), out)
    assert out[:6].tolist() == [0, 1, 0, 0, 1, 1]
    assert out[6].isnan()


def test_python_logic_is_element_wise_and_powers_of_two_are_exact():
    @triton.jit
    def operate(x, out):
        i = tl.arange(0, 128)
        power = tl.log2(tl.load(x + i)).floor()
        tl.store(out + i, tl.where(not (tl.abs(power) > 9), tl.exp2(tl.core.sub(power, 2)), power))

    power, out = torch.arange(-64.0, 64), torch.empty(128)
    operate[(1,)](2**power, out)
    assert torch.equal(out, torch.where(power.abs() <= 9, 2 ** (power - 2), power))


def test_device_library_and_scalar_arguments():
    from triton.language.extra import libdevice

    @triton.jit
    def operate(x, out, factor, flag, pair):
        i = tl.arange(0, 64)
        v = tl.load(x + i) * factor
        if flag:
            v = libdevice.tanh(v) + tl.erf(v) + tl.sigmoid(v) + libdevice.round(v) + tl.fma(v, v, v)
        tl.store(out + i, v + pair[0] + pair[1])

    x, out = normal(64), torch.empty(64)
    operate[(1,)](x, out, 2.5, True, (1, -7))
    v = x * 2.5
    torch.testing.assert_close(out, v.tanh() + v.erf() + v.sigmoid() + v.round() + v * v + v - 6)
