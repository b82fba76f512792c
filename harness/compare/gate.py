"""The regression gate: what a candidate is held against, and whether it fell short."""

from collections.abc import Sequence

from harness.compare.result import Comparison
from harness.compare.standings import key, standings
from harness.errors import UsageError
from harness.store.lookup import runs_of
from harness.store.record import Environment, Mode, Run
from harness.tasks import Shape


def baseline(
    runs: Sequence[Run], against: str, task: str, environment: Environment, mode: Mode, shapes: Sequence[Shape]
) -> Run:
    """A run that holds the source of the version to beat. `against` is "best" or a stored name."""
    if against == "best":
        return _best(runs, task, environment, mode, shapes)
    if all(run.task != task for run in runs):
        raise UsageError(f"no {task} version is stored, so none is {against!r}. Run `mxbench bench` without --against")
    # The source is measured again, so a run from any device will do.
    with_source = [run for run in runs_of(runs, against, task) if run.version.source is not None]
    if not with_source:
        raise UsageError(f"{against!r} is stored without its source, so it cannot be measured again; bench its file")
    return max(with_source, key=lambda r: (r.environment.device == environment.device, r.mode == mode, r.created))


def _best(runs: Sequence[Run], task: str, environment: Environment, mode: Mode, shapes: Sequence[Shape]) -> Run:
    here = [run for run in runs if (run.task, run.environment.device) == (task, environment.device)]
    rivals = [
        (table.conditions.threads != environment.threads, table.conditions.origin != "measured", score, run)
        for table in standings(here)
        if table.conditions.mode == mode
        for entry in table.entries
        if (score := entry.score_over([key(shape) for shape in table.board.counted(shapes)]))
        for run in reversed(entry.runs)
        if run.status == "pass" and run.version.source is not None
    ]
    if not rivals:
        raise UsageError(
            f"no {task} version has a stored {mode} time for these shapes on {environment.device}, so none is best. "
            "Run `mxbench bench` without --against first, or name a version"
        )
    return min(rivals, key=lambda rival: rival[:3])[3]


def failed(comparison: Comparison) -> bool:
    """Whether the new version is broken, or slower in its score or on any one shape."""
    return comparison.exit_code == 1 or bool(comparison.regressed)
