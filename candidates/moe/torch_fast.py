#!POPCORN leaderboard amd-moe-mxfp4
#!POPCORN gpu MI355X
"""Plain torch that decodes four weights per table lookup and sizes its work to the device.

A CPU takes one expert at a time, in slices that stay in its cache. A GPU takes many experts in one batched bf16
product, which is exact because MXFP4 values fit in bf16 and the sums are kept in fp32.
"""

import functools

import torch
import torch.nn.functional as F
from task import input_t, output_t

CPU_SLICE = 2**19  # weights decoded at a time
GPU_SLICE = 2**28


@functools.cache
def quad_table(device, dtype):
    """The four values of every 16-bit word of codes, each entry viewed as one wide element."""
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=dtype, device=device)
    codes = (torch.arange(2**16, device=device)[:, None] >> torch.arange(0, 16, 4, device=device)) & 15
    wide = torch.complex128 if dtype == torch.float32 else torch.int64
    return torch.cat([magnitudes, -magnitudes])[codes].view(wide).flatten()


def fake_quantize(x, dtype):
    """The values of bf16 `x` after rounding to MXFP4, in blocks of 32 with ties away from zero."""
    blocks = x.unflatten(-1, (-1, 32))
    magnitude = blocks.abs().float()
    exponent = (magnitude.amax(-1, keepdim=True).view(torch.int32) + 0x200000) >> 23
    scale = ((exponent - 2).clamp_(min=1) << 23).view(torch.float32)
    magnitude /= scale
    one_mantissa_bit = ((magnitude.view(torch.int32) + 0x200000) & -0x400000).view(torch.float32).clamp_(max=6)
    rounded = torch.where(magnitude < 1, (magnitude * 2 + 0.5).floor_() / 2, one_mantissa_bit)
    return rounded.mul_(scale).to(dtype).copysign_(blocks).flatten(-2)


def dequantize(words, scales, dtype):
    blocks = quad_table(words.device, dtype).index_select(0, words.view(torch.uint16).int().flatten())
    scales = scales.view(torch.float8_e8m0fnu).to(dtype).unsqueeze(-1)
    return blocks.view(dtype).view(*scales.shape[:-1], 32).mul_(scales).flatten(-2)


def apply_experts(x, experts, counts, weights, scales):
    """Multiply each run of rows by its expert's matrix. The runs come longest first."""
    words = weights.view(torch.uint8).view(torch.int16)
    n, k = words.shape[1], x.shape[1]
    scales = scales.view(torch.uint8).view(len(words), n, -1)
    out = torch.empty(len(x), n, dtype=torch.float32, device=x.device)
    if x.dtype == torch.float32:
        step = max((GPU_SLICE if x.is_cuda else CPU_SLICE) // k, 1)
        for e, rows, result in zip(experts.tolist(), x.split(counts), out.split(counts), strict=True):
            for part in (slice(first, first + step) for first in range(0, n, step)):
                result[:, part] = rows @ dequantize(words[e, part], scales[e, part], x.dtype).T
        return out

    # Every expert of a batch is given as many rows as the first. The surplus rows are computed and dropped.
    lengths = torch.tensor(counts, device=x.device)
    starts = lengths.cumsum(0) - lengths
    first = done = 0
    while first < len(counts):
        similar = sum(4 * count >= counts[first] for count in counts[first:])
        batch = slice(first, first + min(similar, max(GPU_SLICE // (n * k), 1)))
        offsets = torch.arange(counts[first], device=x.device)
        rows = x[(starts[batch, None] + offsets).clamp_(max=len(x) - 1)]
        ids = experts[batch]
        matrices = dequantize(words.view(torch.int64)[ids], scales.view(torch.int64)[ids].view(torch.uint8), x.dtype)
        products = torch.bmm(rows, matrices.mT, out_dtype=torch.float32).flatten(0, 1)
        total = sum(counts[batch])
        wanted = (offsets < lengths[batch, None]).flatten().nonzero_static(size=total).flatten()
        torch.index_select(products, 0, wanted, out=out[done : done + total])
        first, done = batch.stop, done + total
    return out


def custom_kernel(data: input_t) -> output_t:
    hidden_states, gate_up_weight, down_weight, gate_up_scale, down_scale, *_, topk_weights, topk_ids, _ = data
    dtype = torch.bfloat16 if hidden_states.is_cuda and torch.version.cuda else torch.float32
    loads, experts = topk_ids.flatten().bincount().sort(descending=True)
    order = experts.argsort()[topk_ids.flatten()].argsort()
    counts = [load for load in loads.tolist() if load]
    experts = experts[: len(counts)]

    x = fake_quantize(hidden_states, dtype)[order // topk_ids.shape[1]]
    gate, up = apply_experts(x, experts, counts, gate_up_weight, gate_up_scale).chunk(2, dim=-1)
    intermediate = fake_quantize((F.silu(gate) * up).bfloat16(), dtype)
    y = apply_experts(intermediate, experts, counts, down_weight, down_scale)[order.argsort()]
    return y.view(*topk_ids.shape, -1).mul_(topk_weights.unsqueeze(-1)).sum(1).bfloat16()
