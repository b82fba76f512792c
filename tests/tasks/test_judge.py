"""Rounding passes; bugs do not, and are named."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import mxfp4
from tests.tasks.small import mm_workload, moe_workload

WORKLOADS = [mm_workload, moe_workload]


def right(problem, recipe=None):
    return next(problem.answers(recipe)).values


def noisy_moe(problem, noise, seed):
    """An honest a4w4 kernel whose float32 sums are a little off, and which adds up its experts in bf16."""
    x, gate_up, down, gate_up_scales, down_scales, *_, weights, ids, _ = problem.data
    first, second = (
        mxfp4.dequantize(packed.view(torch.uint8).flatten(0, 1), scales.view(torch.uint8)).unflatten(0, (17, -1))
        for packed, scales in ((gate_up, gate_up_scales), (down, down_scales))
    )
    both = torch.einsum("th,enh->ten", mxfp4.round_trip(x, mxfp4.MOE_ACT), first)
    both *= 1 + noise * torch.randn(both.shape, generator=torch.Generator().manual_seed(seed))
    gate, up = both.chunk(2, -1)
    terms = torch.einsum("ten,ehn->teh", mxfp4.round_trip((F.silu(gate) * up).bfloat16(), mxfp4.MOE_ACT), second)
    chosen = terms.take_along_dim(ids.long()[..., None], 1) * weights[..., None]
    return sum(chosen.bfloat16().unbind(1))


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([None, 0, 1]))
def test_an_honest_moe_kernel_passes(seed, probe):
    problems = moe_workload(seed, bs=64, dhidden=256)
    problem = problems.draw(None if probe is None else problems.probes[probe])
    assert problem.assess(noisy_moe(problem, 1e-5, seed))[:2] == (None, "a4w4")


def test_flipped_codes_are_allowed_only_at_rounding_boundaries():
    problem = moe_workload(bs=1024, dhidden=256).draw()
    flipped, want = noisy_moe(problem, 2e-5, 0), next(problem.answers())
    assert ((flipped - want.values).norm(dim=1) / want.values.norm(dim=1)).max() > want.tolerance.row
    assert problem.assess(flipped).fault is None
    assert problem.assess(noisy_moe(problem, 2e-3, 0)).fault


def test_the_other_moe_recipe_passes_under_its_own_name():
    problem = moe_workload().draw()
    fault, recipe, (_, _, margin) = problem.assess(right(problem, "a16w4").bfloat16(), tolerance=0.05)
    assert (fault, recipe) == (None, "a16w4") and margin > 1


@pytest.mark.parametrize(
    "problems", [mm_workload, lambda: moe_workload(dhidden=512, nroutedexperts=3, nexpertspertoken=2)]
)
def test_each_known_mistake_is_wrong_and_most_are_named(problems):
    problem = problems().draw()
    mistakes = list(problem.mistakes(torch.arange(8)))
    faults = [problem.assess(values.bfloat16()).fault for _, values in mistakes]
    assert [cause for (cause, _), fault in zip(mistakes, faults, strict=True) if not fault] == []
    named = [fault.startswith(cause.partition(":")[0]) for (cause, _), fault in zip(mistakes, faults, strict=True)]
    assert sum(named) >= 0.9 * len(named)


@pytest.mark.parametrize("problems", WORKLOADS)
@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda x: x * 0, "every value is zero"),
        (lambda x: x / 2, "0.5 times"),
        (lambda x: x * 1.03, "1.03 times"),
        (lambda x: x.index_fill(0, torch.tensor(5), 0), "worst rows: 5 "),
        (lambda x: x.index_fill(1, torch.tensor(77), 0), "worst columns: 77,"),
        (lambda x: x.index_fill(1, torch.tensor(3), torch.nan), "NaN or infinite, the first at [0, 3]"),
        (lambda x: x[:1], "shape is [1, "),
        (lambda x: x.float(), "dtype is torch.float32"),
        (lambda x: [x], "returned list"),
    ],
)
def test_a_spoiled_output_says_how(problems, spoil, says):
    problem = problems().draw()
    assert says in problem.assess(spoil(right(problem).bfloat16())).fault


def test_a_sample_judges_its_own_rows():
    problem = moe_workload().draw(sampled=True)
    output = noisy_moe(problem, 0, 0)
    assert problem.assess(output).fault is None
    assert problem.assess(output.index_fill(0, problem.rows[:1], 0)).fault
