"""triton_kernels and cuBLAS on the harness's own inputs, each as a call that is ready to time.

The peers get a head start: their activations stay bf16, and neither routing nor the swizzling of weights is timed.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from triton_kernels import matmul_ogs, swiglu, tensor
from triton_kernels.matmul_ogs_details import opt_flags
from triton_kernels.tensor_details import layout

from harness import mxfp4
from harness.tasks.matrix import Matrix

Call = Callable[[], Tensor]
_AGREEMENT = 0.02  # bf16 intermediates cost about 0.005, and a wrong layout about 1


def _swizzle(matrix: Matrix, experts: int) -> dict[str, Any]:
    codes, scales = (part.unflatten(0, (experts, -1)).mT for part in matrix)
    code_layout, code_options = layout.make_default_matmul_mxfp4_w_layout(mx_axis=1)
    scale_layout, scale_options = layout.make_default_matmul_mxfp4_w_scale_layout(mx_axis=1)
    scales = tensor.convert_layout(tensor.wrap_torch_tensor(scales), scale_layout, **scale_options)
    return {
        "w": tensor.convert_layout(tensor.wrap_torch_tensor(codes, dtype=tensor.FP4), code_layout, **code_options),
        "bias": None,
        "precision_config": matmul_ogs.PrecisionConfig(weight_scale=scales),
    }


def _verified(call: Call, first_row: Tensor) -> Call:
    error = float((call()[0] - first_row).norm() / first_row.norm())
    if not error < _AGREEMENT:
        raise RuntimeError(f"a peer is off by {error:.3g}, so its time would mean nothing")
    return call


def mm(data: tuple) -> dict[str, Call]:
    a, b = data[:2]
    matrix = Matrix.quantized(b, mxfp4.MM)
    operands, dense, first_row = _swizzle(matrix, 1), mxfp4.dequantize(*matrix).bfloat16(), matrix.apply(a[:1].float())
    opt_flags.reset_opt_flags_constraints()
    return {
        "triton_kernels": _verified(lambda: matmul_ogs.matmul_ogs(a[None], **operands)[0], first_row),
        "cuBLAS bf16": _verified(lambda: a @ dense.T, first_row),
    }


def moe(data: tuple) -> dict[str, Call]:
    x, routing, ids = data[0], data[9], data[10]
    experts, rows = data[1].shape[:2]
    gate_up, down = (Matrix(data[i].view(torch.uint8).flatten(0, 1), data[i + 2].view(torch.uint8)) for i in (1, 2))
    first_row = x.new_zeros(x.shape[1], dtype=torch.float32)
    for expert, weight in zip(ids[0].tolist(), routing[0], strict=True):
        both = gate_up.rows(expert * rows, rows).apply(x[:1].float())
        # The peer's own activation, on alternating rows. It costs the same as the task's.
        middle = torch.nn.functional.silu(both[:, ::2]) * (both[:, 1::2] + 1)
        first_row += weight * down.rows(expert * x.shape[1], x.shape[1]).apply(middle)[0]

    order = ids.flatten().argsort(stable=True).int()
    places, counts = order.argsort().int(), ids.flatten().bincount(minlength=experts).int()
    weights, tiles = routing.flatten()[order].bfloat16(), tensor.make_ragged_tensor_metadata(counts, ids.numel())
    routed = {"routing_data": matmul_ogs.RoutingData(weights, counts, experts, ids.shape[1], tiles)}
    specs = matmul_ogs.FnSpecs("swiglu", swiglu.swiglu_fn, ("alpha", "limit"), reduction_n=2)
    first = _swizzle(gate_up, experts) | routed | {"gather_indx": matmul_ogs.GatherIndx(order, places)}
    first["fused_activation"] = matmul_ogs.FusedActivation(specs, (1.0, None))
    second = (
        _swizzle(down, experts) | routed | {"scatter_indx": matmul_ogs.ScatterIndx(places, order), "gammas": weights}
    )
    opt_flags.update_opt_flags_constraints({"split_k": 1})  # vLLM's setting for Hopper
    return {
        "triton_kernels": _verified(
            lambda: matmul_ogs.matmul_ogs(matmul_ogs.matmul_ogs(x, **first), **second), first_row
        )
    }
