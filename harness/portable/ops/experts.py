"""The grouped matrix products behind both MoE stages."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from harness import mxfp4
from harness.portable.ops import product
from harness.portable.ops.memory import scale_tiles, window
from harness.portable.ops.sorting import Entries
from harness.portable.ops.stand_in import cannot_tell

Activations = Callable[[Tensor], Tensor]  # indices of entries -> their float32 rows


class Experts(NamedTuple):
    codes: Tensor  # [E, N, K/2]
    scales: Tensor  # shuffled, one line per expert
    shuffled: bool

    @classmethod
    def read(cls, weights: Tensor, scales: Tensor | None, k: int, *, shuffled: bool) -> "Experts":
        count, n = weights.shape[:2]
        if scales is None or k % 256 or n % 32:
            cannot_tell("aiter's MXFP4 MoE kernels need weight scales, and widths that are multiples of 256")
        lines = scale_tiles(scales, count * n, k // mxfp4.BLOCK).view(count, -1)
        return cls(window(weights, torch.uint8, count, n, k // 2), lines, shuffled)

    def apply(self, entries: Entries, read: Activations, split: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Indices of entries, with their `[parts, entries, N]` products. An entry may recur, with the same value."""
        count, n, width = self.codes.shape
        if len(entries.expert) and not 0 <= int(entries.expert.min()) <= int(entries.expert.max()) < count:
            cannot_tell(f"sorted_expert_ids names an expert that is not among the {count} given")
        order = entries.expert.argsort()
        loads = entries.expert.bincount(minlength=count)
        last = loads.cumsum(0) - 1
        ranked, experts = loads.sort(descending=True)
        most = max(1, product.weights_at_once(self.codes.device) // (2 * n * width))
        for batch, rows in _batches(ranked.tolist(), most):
            ids = experts[batch]
            # A batch is as tall as its busiest expert. The others repeat an entry.
            back = torch.arange(rows, device=ids.device).minimum(loads[ids, None] - 1)
            chosen = order[last[ids, None] - back].flatten()
            codes = self.codes.view(torch.int64).index_select(0, ids).view(torch.uint8)
            scales = mxfp4.unshuffle_scales(self.scales.index_select(0, ids), len(ids) * n, width // 16)
            x = read(chosen).unflatten(0, (len(ids), rows))
            parts = product.partial_products(
                x, codes, scales.unflatten(0, (-1, n)), shuffled=self.shuffled, split=split
            )
            yield chosen, parts.flatten(1, 2)

    def add_to_tokens(
        self, out: Tensor, entries: Entries, read: Activations, routing: Tensor | None, topk: int
    ) -> None:
        """Stage 2: each entry's product, times its routing weight, is added to its token's row in `out`'s dtype."""
        terms = out.new_zeros(topk, *out.shape)
        weights = None if routing is None else window(routing, torch.float32, entries.length)[entries.place]
        for chosen, (values,) in self.apply(entries, read):
            if weights is not None:
                values *= weights[chosen, None]
            terms[entries.slot[chosen], entries.token[chosen]] = values.to(out.dtype)
        product.add_atomically(out, terms)


def _batches(loads: list[int], most: int) -> Iterator[tuple[slice, int]]:
    """Runs of at most `most` experts with similar loads, which descend, and the greatest load in each."""
    first = 0
    while first < len(loads) and loads[first]:
        size = sum(2 * load >= loads[first] for load in loads[first : first + most])
        yield slice(first, first + size), loads[first]
        first += size
