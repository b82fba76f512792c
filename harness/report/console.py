"""Tables as lines for a terminal. A narrow one loses spare columns, but never a digit."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from harness.report.table import Best, Table
from harness.report.text import printable

_GAP = "  "
_SPARE = ("Hash", "Date", "Runs", "Mean µs", "vs baseline")  # in the order in which they are given up


class _Column:
    def __init__(self, title: str, cells: Sequence[str], alignment: str) -> None:
        self.title, self.header, self.right = title, [printable(title)], alignment == "right"
        self.cells = [f"*{cell}" if isinstance(cell, Best) else printable(cell) for cell in cells]
        self._widest_cell = max(map(cell_len, self.cells))

    @property
    def width(self) -> int:
        return max(self._widest_cell, *map(cell_len, self.header))

    def stack_header(self) -> None:
        if self.width > self._widest_cell:
            self.header = re.split(r"(?<=/)| |(?<=,)(?=\w+=)", self.header[0])

    def lines(self, header_height: int) -> list[str]:
        width, blank = self.width, [""] * (header_height - len(self.header))
        texts = (*blank, *self.header, "-" * width, *self.cells)
        gaps = (" " * (width - cell_len(text)) for text in texts)
        return [gap + text if self.right else text + gap for gap, text in zip(gaps, texts, strict=True)]


def render(table: Table, width: int) -> str:
    """To fit `width`, headers are stacked, then spare columns are dropped, and last the table goes on below."""
    columns = list(map(_Column, table.header, zip(*table.rows, strict=True), table.alignments))
    if _width(columns) > width:
        for column in columns:
            column.stack_header()
    for spare in _SPARE:
        if _width(columns) > width:
            columns = [column for column in columns if column.title != spare]
    return "\n\n".join(map(_block, _parts(columns, width)))


def _width(columns: Sequence[_Column]) -> int:
    return sum(column.width + len(_GAP) for column in columns) - len(_GAP)


def _parts(columns: Sequence[_Column], width: int) -> Iterator[list[_Column]]:
    """Each starts with the column that names the rows. Words at the end of a row stay with it, however long."""
    names = next((column for column in columns if not column.right), columns[0])
    part: list[_Column] = []
    for column in columns:
        if len(part) > 1 and (column.right or column is not columns[-1]) and _width([*part, column]) > width:
            yield part
            part = [names]
        part.append(column)
    yield part


def _block(columns: Sequence[_Column]) -> str:
    height = max(len(column.header) for column in columns)
    rows = zip(*(column.lines(height) for column in columns), strict=True)
    return "\n".join(_GAP.join(row).rstrip() for row in rows)
