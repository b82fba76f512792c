#!POPCORN leaderboard amd-moe-mxfp4
#!POPCORN gpu MI355X
"""Steers aiter to split-K on the bs 16 and 128 shapes, with block_m 32 on both bs 128 shapes.

Split-K keeps the activations in bf16, which saves both quantization kernels.
"""

import aiter.fused_moe
from aiter import ActivationType, QuantType
from aiter.fused_moe import fused_moe
from task import input_t, output_t

FP4 = "torch.float4_e2m1fn_x2"
TYPES = ("ActivationType.Silu", "torch.bfloat16", FP4, FP4, "QuantType.per_1x32", True, False)
SPLIT_K = {"block_m": 16, "ksplit": 2, "kernelName1": "", "kernelName2": "", "run_1stage": False}

# A table that is set before the first call replaces aiter's own, and the other shapes get its default choices.
aiter.fused_moe.cfg_2stages = {
    (256, bs, 7168, d_expert, experts, 9, *TYPES): SPLIT_K
    for bs in (16, 128)
    for d_expert, experts in ((256, 257), (512, 33))
}
aiter.fused_moe.get_2stage_cfgs.cache_clear()


def custom_kernel(data: input_t) -> output_t:
    hidden_states, *_, gate_up, down, gate_up_scale, down_scale, topk_weights, topk_ids, config = data
    return fused_moe(
        hidden_states,
        gate_up,
        down,
        topk_weights,
        topk_ids,
        activation=ActivationType.Silu,
        quant_type=QuantType.per_1x32,
        w1_scale=gate_up_scale,
        w2_scale=down_scale,
        block_size_M=32 if config["bs"] == 128 else None,
        hidden_pad=config["d_hidden_pad"] - config["d_hidden"],
        intermediate_pad=config["d_expert_pad"] - config["d_expert"],
    )
