"""Times and verdicts in the terminal."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import typer

from harness.compare import Comparison
from harness.compare.standings import Standings, standings
from harness.report import comparison_tables, console, text, version_tables
from harness.report.table import Table
from harness.store.record import Run

_COLOURS = {"faster": "green", "slower": "red", "inconclusive": "yellow", "not-comparable": "yellow"}
_VERDICT = re.compile(rf"(?<=  )(?:{'|'.join(_COLOURS)})$", re.MULTILINE)
_MOST_IN_DETAIL = 3
_BESIDE_THE_SHAPE = 66  # the usual width of a comparison's other columns


def show(comparison: Comparison) -> None:
    """The per-shape table, what differs between the sides, and last the verdict."""
    old, new = comparison_tables.names(comparison)
    heading(f"{comparison.task} on {comparison.device}, {comparison.mode} mode: {new} against {old}")
    brief = max(len(label) for label, _ in comparison_tables.findings(comparison)) + _BESIDE_THE_SHAPE > _width()
    for table in (comparison_tables.shapes, comparison_tables.dispatch, comparison_tables.kernels):
        show_table(table(comparison, brief))
    legend = f"Shapes are {text.legend(comparison.board)}." if brief and comparison.shapes else ""
    show_lines([legend, comparison_tables.method(comparison), *comparison_tables.remarks(comparison)])
    verdict = _wrapped(f"{comparison.verdict}: {comparison_tables.headline(comparison)}")
    typer.echo(verdict.replace(comparison.verdict, _coloured(comparison.verdict), 1))


def show_runs(runs: Sequence[Run]) -> None:
    """The times of the runs just measured."""
    for group in standings(runs):
        if not group.shapes:
            continue
        show_heading(group)
        show_table(version_tables.shape_times(group, group.entries))
        show_lines([shape_legend(group), *version_tables.footnotes(group)])
        timed = [entry for entry in group.entries if entry.results]
        for entry in timed:
            profile = version_tables.kernels(group, entry)
            if len(timed) <= _MOST_IN_DETAIL or profile.rows:
                heading(f"{group.conditions.task}/{version_tables.name(entry)}")
                show_table(version_tables.details(group, entry))
                show_table(profile)


def show_heading(group: Standings) -> None:
    heading(f"{group.conditions.task} on {group.conditions.device}, {text.protocol(group.conditions)}")


def shape_legend(group: Standings) -> str:
    return f"Times are in µs, and shapes are {text.legend(group.board)}." + " * marks the best." * (
        len(group.entries) > 1
    )


def heading(title: str) -> None:
    typer.secho(_wrapped(title), bold=True)


def show_lines(lines: Iterable[str]) -> None:
    if kept := [_wrapped(line) for line in lines if line]:
        typer.echo("\n".join(kept) + "\n")


def show_table(table: Table) -> None:
    if table.rows:
        typer.echo(_VERDICT.sub(lambda found: _coloured(found[0]), console.render(table, _width())) + "\n")


def _width() -> int:
    """Output for a pipe or a file keeps each row and each sentence on one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _wrapped(line: str) -> str:
    return textwrap.fill(text.printable(line), _width(), break_long_words=False, break_on_hyphens=False)


def _coloured(verdict: str) -> str:
    return typer.style(verdict, fg=_COLOURS.get(verdict), bold=True)
