"""Nested tensors as plain bytes, and a form that says how to read them. Inputs and outputs both travel this way."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from harness.mxfp4 import round_up
from harness.worker.protocol import Form, Group, Slot, Value

ALIGNMENT = 512  # as torch's GPU allocator
# A submission can override the methods of Tensor and of the objects that it returns, but not these.
Native = torch._C.TensorBase
DTYPES = {str(dtype): dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)}
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class CannotTravel(TypeError):
    """`kind` is no plain tensor, number, string, tuple, list or dict."""

    def __init__(self, kind: type) -> None:
        super().__init__(kind.__name__)
        self.kind = kind


def describe(data: object, *, exactly: bool) -> tuple[Form, list[tuple[Slot, Tensor]]]:
    """The form of `data`, and its tensors. If `exactly`, they keep their strides and attributes."""
    found: list[tuple[Slot, Tensor]] = []
    return _describe(data, exactly, found), found


def _describe(item: Any, exactly: bool, found: list[tuple[Slot, Tensor]]) -> Form:
    kind = type(item)
    if kind in (bool, int, float, str, type(None)):
        return Value(item)
    if issubclass(kind, dict):
        return Group("dict", [_describe(value, exactly, found) for value in dict.values(item)], [*dict.keys(item)])
    if issubclass(kind, tuple):
        return Group("tuple", [_describe(member, exactly, found) for member in tuple.__iter__(item)])
    if issubclass(kind, list):
        return Group("list", [_describe(member, exactly, found) for member in list.__iter__(item)])
    if kind is not Tensor or item.layout is not torch.strided:
        raise CannotTravel(kind)
    tensor = Native.detach(item)
    slot = Slot(found[-1][0].end if found else 0, str(tensor.dtype), tuple(tensor.shape), on_host=tensor.is_cpu)
    if exactly:
        slot.stride, slot.attributes = tensor.stride(), dict(vars(item))
    slot.size = round_up(_span(slot) * tensor.itemsize, ALIGNMENT)
    found.append((slot, tensor))
    return slot


def rebuild(form: Form, tensors: Iterator[Tensor]) -> object:
    """The data that `form` describes, with its tensors taken in order."""
    if isinstance(form, Group):
        items = [rebuild(item, tensors) for item in form.items]
        if form.kind == "dict":
            return dict(zip(form.keys, items, strict=True))
        return tuple(items) if form.kind == "tuple" else items
    return next(tensors) if isinstance(form, Slot) else form.value


def slots(form: Form, name: str = "data") -> dict[str, Slot]:
    """In order, by the expressions that reach them."""
    if not isinstance(form, Group):
        return {name: form} if isinstance(form, Slot) else {}
    members = zip(form.keys or range(len(form.items)), form.items, strict=True)
    return {path: slot for key, item in members for path, slot in slots(item, f"{name}[{key!r}]").items()}


def extent(form: Form) -> int:
    return max((slot.end for slot in slots(form).values()), default=0)


def slot_bytes(memory: Tensor, slot: Slot) -> Tensor:
    return Native.narrow(memory, 0, slot.start, slot.size)


def read(memory: Tensor, slot: Slot) -> Tensor:
    """A view of a tensor that was described without its strides."""
    values = Native.view(slot_bytes(memory, slot), DTYPES[slot.dtype])
    return Native.view(Native.narrow(values, 0, 0, _span(slot)), slot.shape)


def write(memory: Tensor, slot: Slot, tensor: Tensor) -> None:
    if slot.stride is None:
        Native.copy_(bits(read(memory, slot)), bits(tensor))
    else:
        stored = tensor.as_strided((_span(slot),), (1,)).view(torch.uint8)
        slot_bytes(memory, slot)[: len(stored)].copy_(stored)


def bits(tensor: Tensor) -> Tensor:
    """As integers, which torch can copy whatever the type was, and in which NaN equals NaN."""
    return Native.view(tensor, _INTEGERS.get(tensor.itemsize, tensor.dtype))


def _span(slot: Slot) -> int:
    """How many elements lie between the first and the last, both included."""
    if slot.stride is None or 0 in slot.shape:
        return math.prod(slot.shape)
    return 1 + sum((size - 1) * step for size, step in zip(slot.shape, slot.stride, strict=True))
