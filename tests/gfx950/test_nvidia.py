"""The NVIDIA layer. Most tests compile for an H100 that is not there, and read the result."""

import pytest
import torch

from harness.portable import journal
from harness.portable.journal import UnsupportedError

triton = pytest.importorskip("triton")
tl = triton.language
gpu_only = pytest.mark.skipif(not (torch.version.cuda and torch.cuda.is_available()), reason="needs an NVIDIA GPU")


@pytest.fixture
def absent_h100(install, monkeypatch):
    from harness.portable.gfx950 import driver

    driver.install(triton.backends.compiler.GPUTarget("cuda", 90, 32))
    limits = {"max_shared_mem": 232448}
    monkeypatch.setattr(triton.compiler.compiler, "max_shared_mem", lambda device: limits["max_shared_mem"])
    return limits


@pytest.fixture
def h100(install, absent_h100):
    install("cuda")
    return absent_h100


def ptx(kernel, *args, **kwargs):
    return kernel.warmup(*args, grid=(1,), **kwargs).asm["ptx"]


def narrowing_kernel():
    @triton.jit
    def narrow(x, out):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.load(x + i).to(tl.uint8))

    return narrow


def product_kernel():
    @triton.jit
    def product(a, b, out, steps, K: tl.constexpr):
        rows, total = tl.arange(0, 64)[:, None], tl.zeros((64, 64), tl.float32)
        for step in range(steps):
            at = step * K + rows * 1024 + tl.arange(0, K)
            total = tl.dot(tl.load(a + at), tl.load(b + at).T, total)
        tl.store(out + rows * 64 + tl.arange(0, 64), total)

    return product


def test_float_to_byte_wraps_even_when_the_cache_holds_a_binary_that_does_not(install, absent_h100):
    assert "cvt.rzi.u16.f32" in ptx(narrowing_kernel(), torch.float32, torch.uint8)
    install("cuda")
    assert "cvt.rzi.s32.f32" in ptx(narrowing_kernel(), torch.float32, torch.uint8)


def test_amd_options_are_dropped_but_a_typo_is_not(h100):
    @triton.jit
    def fill(x, waves_per_eu: tl.constexpr):
        tl.store(x, waves_per_eu)

    assert "12345" in ptx(fill, torch.int32, waves_per_eu=12345, matrix_instr_nonkdim=16, kpack=2, num_stages=0)
    with pytest.raises(KeyError, match="wave_per_eu"):
        ptx(fill, torch.int32, waves_per_eu=1, wave_per_eu=1)


def test_fp32_dot_keeps_its_precision(h100):
    assert "tf32" not in ptx(product_kernel(), torch.float32, torch.float32, torch.float32, 1, 16)


def test_hints_and_library_calls_that_only_amd_takes(h100):
    from triton.language.extra.hip import libdevice

    @triton.jit
    def hinted(x):
        value = tl.load(x, cache_modifier=".cg", eviction_policy="evict_first")
        tl.store(x, libdevice.exp2(value), cache_modifier=".wt", eviction_policy="evict_last")

    assembly = ptx(hinted, torch.float32)
    assert all(instruction in assembly for instruction in ("ld.global.cg", "ex2", "st.global.wt"))


def test_stages_give_way_to_shared_memory_and_then_it_is_unsupported(h100):
    arguments = torch.bfloat16, torch.bfloat16, torch.float32, 16, 64
    h100["max_shared_mem"] = 40_000
    assert product_kernel().warmup(*arguments, grid=(1,)).metadata.shared <= 40_000
    assert "num_stages=2, not 3" in journal.drain().notes[0]
    h100["max_shared_mem"], kernel = 1000, product_kernel()
    for _ in range(2):
        with pytest.raises(UnsupportedError, match="shared memory"):
            ptx(kernel, *arguments)


def test_a_dot_too_small_for_nvidia_is_unsupported(h100):
    with pytest.raises(UnsupportedError, match="compiles for gfx950 but not"):
        ptx(product_kernel(), torch.bfloat16, torch.bfloat16, torch.float32, 1, 8)


def test_a_kernel_that_compiles_nowhere_is_tritons_own_error(h100):
    with pytest.raises(triton.CompilationError, match="power of 2"):
        ptx(product_kernel(), torch.bfloat16, torch.bfloat16, torch.float32, 1, 24)
    assert not journal.drain().gaps


def test_amd_assembly_is_unsupported_and_ptx_is_not(h100):
    @triton.jit
    def move(x, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
        tl.store(x, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(x)], tl.int32, True, 1))

    assert "brev.b32" in ptx(move, torch.int32, "brev.b32 $0, $1;", "=r,r")
    with pytest.raises(UnsupportedError, match="MI355X"):
        ptx(move, torch.int32, "v_mov_b32 $0, $1", "=v,v")


def test_gluon_layouts_are_narrowed_and_amd_operations_are_unsupported(h100):
    from triton.experimental import gluon
    from triton.experimental.gluon import language as gl

    @gluon.jit
    def total(x, BUFFER: gl.constexpr):
        i = gl.arange(0, 256, gl.BlockedLayout([1], [64], [4], [0]))
        gl.store(x, gl.sum(gl.amd.cdna4.buffer_load(x, i) if BUFFER else gl.load(x + i), 0))

    assert "shfl" in ptx(total, torch.float32, False)
    with pytest.raises(UnsupportedError, match="MI355X"):
        ptx(total, torch.float32, True)


def test_autotune_passes_over_an_unsupported_config_without_a_gap(h100, monkeypatch):
    run = triton.JITFunction.run
    monkeypatch.setattr(triton.JITFunction, "run", lambda *args, **kwargs: run(*args, **kwargs | {"warmup": True}))
    configs = [triton.Config({"K": k, "waves_per_eu": 2}) for k in (8, 16)]
    tuned = triton.autotune(configs, key=[], do_bench=lambda call, quantiles: call() or [1.0] * 3)(product_kernel())
    halves = torch.empty(1, dtype=torch.bfloat16)
    tuned[(1,)](halves, halves, torch.empty(1), 1)
    assert tuned.best_config.kwargs["K"] == 16
    assert not journal.drain().gaps


@gpu_only
def test_float_to_byte_wraps_on_the_gpu(install):
    install("cuda")
    out = torch.empty(4, dtype=torch.uint8, device="cuda")
    narrowing_kernel()[(1,)](torch.tensor([-3.7, -127, 5, 300], device="cuda"), out, waves_per_eu=2)
    assert out.tolist() == [253, 129, 5, 44]


@gpu_only
def test_a_kernel_with_too_many_stages_is_right_on_the_gpu(install, monkeypatch):
    install("cuda")
    monkeypatch.setattr(triton.compiler.compiler, "max_shared_mem", lambda device: 80_000)
    a, out = torch.randint(-2, 3, (64, 1024), device="cuda").bfloat16(), torch.empty(64, 64, device="cuda")
    product_kernel()[(1,)](a, a, out, 4, 256, num_stages=3)
    assert torch.equal(out, (a.double() @ a.double().T).float())
    assert "to fit in shared memory" in journal.drain().notes[0]
