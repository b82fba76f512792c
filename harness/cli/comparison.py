"""Times and verdicts in the terminal."""

from collections.abc import Iterable, Sequence

import typer
from tabulate import tabulate

from harness.compare import Comparison
from harness.compare.standings import Standings, standings
from harness.report import comparison_tables, text, version_tables
from harness.report.table import Best, Table
from harness.store.record import Run

_COLOURS = {"faster": "green", "slower": "red", "inconclusive": "yellow", "not-comparable": "yellow"}
_MOST_IN_DETAIL = 3


def show(comparison: Comparison) -> None:
    """The per-shape table, what differs between the sides, and last the verdict."""
    old, new = comparison_tables.names(comparison)
    heading(f"{comparison.task} on {comparison.device}, {comparison.mode} mode: {new} against {old}")
    for table in (comparison_tables.shapes, comparison_tables.dispatch, comparison_tables.kernels):
        show_table(table(comparison))
    show_lines([comparison_tables.method(comparison), *comparison_tables.remarks(comparison)])
    verdict = typer.style(comparison.verdict, fg=_COLOURS.get(comparison.verdict), bold=True)
    typer.echo(f"{verdict}: {text.printable(comparison_tables.headline(comparison))}")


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
    return f"Microseconds on each {text.legend(group.board)}" + ("; * marks the best." if group.entries[1:] else ".")


def heading(title: str) -> None:
    typer.secho(text.printable(title), bold=True)


def show_lines(lines: Iterable[str]) -> None:
    if kept := [text.printable(line) for line in lines if line]:
        typer.echo("\n".join(kept) + "\n")


def show_table(table: Table) -> None:
    """Never cut to the terminal's width: a wrapped line is better than a lost digit."""
    if table.rows:
        header, *rows = ([_cell(cell) for cell in row] for row in (table.header, *table.rows))
        typer.echo(tabulate(rows, header, disable_numparse=True, colalign=table.alignments) + "\n")


def _cell(cell: str) -> str:
    if isinstance(cell, Best):
        return f"*{cell}"
    return typer.style(cell, fg=_COLOURS[cell]) if cell in _COLOURS else text.printable(cell)
