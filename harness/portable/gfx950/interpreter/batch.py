"""The programs that run together, and how they part and meet again where their control flow differs."""

from collections.abc import Sequence

import numpy as np

Values = Sequence[np.ndarray]


class Batch(dict[str, np.ndarray]):
    """The named values of some programs of a grid."""

    def __init__(self, programs: np.ndarray, origin: tuple["Batch", np.ndarray] | None = None) -> None:
        self.programs = programs
        self.origin = origin

    def __missing__(self, name: str) -> np.ndarray:
        assert self.origin is not None
        parent, members = self.origin
        (self[name],) = pick([parent[name]], members)
        return self[name]

    def narrow(self, members: np.ndarray) -> "Batch":
        return Batch(self.programs[members], (self, members))


def pick(values: Values, members: np.ndarray) -> Values:
    return [value if len(value) == 1 else value[members] for value in values]


def merge(parts: list[tuple[np.ndarray, Values]]) -> Values:
    """Join the results of groups of members that between them make up a batch."""
    if len(parts) == 1:
        return parts[0][1]
    groups = [members for members, _ in parts]
    merged = []
    for pieces in zip(*(values for _, values in parts), strict=True):
        shape = np.broadcast_shapes(*(piece.shape[1:] for piece in pieces))
        merged.append(np.empty((sum(map(len, groups)), *shape), pieces[0].dtype))
        for members, piece in zip(groups, pieces, strict=True):
            merged[-1][members] = piece
    return merged
