"""The portable ops, against outputs of aiter's own functions and against arithmetic written out here."""

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from harness import mxfp4
from harness.portable import journal
from harness.portable.ops import activation, ck, cktile, gemm, quant, sorting
from harness.portable.ops.memory import E8M0, FP4

MAGNITUDES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)
MXFP4_SILU = {"quant_type": 3, "activation": 0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    journal.drain()


@pytest.fixture
def vectors(shared):
    return lambda name: load_file(shared / f"vectors/{name}.safetensors")


def decoded(codes, scales):
    nibbles = torch.stack([codes & 15, codes >> 4], -1).flatten(-2).long()
    values = MAGNITUDES[nibbles & 7] * (1 - 2 * (nibbles >> 3))
    return values * 2.0 ** (scales.double() - 127).repeat_interleave(32, -1).view(values.shape)


def random_matrix(*shape):
    codes = torch.randint(256, (*shape[:-1], shape[-1] // 2), dtype=torch.uint8)
    return codes, torch.randint(120, 124, (codes[..., 0].numel(), shape[-1] // 32), dtype=torch.uint8)


def shuffled(codes, scales):
    return mxfp4.shuffle_weight(codes).view(FP4), mxfp4.shuffle_scales(scales).view(E8M0)


def error(got, expected):
    return float((got.double() - expected).norm() / expected.double().norm())


def sort(ids, weights, experts, block, hidden=1):
    length = ids.numel() + experts * block - ids.shape[1]
    lists = ids.new_empty(length), weights.new_empty(length), ids.new_empty(-(-length // block)), ids.new_empty(2)
    out = torch.ones(len(ids), hidden, dtype=torch.bfloat16)
    sorting.moe_sorting_fwd(ids, weights, *lists, out, experts, block)
    return *lists, out


def moe(x, gate_up, down, ids, weights, *, block, split_k=0):
    """The intermediate and the output, from ops called in aiter's order."""
    (w1, w1_scale), (w2, w2_scale), (tokens, topk) = shuffled(*gate_up), shuffled(*down), ids.shape
    order, routing, blocks, valid, out = sort(ids, weights, len(w1), block, x.shape[1])
    lists, middle = (order, blocks, valid), x.new_empty(tokens, topk, w1.shape[1] // 2)
    if split_k:
        sums = x.new_zeros(tokens, topk, w1.shape[1])
        cktile.cktile_moe_gemm1(x, w1, sums, *lists, topk, w_scale=w1_scale, block_m=block, split_k=split_k)
        activation.silu_and_mul(middle, sums)
        cktile.cktile_moe_gemm2(middle, w2, out, *lists, topk, topk_weight=routing, w_scale=w2_scale, block_m=block)
        return middle, out
    codes, scales = quant.fused_dynamic_mxfp4_quant_moe_sort(x, order, valid, tokens, 1, block)
    ck.ck_moe_stage1(codes, w1, w2, *lists, middle, topk, "", w1_scale, scales, block, **MXFP4_SILU)
    codes, scales = quant.fused_dynamic_mxfp4_quant_moe_sort(middle.flatten(0, 1), order, valid, tokens, topk, block)
    codes = codes.view(tokens, topk, -1)
    ck.ck_moe_stage2(codes, w1, w2, *lists, out, topk, "", w2_scale, scales, block, routing, **MXFP4_SILU)
    return middle, out


@pytest.mark.parametrize("block", [16, 32, 64])
def test_sorting_and_sorted_scales_match_aiter(vectors, block):
    given = vectors("moe_sorting")
    order, routing, blocks, valid, out = sort(given["topk_ids"], given["topk_weights"], 8, block)
    used = int(given[f"b{block}.num_valid_ids"][0])
    assert valid.tolist() == [used, 37]
    assert not out.any()
    for name, got in {"ids": order[:used], "weights": routing[:used], "expert_ids": blocks[: used // block]}.items():
        assert torch.equal(got, given[f"b{block}.sorted_{name}"][: len(got)])
    for name, topk in {"x": 1, "inter": 3}.items() if block > 16 else ():
        codes, scales = quant.fused_dynamic_mxfp4_quant_moe_sort(given[name], order, valid, 37, topk, block)
        assert torch.equal(codes.view(torch.uint8), given[f"b{block}.{name}_q"])
        assert torch.equal(scales.view(torch.uint8), given[f"b{block}.{name}_sorted_scale"])


@pytest.mark.parametrize(
    ("name", "recipe"), [("moe_small", "a4w4"), ("moe_padded", "a4w4"), ("moe_wide", "a4w4"), ("moe_wide", "a16w4")]
)
def test_moe_matches_aiter(vectors, name, recipe):
    given = vectors(name)
    matrices = [(given[f"{matrix}_weight"], given[f"{matrix}_weight_scale"]) for matrix in ("gate_up", "down")]
    routing = given["topk_ids"], given["topk_weights"]
    middle, out = moe(given["hidden_states"], *matrices, *routing, block=32, split_k=2 * (recipe == "a16w4"))
    assert error(middle, given[f"{recipe}.inter"]) < (1e-4 if recipe == "a4w4" else 0.006)
    assert error(out, given[f"{recipe}.out_f32"]) < (0.004 if recipe == "a4w4" else 0.007)


@pytest.mark.parametrize("case", ["m4_n64_k512", "m33_n96_k256", "m16_n64_k1536"])
def test_gemm_matches_aiter(vectors, case):
    given = {name.partition(".")[2]: value for name, value in vectors("mm").items() if name.startswith(case)}
    a, b, out = given["A_q"].view(FP4), given["B_shuffle"].view(FP4), torch.empty_like(given["out"])
    gemm.gemm_a4w4_asm(a, b, mxfp4.shuffle_scales(given["A_s"]), given["B_scale_sh"], out, "")
    assert torch.equal(out, given["out"])


def test_sorting_lists_each_experts_tokens_and_pads_them():
    ids, weights = torch.tensor([[2, 0], [0, 3], [0, 2]]).int(), torch.arange(6.0).view(3, 2)
    order, routing, blocks, valid, _ = sort(ids, weights, 4, 2)
    assert valid.tolist() == [8, 3]
    slots_and_tokens = [(1, 0), (0, 1), (0, 2), (2, 3), (0, 0), (1, 2), (1, 1), (2, 3)]
    assert [divmod(entry, 2**24) for entry in order[:8].tolist()] == slots_and_tokens
    assert routing[:8].tolist() == [1, 2, 4, 0, 0, 5, 3, 0]
    assert blocks[:4].tolist() == [0, 0, 2, 3]


def test_a_repeated_expert_is_kept_once_and_doubted():
    *_, valid, _ = sort(torch.zeros(2, 3).int(), torch.ones(2, 3), 4, 2)
    assert valid.tolist() == [2, 2]
    assert "repeated" in journal.drain().lost_patches[0]


@pytest.mark.parametrize(("block", "split_k"), [(32, 0), (64, 0), (128, 0), (16, 2), (64, 4)])
def test_moe_matches_float64(block, split_k):
    x, gate_up, down = torch.randn(70, 1024).bfloat16(), random_matrix(5, 512, 1024), random_matrix(5, 1024, 256)
    weights, ids = torch.rand(70, 5).topk(2)
    middle, out = moe(x, gate_up, down, ids.int(), weights, block=block, split_k=split_k)

    def through(matrix, rows):
        rows = rows.double() if split_k else decoded(*mxfp4.quantize(rows, mxfp4.MOE_ACT))
        return torch.einsum("tsk,enk->tsen", rows, decoded(*matrix))[torch.arange(70)[:, None], [0, 1], ids]

    gate, up = through(gate_up, torch.stack([x, x], 1)).chunk(2, -1)
    assert error(middle, F.silu(gate) * up) < (0.006 if split_k else 0.002)
    assert error(out, (through(down, middle) * weights[..., None]).sum(1)) < 0.003


def test_gemm_matches_float64():
    a, b, out = random_matrix(33, 768), random_matrix(48, 768), torch.ones(64, 48).bfloat16()
    codes, scales = shuffled(*b)
    gemm.gemm_a4w4_asm(a[0].view(FP4), codes, mxfp4.shuffle_scales(a[1]), scales, out, "")
    assert torch.equal(out[:33], (decoded(*a) @ decoded(*b).T).bfloat16())
    assert (out[33:] == 1).all()


@pytest.mark.parametrize(
    ("settings", "raised", "says"),
    [
        ({"block": 16}, AssertionError, "multiple of 32"),
        ({"block": 256}, RuntimeError, "Unsupported block_m"),
        ({"block": 128, "split_k": 2}, RuntimeError, "Unsupported block_m"),
        ({"block": 16, "split_k": 3}, journal.UnsupportedError, "whole tiles"),
    ],
)
def test_only_what_aiter_refuses_is_the_callers_fault(settings, raised, says):
    x, gate_up, down = torch.randn(1, 512).bfloat16(), random_matrix(1, 512, 512), random_matrix(1, 512, 256)
    with pytest.raises(raised, match=says):
        moe(x, gate_up, down, torch.zeros(1, 1).int(), torch.ones(1, 1), **settings)
    assert bool(journal.drain().gaps) == (raised is journal.UnsupportedError)
