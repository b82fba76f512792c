#!POPCORN leaderboard amd-moe-mxfp4
#!POPCORN gpu MI355X
"""aiter's fused_moe with its stock settings."""

from aiter import ActivationType, QuantType
from aiter.fused_moe import fused_moe
from task import input_t, output_t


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
        hidden_pad=config["d_hidden_pad"] - config["d_hidden"],
        intermediate_pad=config["d_expert_pad"] - config["d_expert"],
    )
