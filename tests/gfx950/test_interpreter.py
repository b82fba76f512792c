"""Whole kernels on the CPU: tensors, control flow, memory and limits."""

import pytest
import torch

from harness import mxfp4
from harness.portable import journal
from harness.portable.journal import UnsupportedError

triton = pytest.importorskip("triton")
tl = triton.language


def draw(*shape, low=-8, high=8, dtype=torch.int32):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


@triton.jit
def tile(pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return pointer + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit
def collatz_step(n):
    if n % 2 == 0:
        return n // 2
    return 3 * n + 1


@triton.jit
def compose(a, b, c, d):
    return a * c, b * c + d


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.int8, torch.float8_e4m3fn])
def test_dot(cpu, dtype):
    @triton.jit
    def multiply(a, b, out):
        at = tl.program_id(0)
        tl.store(tile(out + at * 512, 16, 32), tl.dot(tl.load(tile(a + at * 1024, 16, 64)), tl.load(tile(b, 32, 64)).T))

    a, b, out = draw(48, 64), draw(32, 64), torch.empty(48, 32, dtype=torch.int32)
    multiply[(3,)](a.to(dtype), b.to(dtype), out)
    assert torch.equal(out, a @ b.T)


@pytest.mark.parametrize("left", ["e2m1", "e4m3", "bf16"])
@pytest.mark.parametrize("along_k", [True, False])
def test_dot_scaled(cpu, left, along_k):
    @triton.jit
    def multiply(a, a_scales, b, b_scales, out, LEFT: tl.constexpr, ALONG_K: tl.constexpr):
        x = tl.load(tile(a, 16, 32 if LEFT == "e2m1" else 64))
        x_scales = None if LEFT == "bf16" else tl.load(tile(a_scales, 16, 2))
        w = tl.load(tile(b, 32, 32)).T if ALONG_K else tl.load(tile(b, 64, 16))
        total = tl.full((16, 32), 1, tl.float32)
        total = tl.dot_scaled(x, x_scales, LEFT, w, tl.load(tile(b_scales, 32, 2)), "e2m1", total, rhs_k_pack=ALONG_K)
        tl.store(tile(out, 16, 32), total)

    a, b = (draw(rows, 32, low=0, high=256, dtype=torch.uint8) for rows in (16, 32))
    a_scales, b_scales = (draw(rows, 2, low=125, high=130, dtype=torch.uint8) for rows in (16, 32))
    x, w = mxfp4.dequantize(a, a_scales), mxfp4.dequantize(b, b_scales)
    a = {"e2m1": a, "e4m3": mxfp4.decode_e2m1(a).to(torch.float8_e4m3fn), "bf16": x.bfloat16()}[left]
    if not along_k:
        codes = torch.stack([b & 15, b >> 4], -1).flatten(1).T
        b = (codes[:, ::2] | codes[:, 1::2] << 4).contiguous()
    out = torch.empty(16, 32)
    multiply[(1,)](a, a_scales, b, b_scales, out, left, along_k)
    assert torch.equal(out, x @ w.T + 1)


def test_reductions_scans_and_rearrangements(cpu):
    @triton.jit
    def operate(x, out):
        v = tl.load(tile(x + tl.program_id(0) * 64, 4, 16))
        even, odd = tl.split(v.reshape(4, 8, 2))
        results = (
            tl.sum(v, 0, keep_dims=True),
            tl.argmax(v, 1)[:, None],
            tl.min(v),
            tl.cumsum(v, 1, reverse=True),
            tl.associative_scan((v, v), 0, compose)[1],
            tl.sort(v, 1),
            tl.join(odd, even).reshape(4, 16),
            tl.gather(v, v & 15, 1),
            tl.histogram(v.reshape(64) & 15, 16)[None, :],
            tl.sum(tl.full((4, 16), 3, tl.int32)),
        )
        for i in tl.static_range(10):
            tl.store(tile(out + (i * 3 + tl.program_id(0)) * 64, 4, 16), results[i])

    x, out = draw(3, 4, 16).long(), torch.empty(10, 3, 4, 16, dtype=torch.int64)
    operate[(3,)](x.int(), out)
    recurrence = [x[:, 0]]
    for row in range(1, 4):
        recurrence.append((recurrence[-1] + 1) * x[:, row])
    expected = (
        x.sum(1, keepdim=True),
        x.argmax(2, keepdim=True),
        x.amin((1, 2), keepdim=True),
        x.flip(2).cumsum(2).flip(2),
        torch.stack(recurrence, 1),
        x.sort(2).values,
        x.view(3, 4, 8, 2).flip(3).view(3, 4, 16),
        x.gather(2, x & 15),
        torch.stack([(each & 15).flatten().bincount(minlength=16) for each in x])[:, None],
        torch.tensor(192),
    )
    assert [i for i, wanted in enumerate(expected) if not (out[i] == wanted).all()] == []


def test_programs_take_their_own_paths(cpu):
    @triton.jit
    def count(out):
        at = tl.program_id(0) + 5 * tl.program_id(1) + 20 * tl.program_id(2)
        if at % 7 == 0:
            return
        n, steps = at, tl.zeros([2], tl.int32)
        while n != 1:
            n = collatz_step(n)
            steps += 1
        for i in range(at, 30, -3):
            if i % 2:
                steps += i * tl.arange(0, 2)
        tl.store(out + at * 2 + tl.arange(0, 2), steps * tl.num_programs(2))

    def expected(at):
        n, steps = at, 0
        while n != 1:
            n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
        return [3 * steps, 3 * (steps + sum(i for i in range(at, 30, -3) if i % 2))]

    out = torch.full((60, 2), -1, dtype=torch.int32)
    count[(5, 4, 3)](out)
    assert out.tolist() == [expected(at) if at % 7 else [-1, -1] for at in range(60)]


def test_atomics_take_turns(cpu):
    @triton.jit
    def enrol(counters, tickets, total, lowest):
        i = tl.program_id(0) * 4 + tl.arange(0, 4)
        tl.store(tickets + i, tl.atomic_add(counters + i % 3, 1, mask=i < 30), mask=i < 30)
        tl.atomic_add(total + i * 0, tl.full([4], 0.5, tl.bfloat16))
        tl.atomic_min(lowest + i * 0, 5.5 - i)

    counters, tickets = torch.zeros(3, dtype=torch.int32), torch.empty(10, 3, dtype=torch.int32)
    total, lowest = torch.zeros(1, dtype=torch.bfloat16), torch.zeros(1)
    enrol[(8,)](counters, tickets, total, lowest)
    assert tickets.T.sort().values.tolist() == [list(range(10))] * 3
    assert (counters.tolist(), total.item(), lowest.item()) == ([10] * 3, 16, -25.5)


def test_a_lock_is_held_by_one_program_at_a_time(cpu):
    @triton.jit
    def add(lock, total):
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(total, tl.load(total) + tl.program_id(0))
        tl.atomic_xchg(lock, 0)

    lock, total = torch.zeros(2, 1, dtype=torch.int32)
    add[(10,)](lock, total)
    assert total == 45


def test_a_barrier_across_the_grid_is_unsupported_not_a_hang(cpu):
    @triton.jit
    def meet(arrived):
        tl.atomic_add(arrived, 1)
        while tl.load(arrived, volatile=True) < tl.num_programs(0):
            pass

    with pytest.raises(UnsupportedError, match="wait for later ones"):
        meet[(2,)](torch.zeros(1, dtype=torch.int32))


def test_block_pointers_pad_with_zero(cpu):
    @triton.jit
    def copy(x, out):
        block = tl.make_block_ptr(x, (3, 5), (5, 1), (0, 0), (4, 4), (1, 0))
        tl.store(tile(out, 4, 4), tl.load(tl.advance(block, (0, 2)), boundary_check=(0, 1), padding_option="zero"))

    x, out = draw(3, 5), draw(4, 4)
    copy[(1,)](x, out)
    assert torch.equal(out, torch.nn.functional.pad(x[:, 2:], (0, 1, 0, 1)))


def test_running_past_a_tensor_is_noted_and_harmless(cpu):
    @triton.jit
    def copy(x, out, n):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i, mask=i < n, other=9), mask=i < n + 1)

    x, backing = torch.ones(4), bytearray(32)
    copy[(1,)](x, torch.frombuffer(backing, dtype=torch.float32, count=5), 4)
    assert not journal.drain().notes
    copy[(1,)](x, torch.frombuffer(backing, dtype=torch.float32, count=5), 7)
    assert torch.frombuffer(backing, dtype=torch.float32).tolist() == [1, 1, 1, 1, 0, 0, 0, 0]
    reads, writes = journal.drain().notes
    assert "copy reads outside" in reads
    assert "copy writes outside" in writes


def test_addresses_may_come_from_a_table(cpu):
    @triton.jit
    def follow(table, out):
        at = tl.program_id(0)
        tl.store(out + at, tl.load(tl.load(table + at).to(tl.pointer_type(tl.float32))))

    sources, out = [torch.tensor([3.0]), torch.tensor([4.0])], torch.empty(2)
    follow[(2,)](torch.tensor([source.data_ptr() for source in sources]), out)
    assert out.tolist() == [3, 4]


def test_a_compiled_kernel_can_be_launched_directly(cpu):
    @triton.jit
    def bump(x, STEP: tl.constexpr):
        tl.store(x + tl.program_id(0), tl.load(x + tl.program_id(0)) + STEP)

    x = torch.zeros(2)
    kernel = bump.warmup(x, 5, grid=(2,), waves_per_eu=2)
    kernel[(2, 1, 1)](x, 5)
    kernel.run(1, 1, 1, 0, kernel.function, kernel.packed_metadata, None, None, None, x.data_ptr(), 5)
    assert x.tolist() == [10, 5]
    kernel.run.launch(kernel.run.launch_cooperative_grid, 2, 1, 1, 0, kernel.function, *[None] * 5, x, 5)
    assert x.tolist() == [15, 10]
    assert "gfx950" in kernel.asm["amdgcn"]
    assert triton.testing.do_bench(lambda: bump[(1,)](x, 5), warmup=0, rep=0) > 0


def test_gluon_with_amd_layouts_and_buffers(cpu):
    from triton.experimental import gluon
    from triton.experimental.gluon import language as gl

    @gluon.jit
    def double(x, out):
        i = gl.arange(0, 256, gl.BlockedLayout([1], [64], [4], [0]))
        v = gl.amd.cdna4.buffer_load(x + gl.program_id(0), i, mask=i < 100, other=7)
        gl.amd.cdna4.buffer_store(v, out + 256 * gl.program_id(0), i)
        gl.amd.cdna4.buffer_atomic_add(out + 256 * gl.program_id(0), i, v, mask=i < 100)

    x, out = draw(101).float(), torch.empty(2, 256)
    double[(2,)](x, out)
    assert out.tolist() == [(2 * x[at : at + 100]).tolist() + [7] * 156 for at in range(2)]


def test_autotune_runs_the_first_config_that_compiles_once(cpu):
    @triton.autotune([triton.Config({"STEP": step, "kpack": 1}) for step in (1, 10, 100)], key=[])
    @triton.jit
    def bump(x, STEP: tl.constexpr):
        tl.static_assert(STEP > 1)
        tl.atomic_add(x, STEP)

    x = torch.zeros(1)
    bump[(1,)](x)
    assert x == 10
    assert "STEP: 10," in journal.drain().notes[0]


def test_inline_assembly_is_unsupported(cpu):
    @triton.jit
    def move(x):
        tl.store(x, tl.inline_asm_elementwise("v_mov_b32 $0, $1", "=v,v", [tl.load(x)], tl.int32, True, 1))

    with pytest.raises(UnsupportedError, match=r"move .* inline assembly.*MI355X"):
        move[(1,)](draw(1))


def test_a_mistake_in_a_kernel_is_tritons_own_error(cpu):
    @triton.jit
    def broken(x):
        tl.store(x + tl.arange(0, 3), 0)

    with pytest.raises(triton.CompilationError, match="power of 2"):
        broken[(1,)](draw(4))
    assert not journal.drain().gaps


def summing_kernel():
    @triton.jit
    def add_up(x, turns):
        for _ in range(turns):
            tl.store(x, tl.load(x) + tl.max(tl.arange(0, 1 << 14) & 1))

    return add_up


def test_timing_a_kernel_on_a_cpu_is_unsupported(install):
    install("cpu", interpret=False)
    with pytest.raises(UnsupportedError, match="`check` interprets it"):
        summing_kernel()[(1,)](draw(1), 2)


@pytest.mark.parametrize(("programs", "turns"), [(2**30, 2), (1, 2**30)])
def test_a_call_that_would_take_too_long_is_given_up(install, programs, turns):
    install("cpu", interpreter_seconds=0.2)
    with pytest.raises(UnsupportedError, match="smaller --shape"):
        summing_kernel()[(programs,)](draw(1), turns)


def test_each_call_has_its_own_allowance(install):
    install("cpu", interpreter_seconds=0.2)
    kernel, x = summing_kernel(), torch.zeros(1, dtype=torch.int32)
    with pytest.raises(UnsupportedError):
        kernel[(1,)](draw(1), 2**30)
    with pytest.raises(UnsupportedError):
        kernel[(1,)](x, 1)
    journal.drain()
    kernel[(1,)](x, 1)
    assert x == 1


def test_another_release_of_triton_is_refused_by_name(install, monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.60.0")
    install("cpu")
    with pytest.raises(UnsupportedError, match=r"Triton 3\.6, and this is 3\.60\.0"):
        summing_kernel()[(1,)](draw(1), 2)
