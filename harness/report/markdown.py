"""GitHub-flavoured markdown, in which users' text stays text."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tabulate import tabulate

from harness.errors import UsageError
from harness.report.table import Best, Table
from harness.report.text import printable

SHOWN_ROWS = 15
_FOLDED_ROWS = 500  # GitHub stops rendering long pages

# Anything else might be markup, a link, an emoji or a mention. Backslashes do not stop all of those; code spans do.
_PLAIN = re.compile(r"(?!--|.*www\.)(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[-+.,;%/()='\"×†])*", re.IGNORECASE)


def literal(text: str) -> str:
    """`text` on one line, with each word that markdown might act on in a code span."""
    return " ".join(map(_word, printable(text).split()))


def _word(word: str) -> str:
    core = word.rstrip(".,;:")
    if _PLAIN.fullmatch(core):
        return word
    ticks, pad = _fence(core, 1), " " * ("`" in core)
    return f"{ticks}{pad}{core}{pad}{ticks}{word[len(core) :]}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def code(lines: Iterable[str], language: str = "text") -> str:
    text = "\n".join(printable(line.expandtabs(4)) for line in lines)
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {literal(item)}" for item in items)


def folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def render(table: Table) -> str:
    if not table.rows:
        return ""
    header, *rows = _cells(table)
    return tabulate(rows, header, "pipe", disable_numparse=True, colalign=table.alignments)


def render_long(table: Table) -> Iterator[str]:
    """The first rows, with the rest behind a click."""
    import pandas as pd  # a third of a second, which a comparison's page is spared

    if not (total := len(table.rows)):
        return
    shown = total if total < 2 * SHOWN_ROWS else SHOWN_ROWS
    header, *rows = _cells(table._replace(rows=table.rows[: shown + _FOLDED_ROWS]))
    cells, alignments = pd.DataFrame(rows, columns=header), table.alignments
    first, *rest = (
        part.to_markdown(index=False, disable_numparse=True, colalign=alignments)
        for part in (cells[:shown], cells[shown:])
        if len(part)
    )
    yield first
    title = f"{total - shown:,} more" if total == len(rows) else f"The next {_FOLDED_ROWS} of {total - shown:,}"
    yield from (folded(title, part) for part in rest)


def _cells(table: Table) -> list[list[str]]:
    # Spaces let a browser wrap the names of shapes, which are far wider than their times.
    header = [re.sub(r"(?<=\w)/(?=[0-9])", " / ", title) for title in table.header]
    return [[_cell(text) for text in row] for row in (header, *table.rows)]


def _cell(text: str) -> str:
    escaped = literal(text).replace("|", "\\|")
    return f"**{escaped}**" if isinstance(text, Best) or text in ("faster", "slower") else escaped


def document(blocks: Iterable[str]) -> bytes:
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()


def save(path: Path, content: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise UsageError(f"cannot write the report {path}: {error.strerror}") from error
    return path
