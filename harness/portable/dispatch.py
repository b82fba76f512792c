"""Records what aiter chose, by watching the arguments of its compiled ops. It changes nothing, on ROCm or elsewhere."""

import functools
import inspect
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from harness.portable import journal
from harness.store.record import Dispatch


class _Watch(NamedTuple):
    fixed: Dispatch
    second_stage: bool = False  # only what differs from the first stage is recorded


_WATCHES = {
    "moe_sorting_fwd": _Watch({}),
    "moe_sorting_opus_fwd": _Watch({"sorting": "opus"}),
    "ck_moe_stage1": _Watch({"path": "ck", "ksplit": 0}),
    "ck_moe_stage2": _Watch({"path": "ck"}, second_stage=True),
    "cktile_moe_gemm1": _Watch({"path": "cktile"}),
    "cktile_moe_gemm2": _Watch({"path": "cktile"}, second_stage=True),
    "moe_stage1_g1u1": _Watch({"path": "asm"}),
    "fmoe_g1u1": _Watch({"path": "one-stage"}),
    "flydsl_moe_stage2": _Watch({"path": "flydsl"}, second_stage=True),
    "gemm_a4w4_asm": _Watch({"path": "asm"}),
    "gemm_a4w4_blockscale": _Watch({"path": "ck"}),
    "gemm_a4w4_blockscale_tune": _Watch({"path": "ck"}),
}
_KEYS = {  # an op's parameter -> its key in the record
    **{name: name for name in ("block_m", "ksplit", "tile_m", "tile_n", "tile_k", "mode")},
    "split_k": "ksplit",
    "kernelName": "kernel",
    "kernel_name": "kernel",
    "kernelId": "kernel_id",
    "non_temporal_load": "non_temporal",
    "use_non_temporal_load": "non_temporal",
    "log2_k_split": "log2_ksplit",
    "splitK": "log2_ksplit",
    "dispatch_policy": "sorting_policy",
}
# torch's dispatcher drops trailing arguments that have their default values.
_DEFAULTS = {"block_m": 32, "non_temporal": False}
_OMITTED_IF_UNSET = ("kernel", "log2_ksplit", "sorting_policy")


def watch(module: ModuleType) -> None:
    for name, wanted in _WATCHES.items():
        if callable(op := vars(module).get(name)):
            setattr(module, name, _watched(op, wanted))


def _parameters(op: Callable[..., Any]) -> list[str]:
    if inspect.isfunction(op):
        return list(inspect.signature(op).parameters)
    # pybind11 gives the signature only as the first line of the docstring.
    return re.findall(r"(?:\(|, )(\w+): ", (op.__doc__ or "").partition("\n")[0])


def _watched(op: Callable[..., Any], wanted: _Watch) -> Callable[..., Any]:
    sources = [(_KEYS[name], name, place) for place, name in enumerate(_parameters(op)) if name in _KEYS]

    @functools.wraps(op)
    def call(*args: Any, **kwargs: Any) -> Any:
        chosen = dict(wanted.fixed)
        for key, name, place in sources:
            value = kwargs.get(name, args[place] if place < len(args) else _DEFAULTS.get(key))
            if isinstance(value, str | int) and (value or key not in _OMITTED_IF_UNSET):
                chosen[key] = value
        record = journal.current().dispatch
        if wanted.second_stage:
            chosen = {f"{key}2": value for key, value in chosen.items() if record.get(key) != value}
        record.update(chosen)
        return op(*args, **kwargs)

    return call
