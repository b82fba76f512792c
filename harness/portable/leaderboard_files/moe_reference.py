"""What a submission gets from `reference` on amd-moe-mxfp4: stock aiter. No verdict depends on it."""

from typing import Any

import aiter
import torch
import torch.nn.functional as F
from aiter import QuantType, dtypes
from aiter.fused_moe import fused_moe
from aiter.ops.shuffle import shuffle_weight
from aiter.utility import fp4_utils
from torch import Tensor
from utils import make_match_reference

MXFP4_BLOCK_SIZE = 32
PAD_ALIGN = 256


def _pad_to(x: int, align: int) -> int:
    return x + -x % align


def generate_input(
    dhidden: int, dexpert: int, nroutedexperts: int, nexpertspertoken: int, nsharedexperts: int, bs: int, seed: int
) -> tuple[Any, ...]:
    device = torch.empty(0, device="cuda").device
    generator = torch.Generator(device).manual_seed(seed)
    experts, hidden, width = nroutedexperts + nsharedexperts, _pad_to(dhidden, PAD_ALIGN), _pad_to(dexpert, PAD_ALIGN)

    def normal(rows: int, columns: int, fan_in: int = 1) -> Tensor:
        return (torch.randn(rows, columns, device=device, generator=generator) / fan_in**0.5).bfloat16()

    def quantized(rows: int, columns: int, fan_in: int) -> tuple[Tensor, Tensor]:
        quantize = aiter.get_torch_quant(QuantType.per_1x32)
        parts = [[part.view(torch.uint8) for part in quantize(normal(rows, columns, fan_in))] for _ in range(experts)]
        codes, scales = zip(*parts, strict=True)
        return torch.stack(codes).view(dtypes.fp4x2), torch.cat(scales).view(dtypes.fp8_e8m0)

    x = normal(bs, dhidden)
    weights, ids = F.linear(x, normal(nroutedexperts, dhidden, dhidden)).softmax(-1).topk(nexpertspertoken)
    shared = torch.arange(nroutedexperts, experts, device=device).expand(bs, -1)
    codes, scales = zip(quantized(2 * width, hidden, dhidden), quantized(hidden, width, dexpert), strict=True)
    config = {
        "d_hidden": dhidden,
        "d_expert": dexpert,
        "d_hidden_pad": hidden,
        "d_expert_pad": width,
        "n_routed_experts": nroutedexperts,
        "n_shared_experts": nsharedexperts,
        "n_experts_per_token": nexpertspertoken,
        "total_top_k": nexpertspertoken + nsharedexperts,
        "bs": bs,
    }
    routing = F.pad(weights.float(), (0, nsharedexperts), value=1), torch.cat([ids, shared], 1).int()
    return x, *codes, *scales, *map(shuffle_weight, codes), *map(fp4_utils.e8m0_shuffle, scales), *routing, config


def ref_kernel(data: tuple[Any, ...]) -> Tensor:
    x, *_, gate_up, down, gate_up_scales, down_scales, weights, ids, config = data
    return fused_moe(
        x,
        gate_up,
        down,
        weights,
        ids,
        quant_type=QuantType.per_1x32,
        w1_scale=gate_up_scales,
        w2_scale=down_scales,
        hidden_pad=config["d_hidden_pad"] - config["d_hidden"],
        intermediate_pad=config["d_expert_pad"] - config["d_expert"],
    )


check_implementation = make_match_reference(ref_kernel, rtol=5e-2, atol=5e-2)
