"""The mm task's inputs and its dequantized float32 reference."""

from collections.abc import Iterator
from functools import cached_property

from torch import Generator, Tensor

from harness import mxfp4
from harness.tasks.board import Shape
from harness.tasks.judge import Expected, Tolerance
from harness.tasks.matrix import MISREADINGS, Matrix, wrong_quantizers
from harness.tasks.mm import BOARD
from harness.tasks.recipes import RecipeProblem
from harness.tasks.sampling import as_e8m0, as_fp4, normal, with_ties_and_zeros, with_wide_scales

# One rounding to bf16 costs 0.0017, and 28 partial sums added in bf16 0.0066. The nearest mistake costs 0.039.
TOLERANCE = Tolerance(overall=0.007, row=0.008)
_TIES, _WIDE = "ties and zero blocks", "a wide range of scales"


class Problem(RecipeProblem):
    def __init__(self, a: Tensor, b: Tensor) -> None:
        super().__init__((len(a), len(b)), a.device)
        self._a, self._b = a, b
        self._weights = Matrix.quantized(b, mxfp4.MM)
        packed, scales = self._weights
        shuffled = as_fp4(mxfp4.shuffle_weight(packed), shuffled=True)
        self.data = (a, b, as_fp4(packed), shuffled, as_e8m0(mxfp4.shuffle_scales(scales)))
        self.work = BOARD.work({"m": len(a), "n": len(b), "k": a.shape[1]})

    @cached_property
    def _answer(self) -> Expected:
        return Expected("a4w4", self._weights.apply(mxfp4.round_trip(self._a, mxfp4.MM)), TOLERANCE)

    def answers(self, first: str | None = None) -> Iterator[Expected]:
        yield self._answer

    def mistakes(self, rows: Tensor) -> Iterator[tuple[str, Tensor]]:
        a = self._a[rows]
        quantized = mxfp4.round_trip(a, mxfp4.MM)
        yield "A is not quantized", self._weights.apply(a.float())
        yield "B is not quantized: the bf16 B was used", quantized @ self._b.float().T
        yield "neither A nor B is quantized", a.float() @ self._b.float().T
        for cause, quantizer in wrong_quantizers(mxfp4.MM):
            misquantized = mxfp4.round_trip(a, quantizer)
            yield cause, self._weights.apply(misquantized)
            yield f"{cause} (in both A and B)", Matrix.quantized(self._b, quantizer).apply(misquantized)
        for cause, misread in MISREADINGS.items():
            yield cause, misread(self._weights).apply(quantized)


class Workload:
    probes = (_TIES, _WIDE)

    def __init__(self, shape: Shape, generator: Generator) -> None:
        self._shape, self._generator = shape, generator

    def draw(self, probe: str | None = None, *, sampled: bool = False) -> Problem:
        generator = self._generator
        a, b = (normal(generator, self._shape[rows], self._shape["k"]) for rows in "mn")
        if probe == _TIES:
            a, b = with_ties_and_zeros(generator, a), with_ties_and_zeros(generator, b)
        elif probe == _WIDE:
            a = with_wide_scales(generator, a, per_row=(-8, 4), per_block=(-6, 2))
            b = with_wide_scales(generator, b, per_row=(0, 0), per_block=(-3, 3))
        return Problem(a, b)
