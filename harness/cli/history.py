"""mxbench history."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from harness.cli import options
from harness.cli.terminal import emit_json, warn
from harness.errors import UsageError

if TYPE_CHECKING:
    from harness.compare.standings import Standings
    from harness.store.record import Run


def history(
    task: options.Task = None,
    device: options.StoredDevice = None,
    results: options.Results = options.RESULTS,
    last: Annotated[int, Option(min=0, metavar="N", help="Show the last N versions and the best; 0 shows all.")] = 0,
    json: options.Json = False,
    csv: Annotated[bool, Option("--csv", help="Print one row per version, as CSV.")] = False,
) -> None:
    """List the stored versions in order, with their scores and per-shape times."""
    from harness.compare.standings import standings
    from harness.report import export

    if json and csv:
        raise UsageError("pass --json or --csv, not both")
    if last and (json or csv):
        raise UsageError("--last shortens the terminal's tables; --json and --csv always hold every version")
    groups = standings(stored_runs(results, task, device))
    if json:
        emit_json({"versions": [version for group in groups for version in export.versions(group)]})
    elif csv:
        print(export.as_csv(groups), end="")
    else:
        for group in groups:
            _show(group, last)


def stored_runs(results: Path, task: str | None, device: str | None) -> list["Run"]:
    """The runs that the options select, with a warning if there are none."""
    from harness.store.files import Store
    from harness.store.lookup import select
    from harness.submissions.names import listing

    runs, skipped = Store(results).load()
    for message in skipped:
        warn(message)
    chosen = select(runs, task, device)
    if runs and not chosen:
        places = listing(sorted({f"{run.task} on {run.environment.device}" for run in runs}))
        raise UsageError(f"{results} has no run of that task and device. It has runs of {places}")
    if not runs:
        warn(f"{results} holds no runs. Run `mxbench bench` or `mxbench import`, or pass --results")
    return chosen


def _show(group: "Standings", last: int) -> None:
    from harness.cli.comparison import shape_legend, show_heading, show_lines, show_table
    from harness.report import version_tables as tables

    wanted = {*group.entries[-last:], group.best}
    entries = [entry for entry in group.entries if entry in wanted]
    show_heading(group)
    show_table(tables.leaderboard(group, entries))
    if timed := [entry for entry in entries if entry.results]:
        show_table(tables.shape_times(group, timed))
    show_lines([shape_legend(group) if timed else "", tables.dispatching(group), *tables.footnotes(group)])
    if group.like_the_leaderboard:
        for table in tables.published(group):
            show_table(table)
        show_lines([tables.PUBLISHED_NOTE])
