"""A table of plain text. The terminal and markdown each render it, and each does its own escaping."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_NUMBER = re.compile(r"[-+]?[0-9][0-9,.]*[%×†]?|n/c|")


class Best(str):
    """A cell to be marked as the best of its column."""


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]

    @property
    def alignments(self) -> list[str]:
        columns = zip(*self.rows, strict=True)
        return ["right" if all(map(_NUMBER.fullmatch, column)) else "left" for column in columns]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Leaves out the columns that have nothing in them."""
    rows = list(rows)
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return Table([header[index] for index in used], [[row[index] for index in used] for row in rows])
