"""amd-moe-mxfp4: a SwiGLU mixture-of-experts layer with MXFP4 weights."""

from harness.tasks.board import Board, Shape, Work, shapes

_KEYS = ("bs", "dhidden", "dexpert", "nroutedexperts", "nexpertspertoken", "nsharedexperts")
_BENCHMARKS = shapes(
    _KEYS,
    (16, 7168, 256, 256, 8, 1),
    (128, 7168, 256, 256, 8, 1),
    (512, 7168, 256, 256, 8, 1),
    (16, 7168, 512, 32, 8, 1),
    (128, 7168, 512, 32, 8, 1),
    (512, 7168, 512, 32, 8, 1),
    (512, 7168, 2048, 32, 8, 1),
)
_MAX_WEIGHTS = 2**34
_MAX_ACTIVATIONS = 2**30


def _objection(shape: Shape) -> str | None:
    bs, hidden, width, routed, per_token, shared = (shape[key] for key in _KEYS)
    if hidden % 256:
        return "dhidden must be a multiple of 256: the task pads the weights but never the hidden states"
    if width % 32:
        return "dexpert must be a multiple of 32"
    if per_token > routed:
        return "nexpertspertoken cannot exceed nroutedexperts"
    if 3 * (routed + shared) * max(width, 256) * hidden > _MAX_WEIGHTS:
        return f"the experts may hold at most {_MAX_WEIGHTS:,} weights"
    if bs * (per_token + shared) * max(hidden, width) > _MAX_ACTIVATIONS:
        return f"bs x experts per token x the larger width may be at most {_MAX_ACTIVATIONS:,}"
    return None


def work_for(shape: Shape, touched_experts: float) -> Work:
    per_expert = 3 * shape["dexpert"] * shape["dhidden"]
    slots = shape["bs"] * (shape["nexpertspertoken"] + shape["nsharedexperts"])
    activations = 2 * shape["bs"] * shape["dhidden"]
    return Work(bytes=touched_experts * per_expert * 17 / 32 + activations, operations=2 * slots * per_expert)


def _expected_work(shape: Shape) -> Work:
    routed = shape["nroutedexperts"]
    idle = (1 - shape["nexpertspertoken"] / routed) ** shape["bs"]
    return work_for(shape, routed * (1 - idle) + shape["nsharedexperts"])


BOARD = Board(
    name="moe",
    leaderboard="amd-moe-mxfp4",
    keys=_KEYS,
    label_keys=("bs", "nroutedexperts", "dexpert"),
    benchmarks=_BENCHMARKS,
    tests=shapes(_KEYS, (8, 4096, 1024, 256, 8, 1), (32, 7168, 2048, 32, 8, 1), (128, 4096, 1536, 64, 6, 1)),
    shape_sets={"six": _BENCHMARKS[:6]},
    cpu_shapes=_BENCHMARKS[3:4],
    tolerance=5e-2,
    telltales=("fused_moe", "topk_ids", "topk_weights", "gate_up_weight", "hidden_states", "d_expert"),
    published_us=(152.7, 239.0, 336.5, 106.2, 141.1, 225.0, 380.4),
    standings_us={
        1: 69.917,
        2: 70.589,
        3: 76.693,
        4: 78.178,
        5: 104.613,
        6: 107.343,
        8: 108.138,
        10: 108.739,
        16: 121.501,
    },
    objection=_objection,
    work=_expected_work,
    input_bytes=lambda shape: 2 * work_for(shape, shape["nroutedexperts"] + shape["nsharedexperts"]).bytes,
)
