"""The submission's own copy of its inputs."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from harness.worker.protocol import Config, Slot

ALIGNMENT = 512  # as torch's GPU allocator
_SLACK = 2**21  # an input starts anywhere within this many bytes
_WITHHELD_COLUMNS = 16
_LARGE = 2**26


class _Home:
    """The memory of one input. New values arrive at old addresses, as they do from an allocator."""

    def __init__(self, slot: Slot, device: torch.device) -> None:
        self.slot = slot
        if device.type != "cpu" and slot.size > _LARGE:
            torch.cuda.empty_cache()  # other workers need the memory that the previous shape used
        self._memory = torch.empty(slot.size + _SLACK, dtype=torch.uint8, device=device)

    def tensor_at(self, offset: int) -> Tensor:
        """A new tensor with a storage of its own, so that nothing shows it to be part of a larger one."""
        self.bytes = self._memory[offset : offset + self.slot.size]
        storage = self._memory.untyped_storage()[offset : offset + self.slot.size]
        self._lent = StorageWeakRef(storage)
        tensor = self._memory.new_empty(0, dtype=getattr(torch, self.slot.dtype)).set_(storage, 0, self.slot.shape)
        vars(tensor).update(self.slot.attributes)
        return tensor

    def free_for(self, slot: Slot) -> bool:
        """A tensor that the submission still holds keeps its values, as it would anywhere else."""
        return slot == self.slot and self._lent.expired()


class Inputs:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._homes: dict[int, _Home] = {}
        self.data: tuple[Tensor | dict[str, int], ...] = ()

    def place(self, layout: Sequence[Slot | Config], placement: int) -> None:
        """Make new tensors, as yet without values."""
        self.data = ()
        self._homes = {
            index: home
            for index, slot in enumerate(layout)
            if isinstance(slot, Slot) and (home := self._homes.get(index)) and home.free_for(slot)
        }
        offsets = random.Random(placement)
        data: list[Tensor | dict[str, int]] = []
        for index, item in enumerate(layout):
            if isinstance(item, Config):
                data.append(dict(item.values))
                continue
            if index not in self._homes:
                self._homes[index] = _Home(item, self._device)
            data.append(self._homes[index].tensor_at(offsets.randrange(0, _SLACK, ALIGNMENT)))
        self.data = tuple(data)

    def fill(self, inbox: Tensor) -> tuple[Tensor, Tensor]:
        """Copy in all but a sliver of each row of the first input. Returns where that sliver goes, and its values.

        Supplied last, just before the clock starts, it makes any work that began earlier come out wrong.
        """
        for home in self._homes.values():
            home.bytes.copy_(slot_bytes(inbox, home.slot))
        first = self._homes[0]
        gap, sliver = (typed(bytes_, first.slot) for bytes_ in (first.bytes, slot_bytes(inbox, first.slot)))
        return gap[..., :_WITHHELD_COLUMNS].zero_(), sliver[..., :_WITHHELD_COLUMNS]

    def changed(self, inbox: Tensor) -> list[int]:
        """The positions of the inputs whose bytes differ from the inbox."""
        return [
            index
            for index, home in sorted(self._homes.items())
            if not torch.equal(home.bytes.view(torch.int64), slot_bytes(inbox, home.slot).view(torch.int64))
        ]


def slot_bytes(inbox: Tensor, slot: Slot) -> Tensor:
    return inbox[slot.start : slot.start + slot.size]


def typed(bytes_: Tensor, slot: Slot) -> Tensor:
    return bytes_.view(getattr(torch, slot.dtype))[: torch.Size(slot.shape).numel()].view(slot.shape)


def extent(layout: Sequence[Slot | Config]) -> int:
    return max(slot.start + slot.size for slot in layout if isinstance(slot, Slot))
