"""Loads, stores and atomics on the memory of a launch's tensors, with every address checked."""

import ctypes
import gc
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from harness.portable.gfx950.interpreter.scalars import Scalar

Selection = np.ndarray | slice


class Memory:
    """A stray address does not fault on a GPU unless it is far out, so here it reads zero, writes nothing, and is
    remembered."""

    def __init__(self, tensors: Iterable[torch.Tensor]) -> None:
        self.extents: dict[int, int] = {}  # from each allocation's address to its size
        self.strays: set[str] = set()
        self.admit(tensors)

    def admit(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors:
            storage = tensor.untyped_storage()
            self.extents[storage.data_ptr()] = max(storage.nbytes(), self.extents.get(storage.data_ptr(), 0))

    def admit_every_tensor(self) -> None:
        """For a kernel that is handed addresses as integers, which could be anyone's."""
        tensors = (each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter))
        self.admit(tensor for tensor in tensors if tensor.is_cpu and tensor.layout is torch.strided)

    def locate(
        self, addresses: np.ndarray, dtype: np.dtype, verb: str
    ) -> Iterator[tuple[Selection, np.ndarray, np.ndarray]]:
        """For each allocation touched: which addresses lie in it, its elements by byte offset, and their offsets."""
        if not addresses.size:
            return
        low, high = int(addresses.min()), int(addresses.max())
        spans = {start: start + size - dtype.itemsize for start, size in self.extents.items()}
        spans = {start: last for start, last in spans.items() if start <= min(high, last) and low <= last}
        for start, last in spans.items():
            if start <= low and high <= last:
                yield slice(None), elements(start, last, dtype), addresses - start
                return
        stray = np.ones(addresses.shape, bool)
        for start, last in spans.items():
            inside = stray & (addresses >= start) & (addresses <= last)
            stray &= ~inside
            yield inside, elements(start, last, dtype), addresses[inside] - start
        if stray.any():
            self.strays.add(verb)

    def load(
        self, scalar: Scalar, addresses: np.ndarray, mask: np.ndarray | None = None, other: np.ndarray | None = None
    ) -> np.ndarray:
        if mask is not None and not mask.all():
            filler = np.zeros((), scalar.storage) if other is None else other
            addresses, mask, filler = np.broadcast_arrays(addresses, mask, filler)
            values = filler.copy()
            values[mask] = self.load(scalar, addresses[mask])
            return values
        values = np.zeros(addresses.shape, scalar.storage)
        for which, held, offsets in self.locate(addresses, scalar.storage, "reads"):
            values[which] = held[offsets]
        return values

    def store(self, addresses: np.ndarray, values: np.ndarray, mask: np.ndarray | None = None) -> None:
        if mask is None or mask.all():
            addresses, values = np.broadcast_arrays(addresses, values)
        else:
            addresses, values, mask = np.broadcast_arrays(addresses, values, mask)
            addresses, values = addresses[mask], values[mask]
        for which, held, offsets in self.locate(addresses, values.dtype, "writes"):
            held[offsets] = values[which]

    def update(
        self, scalar: Scalar, addresses: np.ndarray, change: Callable[..., np.ndarray], *operands: np.ndarray
    ) -> np.ndarray:
        """Replace each element with change(element, *operands), one after another. Returns what each one replaced."""
        before = np.empty(len(addresses), scalar.storage)
        for turn in turns(addresses):
            before[turn] = self.load(scalar, addresses[turn])
            self.store(addresses[turn], change(before[turn], *(operand[turn] for operand in operands)))
        return before


def elements(start: int, last: int, dtype: np.dtype) -> np.ndarray:
    """An element at every byte, since a pointer that was cast need not be aligned to its storage."""
    buffer = (ctypes.c_char * (last - start + dtype.itemsize)).from_address(start)
    return np.ndarray((last - start + 1,), dtype, memoryview(buffer), strides=(1,))


def turns(addresses: np.ndarray) -> list[np.ndarray]:
    """Positions in groups that repeat no address: every first visit, then every second one, and so on."""
    order = np.argsort(addresses, kind="stable")
    ordered = addresses[order]
    visit = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return np.split(order[np.argsort(visit, kind="stable")], np.cumsum(np.bincount(visit))[:-1])
