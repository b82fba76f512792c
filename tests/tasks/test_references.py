"""The references against aiter's own outputs, and the inputs against the tasks' contracts."""

import pytest
import torch
from safetensors.torch import load_file

from harness import mxfp4
from harness.tasks import BOARDS
from harness.tasks.matrix import Matrix
from harness.tasks.mm.workload import Problem
from harness.tasks.moe.reference import A4W4, A16W4, Layer, forward
from harness.tasks.problem import workload
from tests.tasks.small import CPU, MOE, moe_workload


def relative(got, want):
    return float((got - want).norm() / want.norm())


@pytest.mark.parametrize("case", ["m4_n64_k512", "m33_n96_k256", "m16_n64_k1536"])
def test_mm_matches_the_leaderboard(shared, case):
    vectors = {
        key.partition(".")[2]: x for key, x in load_file(shared / "vectors/mm.safetensors").items() if case in key
    }
    problem = Problem(vectors["A"], vectors["B"])
    for given, name in zip(problem.data[2:], ("B_q", "B_shuffle", "B_scale_sh"), strict=True):
        assert torch.equal(given.view(torch.uint8), vectors[name])
    assert relative(next(problem.answers()).values, vectors["out_f32"]) < 1e-6
    assert problem.assess(vectors["out"]).fault is None


@pytest.mark.parametrize("name", ["moe_small", "moe_wide", "moe_padded"])
@pytest.mark.parametrize(("prefix", "recipe", "bound"), [("a4w4", A4W4, 1e-6), ("a16w4", A16W4, 3e-3)])
def test_moe_matches_aiter(shared, name, prefix, recipe, bound):
    """aiter's a16w4 rounds its intermediate to bf16, and the plain result does not."""
    vectors = load_file(shared / f"vectors/{name}.safetensors")
    parts = ("gate_up_weight", "down_weight")
    layer = Layer(*(Matrix(vectors[part].flatten(0, 1), vectors[f"{part}_scale"]) for part in parts))
    trace = forward(layer, vectors["hidden_states"], vectors["topk_ids"], vectors["topk_weights"], recipe)
    assert relative(trace.terms.sum(1), vectors[f"{prefix}.out_f32"]) < bound


def test_moe_inputs_have_the_leaderboards_layout():
    *tensors, config = moe_workload(dexpert=160).draw().data
    fp4, e8m0 = torch.float4_e2m1fn_x2, torch.float8_e8m0fnu
    weights = [(fp4, (17, 512, 512)), (fp4, (17, 1024, 128))]
    scales = [(e8m0, (17 * 512, 32)), (e8m0, (17 * 1024, 8))]
    routing = [(torch.float32, (8, 5)), (torch.int32, (8, 5))]
    assert [(x.dtype, x.shape) for x in tensors] == [(torch.bfloat16, (8, 1024)), *(weights + scales) * 2, *routing]
    assert [index for index, x in enumerate(tensors) if getattr(x, "is_shuffled", False)] == [5, 6]
    assert (config["d_expert"], config["d_expert_pad"], config["total_top_k"]) == (160, 256, 5)
    assert (tensors[10][:, -1] == 16).all() and (tensors[9][:, -1] == 1).all()


@pytest.mark.parametrize("probe", [None, 0, 1])
def test_renewed_weights_stay_consistent_and_never_repeat(probe):
    problems, seen = moe_workload(), set()
    for _ in range(4):
        data = [x.view(torch.uint8) for x in problems.draw(None if probe is None else problems.probes[probe]).data[1:9]]
        for plain, shuffled in ((0, 4), (1, 5)):
            assert torch.equal(mxfp4.shuffle_weight(data[plain]), data[shuffled])
            assert torch.equal(mxfp4.shuffle_scales(data[plain + 2]), data[shuffled + 2])
        seen |= {bytes(row.numpy()) for row in data[0].flatten(0, 1)}
    assert len(seen) > 0.99 * 4 * 17 * 512


def test_pooled_weights_have_the_tasks_distribution():
    data = moe_workload().draw().data
    weights = mxfp4.dequantize(data[1].view(torch.uint8).flatten(0, 1), data[3].view(torch.uint8))
    drawn = torch.randn(weights.shape, generator=torch.Generator().manual_seed(0)).bfloat16() / MOE["dhidden"] ** 0.5
    direct = mxfp4.round_trip(drawn, mxfp4.WEIGHT)
    assert abs(weights.std() / direct.std() - 1) < 0.005
    assert abs((weights == 0).sum() / (direct == 0).sum() - 1) < 0.02


def test_a_seed_replays_its_inputs():
    first, again, other = (workload(BOARDS["moe"], MOE, CPU, seed).draw().data[0] for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
