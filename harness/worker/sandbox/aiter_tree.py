"""The aiter tree that a worker gets a private view of."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class AiterTree:
    root: Path

    @classmethod
    def at(cls, root: Path) -> "AiterTree":
        return cls(root.resolve())
