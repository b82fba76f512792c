"""Appended to a submission. It makes each official call with no weights and no kernels, and notes aiter's choices."""

import functools
import json
import sys

import aiter.fused_moe
import torch
from aiter import dtypes

from harness.portable import journal
from harness.portable.ops import modules
from harness.tasks import BOARDS


def hollow(dtype, *shape):
    return torch.zeros(1, dtype=torch.uint8, device="cuda").view(dtype).expand(shape)


def moe_input(bs, dhidden, dexpert, nroutedexperts, nexpertspertoken, nsharedexperts):
    experts, topk = nroutedexperts + nsharedexperts, nexpertspertoken + nsharedexperts
    w1 = hollow(dtypes.fp4x2, experts, 2 * dexpert, dhidden // 2)
    w2 = hollow(dtypes.fp4x2, experts, dhidden, dexpert // 2)
    w1.is_shuffled = w2.is_shuffled = True
    weights = w1, w2, hollow(dtypes.fp8_e8m0, 1, 1), hollow(dtypes.fp8_e8m0, 1, 1)
    x, ids = torch.zeros(bs, dhidden, device="cuda").bfloat16(), torch.zeros(bs, topk, device="cuda").int()
    config = {"bs": bs, "d_hidden": dhidden, "d_hidden_pad": dhidden, "d_expert": dexpert, "d_expert_pad": dexpert}
    return x, *weights, *weights, ids.float(), ids, config


def multiply(m, n, k):
    scales = hollow(dtypes.fp8_e8m0, 1, 1)
    aiter.gemm_a4w4(hollow(dtypes.fp4x2, m, k // 2), hollow(dtypes.fp4x2, n, k // 2), scales, scales)


def choices(task, call):
    found = []
    for shape in BOARDS[task].tests + BOARDS[task].benchmarks:
        call(**shape)
        found.append(journal.drain().dispatch)
    return found


def dry_run(kernel):
    ops, quantize = dict(modules.OPS), aiter.fused_moe.fused_dynamic_mxfp4_quant_moe_sort
    for name in ("ck_moe_stage1", "ck_moe_stage2", "moe_sorting_fwd", "silu_and_mul"):
        modules.OPS[name] = functools.wraps(ops[name])(lambda *args, **kwargs: None)
    for name in ("cktile_moe_gemm1", "cktile_moe_gemm2", "gemm_a4w4_asm"):
        modules.OPS[name] = functools.wraps(ops[name])(lambda *args, **kwargs: args[2])
    aiter.fused_moe.fused_dynamic_mxfp4_quant_moe_sort = lambda x, **kwargs: (x.view(dtypes.fp4x2), None)
    found = {"moe": choices("moe", lambda **shape: kernel(moe_input(**shape))), "mm": choices("mm", multiply)}
    modules.OPS.update(ops)
    aiter.fused_moe.fused_dynamic_mxfp4_quant_moe_sort = quantize
    for task, cells in found.items():
        for number, cell in enumerate(cells):
            journal.note(json.dumps([task, number, cell]))


dry_run(sys.modules[__name__].custom_kernel)
