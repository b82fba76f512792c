"""Compiling for the MI355X without one."""

import pytest
import torch

from harness.errors import UsageError
from harness.portable import journal

triton = pytest.importorskip("triton")
tl = triton.language
pytestmark = pytest.mark.usefixtures("supported_triton")


def compile_launches(call):
    """The builds of the kernels that `call` launches. None of them runs."""
    from harness.portable.gfx950 import builds, driver, patching

    with patching.temporarily():
        driver.install()
        patching.replace(triton.JITFunction, "run", lambda *args, **kwargs: None)
        builds.install()
        call()
    return journal.drain().builds


def product_kernel():
    @triton.jit
    def product(x, scales, out, steps, N: tl.constexpr, K: tl.constexpr, FP4: tl.constexpr):
        rows, total = tl.arange(0, N)[:, None], tl.zeros((N, N), tl.float32)
        for step in range(steps):
            a = tl.load(x + step * K + rows * 4096 + tl.arange(0, K))
            if FP4:
                s = tl.load(scales + rows * 256 + tl.arange(0, K // 16))
                total = tl.dot_scaled(a, s, "e2m1", a.T, s, "e2m1", total)
            else:
                total = tl.dot(a, tl.load(x + step * K + rows * 8192 + tl.arange(0, K)).T, total)
        tl.store(out + rows * N + tl.arange(0, N), total)

    return product


CODES, HALVES = torch.zeros(32, 8192, dtype=torch.uint8), torch.zeros(32, 8192, dtype=torch.bfloat16)


def test_each_specialisation_is_compiled_once():
    product, out = product_kernel(), torch.ones(32, 32)

    def launches():
        for _ in range(2):
            product[(1,)](CODES, CODES, out, 2, 32, 64, FP4=True, matrix_instr_nonkdim=16)
            product[(1,)](HALVES, CODES, out, 2, 32, 64, FP4=False)

    native, plain = compile_launches(launches)
    assert (native.name, native.target, native.error, native.native_fp4) == ("product", "gfx950", None, True)
    assert (plain.error, plain.native_fp4, plain.spills) == (None, False, 0)
    assert plain.registers > 0
    assert plain.lds_bytes > 0


def test_an_option_counts_even_if_the_kernel_declares_it():
    @triton.jit
    def fill(out, num_warps: tl.constexpr):
        tl.store(out, num_warps)

    (build,) = compile_launches(lambda: fill[(1,)](HALVES, num_warps=32))
    assert "num_warps=32" in build.error


def test_too_much_lds_is_an_error():
    (build,) = compile_launches(
        lambda: product_kernel()[(1,)](HALVES, CODES, torch.ones(1), 9, 32, 512, FP4=False, num_stages=5)
    )
    assert f"{build.lds_bytes} bytes of LDS" in build.error


@pytest.mark.parametrize(
    ("text", "constraints", "error"),
    [("v_mov_b32 $0, $1", "=v,v", None), ("v_typo $0, $1", "=v,v", "invalid instruction"), ("", "=h,h", "constraint")],
)
def test_assembly_errors_are_reported_and_survived(text, constraints, error):
    @triton.jit
    def move(x, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
        tl.store(x, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(x)], tl.float32, True, 1))

    (build,) = compile_launches(lambda: move[(1,)](torch.ones(1), text, constraints))
    assert error in build.error if error else build.error is None


def test_compile_for_runs_the_kernel_too_and_autotune_avoids_what_does_not_fit(install):
    install("cpu", compile_for="gfx950")

    @triton.autotune([triton.Config({"VALUE": warps}, num_warps=warps) for warps in (32, 2)], key=[])
    @triton.jit
    def fill(x, VALUE: tl.constexpr):
        tl.store(x, VALUE)

    x = torch.zeros(1)
    fill[(1,)](x)
    assert x == 2
    assert [(build.name, build.error) for build in journal.drain().builds] == [("fill", None)]


def test_an_unknown_target_is_bad_usage(install):
    with pytest.raises(UsageError, match="gfx950"):
        install("cpu", compile_for="gfx942")
