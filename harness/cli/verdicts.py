"""What check, bench and compare print, and how they exit."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import typer

from harness.api import Outcome
from harness.cli import comparison, terminal
from harness.compare import as_json
from harness.report.table import Table, table
from harness.report.text import printable
from harness.store.record import KernelBuild, Run, ShapeResult

_COLOURS = {"pass": "green", "unsupported": "yellow"}
_MOST_WRITES = 8


def exit_code(runs: Sequence[Run], arguments: Sequence[str] | None) -> int:
    """What this machine cannot run counts only in files that were named, or when nothing else ran."""
    statuses = {run.status for run in runs}
    if statuses - {"pass", "unsupported"}:
        return 1
    if any(build.error for run in runs for result in run.shapes + run.checks for build in result.builds):
        return 1
    searched = not arguments or any(Path(argument).is_dir() for argument in arguments)
    ran = any(result.status == "pass" for run in runs for result in run.shapes)
    return 3 if "unsupported" in statuses and not (searched and ran) else 0


def show_check(runs: Sequence[Run], *, json: bool) -> None:
    if json:
        return terminal.emit_json({"candidates": [_as_json(run) for run in runs]})
    for run in runs:
        _headline(run)
        if any(result.accuracy for result in run.shapes):
            comparison.show_table(_accuracy(run))
        _details(run)
    return None


def show_bench(outcome: Outcome, *, chose_shapes: bool, json: bool) -> None:
    runs = outcome.runs
    if json:
        comparisons = [as_json(found) for found in outcome.comparisons]
        document = {"candidates": [_as_json(run) for run in runs], "comparisons": comparisons}
        return terminal.emit_json(document | {"reports": [str(page) for page in outcome.pages]})
    for run in runs:
        _headline(run)
        _details(run)
    comparison.show_runs(runs)
    for found in outcome.comparisons:
        comparison.show(found)
    typer.echo()
    partial = {run.task: run for run in runs if len(run.shapes) < len(run.board.benchmarks) and not chose_shapes}
    for run in partial.values():
        count = f"{len(run.shapes)} of the {len(run.board.benchmarks)}"
        typer.echo(f"A CPU times {count} {run.task} shapes by default; --shape all times them all.")
    _show_pages(outcome)
    return typer.echo(printable(f"Next: {_next_command(runs)}"))


def show_compare(outcome: Outcome, *, json: bool) -> None:
    if json:
        return terminal.emit_json(as_json(outcome.comparisons[0]))
    for run in outcome.runs:
        if run.status != "pass":
            _headline(run)
            _details(run)
    comparison.show(outcome.comparisons[0])
    return _show_pages(outcome)


def _show_pages(outcome: Outcome) -> None:
    for page in outcome.pages:
        typer.echo(printable(f"Report: {page}"))


def _next_command(runs: Sequence[Run]) -> str:
    timed = [run for run in runs if run.geomean_us and run.version.path]
    native = [run for run in timed if not any(result.portable for result in run.shapes)]
    for pool in (native, timed):
        for task in dict.fromkeys(run.task for run in pool):
            ranking = sorted((run for run in pool if run.task == task), key=lambda run: run.geomean_us or 0)
            if len(ranking) > 1:
                return terminal.command(
                    "compare", shlex.join(str(run.version.path) for run in (ranking[1], ranking[0]))
                )
    if timed:
        return (
            f"edit the file, then {terminal.command('bench', shlex.quote(str(timed[0].version.path)))} --against best"
        )
    return terminal.command("check", shlex.quote(str(runs[0].version.path)))


def _headline(run: Run) -> None:
    status = typer.style(run.status, fg=_COLOURS.get(run.status, "red"), bold=True)
    ran = any(result.status == "pass" for result in run.shapes)
    skipped = " (skipped)" if run.status == "unsupported" and not ran else ""
    typer.echo(f"{printable(run.label)}: {status}{skipped}")


def _details(run: Run) -> None:
    for line in _detail_lines(run):
        typer.echo(f"  {printable(line)}")


def _detail_lines(run: Run) -> Iterator[str]:
    results = run.shapes + run.checks
    # One fault usually shows on many shapes. The first is given whole.
    failures: dict[tuple[str, str], list[ShapeResult]] = {}
    for result in results:
        if result.status != "pass":
            failures.setdefault((result.status, (result.message or "").partition("\n")[0]), []).append(result)
    explained = set()
    for (status, headline), alike in failures.items():
        where = "every shape" if len(alike) == len(results) > 1 else "; ".join(run.board.label(r.shape) for r in alike)
        yield f"{status} on {where}: {headline}"
        if status not in explained:
            yield from (f"  {line}" for line in (alike[0].message or "").splitlines()[1:])
        explained.add(status)
    if not failures and run.message:
        yield from run.message.splitlines()
    yield from dict.fromkeys(_build(build) for result in results for build in result.builds)
    yield from (f"note: {note}" for note in run.notes)
    if run.writes:
        more = f", and {len(run.writes) - _MOST_WRITES} more" if len(run.writes) > _MOST_WRITES else ""
        yield f"wrote: {', '.join(run.writes[:_MOST_WRITES])}{more}"


def _build(build: KernelBuild) -> str:
    if build.error:
        return f"{build.name} does not compile for {build.target}: {build.error}"
    return (
        f"{build.name} on {build.target}: {build.registers} registers, {build.spills} spills, "
        f"{build.lds_bytes} bytes of LDS, {'native' if build.native_fp4 else 'no'} FP4 matrix instructions"
    )


def _accuracy(run: Run) -> Table:
    def row(result: ShapeResult) -> list[str]:
        found = result.accuracy
        figures = [f"{x:.2g}" for x in (found.error, found.worst_row, found.leaderboard_margin)] if found else [""] * 3
        return [run.board.label(result.shape), result.status, result.recipe or "", *figures]

    header = ["shape", "status", "recipe", "error", "worst row", "of leaderboard's tolerance"]
    return table(header, [row(result) for result in run.shapes + run.checks])


def _as_json(run: Run) -> dict[str, object]:
    def result(found: ShapeResult) -> dict[str, object]:
        return {name: value for name, value in msgspec.structs.asdict(found).items() if name != "processes"}

    return {
        "name": run.version.name,
        "task": run.task,
        "status": run.status,
        "geomean_us": run.geomean_us,
        "message": run.message,
        "shapes": [result(found) for found in run.shapes],
        "checks": [result(found) for found in run.checks],
        "sha256": run.version.sha256,
        "seed": run.seed,
        "environment": run.environment,
        "notes": run.notes,
        "writes": run.writes,
    }
