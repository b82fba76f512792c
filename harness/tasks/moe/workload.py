"""The MoE task's inputs, its recipes and its known mistakes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from harness import mxfp4
from harness.tasks.board import Shape
from harness.tasks.judge import Expected
from harness.tasks.matrix import MISREADINGS, Matrix, wrong_quantizers
from harness.tasks.moe import work_for
from harness.tasks.moe.expected import ExpectedLayer, tolerance
from harness.tasks.moe.reference import A4W4, A16W4, Layer, Recipe, forward
from harness.tasks.moe.weights import RandomWeights
from harness.tasks.recipes import RecipeProblem
from harness.tasks.sampling import as_e8m0, as_fp4, integers, normal, with_ties_and_zeros, with_wide_scales

_EQUAL = "equal routing weights, ties and zero blocks"
_SKEWED = "skewed routing, unused experts and a wide range of scales"
_SAMPLED_ROWS = 4
_LAST_MOE_ACT_BATCH = 1024  # for more tokens aiter quantizes activations by the weight rule


class Problem(RecipeProblem):
    def __init__(
        self, shape: Shape, layer: Layer, shuffled: tuple[Tensor, Tensor], x: Tensor, ids: Tensor, weights: Tensor
    ) -> None:
        super().__init__((len(x), layer.hidden), x.device)
        self._layer, self._x, self._ids, self._weights = layer, x, ids, weights
        self._routed_slots = shape["nexpertspertoken"]
        self._answers: dict[Recipe, ExpectedLayer] = {}
        experts = shape["nroutedexperts"] + shape["nsharedexperts"]
        matrices = (layer.gate_up, layer.down)
        self.data = (
            x,
            *(as_fp4(matrix.packed.unflatten(0, (experts, -1))) for matrix in matrices),
            *(as_e8m0(matrix.scales) for matrix in matrices),
            *(as_fp4(packed.unflatten(0, (experts, -1)), shuffled=True) for packed in shuffled),
            *(as_e8m0(mxfp4.shuffle_scales(matrix.scales)) for matrix in matrices),
            weights,
            ids,
            _config(shape),
        )
        self.work = work_for(shape, touched_experts=len(ids.unique()))

    def answers(self, first: str | None = None) -> Iterator[Expected]:
        recipes = [("a4w4", A4W4), ("a16w4", A16W4)]
        if len(self._x) > _LAST_MOE_ACT_BATCH:
            recipes.insert(0, ("a4w4", replace(A4W4, input=mxfp4.WEIGHT, intermediate=mxfp4.WEIGHT)))
        for name, recipe in sorted(recipes, key=lambda pair: pair[0] != first):
            if recipe not in self._answers:
                self._answers[recipe] = self._expect(name, recipe, self.rows)
            yield self._answers[recipe]

    def _expect(self, name: str, recipe: Recipe, rows: Tensor | None) -> ExpectedLayer:
        x, ids, weights = (whole if rows is None else whole[rows] for whole in (self._x, self._ids, self._weights))
        trace = forward(self._layer, x, ids, weights, recipe)
        bounds = tolerance(ids.shape[1], split_k=recipe.input is None)
        return ExpectedLayer(name, trace.terms.sum(1), bounds, self._layer, trace, ids, weights, recipe.intermediate)

    def mistakes(self, rows: Tensor) -> Iterator[tuple[str, Tensor]]:
        weights, routed = self._weights[rows], self._routed_slots
        lightest = F.one_hot(weights[:, :routed].argmin(1), weights.shape[1])
        for recipe in (A4W4, A16W4):
            terms = self._expect("", recipe, rows).trace.terms
            yield "the shared expert is missing", terms[:, :routed].sum(1)
            yield "the routed experts are missing", terms[:, routed:].sum(1)
            yield "a routed expert is missing: the lightest", (terms * (1 - lightest)[..., None]).sum(1)
            yield "the routing weights are ignored", (terms / weights[..., None]).sum(1)
        for cause, recipe in _wrong_recipes():
            yield cause, self._expect("", recipe, rows).values


def _wrong_recipes() -> Iterator[tuple[str, Recipe]]:
    yield "the intermediate is not rounded to bf16 before it is quantized", replace(A4W4, rounds_intermediate=False)
    yield "the intermediate is not quantized, although the input is", replace(A4W4, intermediate=None)
    yield "the input is not quantized, although the intermediate is", replace(A4W4, input=None)
    for cause, quantizer in wrong_quantizers(mxfp4.MOE_ACT):
        yield cause, replace(A4W4, input=quantizer, intermediate=quantizer)
        yield f"{cause} (in the input)", replace(A4W4, input=quantizer)
        yield f"{cause} (in the intermediate)", replace(A4W4, intermediate=quantizer)
    for recipe in (A4W4, A16W4):
        yield "gate and up are swapped: the gate rows come first", replace(recipe, swaps_gate_and_up=True)
        for cause, misread in MISREADINGS.items():
            yield cause, replace(recipe, misread=misread)


def _config(shape: Shape) -> dict[str, int]:
    return {
        "d_hidden": shape["dhidden"],
        "d_expert": shape["dexpert"],
        "d_hidden_pad": shape["dhidden"],
        "d_expert_pad": mxfp4.round_up(shape["dexpert"], 256),
        "n_routed_experts": shape["nroutedexperts"],
        "n_shared_experts": shape["nsharedexperts"],
        "n_experts_per_token": shape["nexpertspertoken"],
        "total_top_k": shape["nexpertspertoken"] + shape["nsharedexperts"],
        "bs": shape["bs"],
    }


class Workload:
    probes = (_EQUAL, _SKEWED)

    def __init__(self, shape: Shape, generator: Generator) -> None:
        self._shape, self._generator = shape, generator
        self._experts = shape["nroutedexperts"] + shape["nsharedexperts"]
        hidden, self._width = shape["dhidden"], _config(shape)["d_expert_pad"]
        self._gate_up = RandomWeights(generator, self._experts * 2 * self._width, hidden, fan_in=hidden)
        self._down = RandomWeights(generator, self._experts * hidden, self._width, fan_in=shape["dexpert"])
        self._used = False

    def draw(self, probe: str | None = None, *, sampled: bool = False) -> Problem:
        generator, shape = self._generator, self._shape
        x = normal(generator, shape["bs"], shape["dhidden"])
        ids, weights = self._route(x, probe)
        layer, shuffled = self._next_layer(wide_scales=probe == _SKEWED)
        if probe == _EQUAL:
            x = with_ties_and_zeros(generator, x)
        elif probe == _SKEWED:
            x = with_wide_scales(generator, x, per_row=(-6, 1), per_block=(-6, 2))
        drawn = Problem(shape, layer, shuffled, x, ids, weights)
        if sampled:
            drawn.rows = torch.randperm(len(x), device=x.device, generator=generator)[:_SAMPLED_ROWS]
        return drawn

    def _route(self, x: Tensor, probe: str | None) -> tuple[Tensor, Tensor]:
        routed, per_token = self._shape["nroutedexperts"], self._shape["nexpertspertoken"]
        router = normal(self._generator, routed, x.shape[1]) / math.sqrt(x.shape[1])
        logits = F.linear(x.float(), router.float()).bfloat16()
        if probe == _SKEWED:
            hot = torch.randperm(routed, device=x.device, generator=self._generator)[: per_token + 1]
            logits[:, hot] += 12
        weights, ids = logits.softmax(-1).topk(per_token, sorted=False)
        if probe == _EQUAL:
            weights = torch.ones_like(weights)
        shared = torch.arange(routed, self._experts, device=x.device).expand(len(x), -1)
        return torch.cat([ids, shared], 1).int(), F.pad(weights.float(), (0, shared.shape[1]), value=1)

    def _next_layer(self, *, wide_scales: bool) -> tuple[Layer, tuple[Tensor, Tensor]]:
        if self._used:
            self._gate_up.renew()
            self._down.renew()
        self._used = True
        gate_up, down = self._gate_up.plain, self._down.plain
        shuffled = self._gate_up.shuffled, self._down.shuffled
        if wide_scales:
            gate_up, down = self._spread(gate_up), self._spread(down)
        if self._width != self._shape["dexpert"]:
            gate_up, down = self._zero_padding(gate_up, down)
            shuffled = mxfp4.shuffle_weight(gate_up.packed), mxfp4.shuffle_weight(down.packed)
        return Layer(gate_up, down), shuffled

    def _spread(self, matrix: Matrix) -> Matrix:
        steps = integers(self._generator, 0, 7, *matrix.scales.shape, dtype=torch.uint8)
        return matrix._replace(scales=matrix.scales + steps - 6)

    def _zero_padding(self, gate_up: Matrix, down: Matrix) -> tuple[Matrix, Matrix]:
        """aiter's two paths disagree about padding unless it is zero."""
        gate_up, down = gate_up._replace(packed=gate_up.packed.clone()), down._replace(packed=down.packed.clone())
        gate_up.packed.unflatten(0, (-1, self._width))[:, self._shape["dexpert"] :] = 0
        down.packed[:, self._shape["dexpert"] // 2 :] = 0
        return gate_up, down
