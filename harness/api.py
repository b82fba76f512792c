"""mxbench from Python. The commands are thin layers over these functions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from harness.compare import Comparison, compare_runs, gate
from harness.errors import UsageError
from harness.measure import plan
from harness.measure.campaign import Campaign
from harness.measure.opening import open_session
from harness.measure.progress import Progress
from harness.measure.settings import Settings
from harness.report import frame, write_comparison, write_reports
from harness.store.files import Store
from harness.store.lookup import already_measured, select
from harness.store.record import Run
from harness.tasks import BOARDS

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Comparison", "Outcome", "Progress", "Run", "Settings", "UsageError", "bench", "check", "compare", "results"]

Name = str | os.PathLike[str]
_DEFAULTS, _QUIET = Settings(), Progress()


@dataclass
class Outcome:
    runs: list[Run] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    pages: list[Path] = field(default_factory=list)  # the reports that were written


def check(
    *files: Name,
    task: str | None = None,
    shapes: Sequence[str] = (),
    settings: Settings = _DEFAULTS,
    results: Name | None = None,
    progress: Progress = _QUIET,
) -> list[Run]:
    """Judge files or folders without timing them. The runs are stored only if `results` names a folder."""
    jobs, store = plan.jobs([os.fspath(file) for file in files], task, shapes, progress.warn), _store(results)
    with open_session(settings, progress, "test") as session:
        return [run for job in jobs for run in Campaign(session, store).check(*job)]


def bench(
    *files: Name,
    task: str | None = None,
    shapes: Sequence[str] = (),
    settings: Settings = _DEFAULTS,
    against: str | None = None,
    skip_measured: bool = False,
    results: Name | None = "results",
    reports: Name | None = "reports",
    progress: Progress = _QUIET,
) -> Outcome:
    """Check, time, store and report. With `against`, each file takes turns with "best" or that stored version."""
    jobs, store = plan.jobs([os.fspath(file) for file in files], task, shapes, progress.warn), _store(results)
    if against and skip_measured:
        raise UsageError("--against measures both sides again, so it cannot be combined with --skip-measured")
    history, outcome = _load(store, progress), Outcome()
    with open_session(settings, progress, settings.mode) as session:
        campaign = Campaign(session, store)
        for candidates, chosen in jobs:
            task = candidates[0].task
            conditions = session.environment, session.mode, chosen or session.default_shapes(BOARDS[task])
            if against:
                baseline = plan.stored_candidate(gate.baseline(history, against, task, *conditions))
                for candidate in candidates:
                    old, new = campaign.duel(baseline, candidate, chosen, settings.threshold)
                    outcome.runs.append(new)
                    _conclude(outcome, old, new, settings, (), reports)
                continue
            known = [already_measured(history, each, *conditions) if skip_measured else None for each in candidates]
            fresh = campaign.sweep([each for each, run in zip(candidates, known, strict=True) if not run], chosen)
            outcome.runs += [run or next(fresh) for run in known]
    if reports:
        outcome.pages += write_reports(store.load().runs if store else outcome.runs, Path(reports), only=outcome.runs)
    return outcome


def compare(
    old: Name,
    new: Name,
    *,
    task: str | None = None,
    shapes: Sequence[str] = (),
    settings: Settings = _DEFAULTS,
    results: Name | None = "results",
    reports: Name | None = "reports",
    progress: Progress = _QUIET,
) -> Outcome:
    """Is `new` faster than `old`? Files are measured now, in turns; two stored names are read from `results`."""
    names, store, outcome = (os.fspath(old), os.fspath(new)), _store(results), Outcome()
    history = _load(store, progress) if plan.needs_history(names) else []
    if stored := plan.stored_pair(names, history, task, shapes, settings):
        outcome.runs += stored
    else:
        (first, second), chosen = plan.pair(names, history, task, shapes)
        with open_session(settings, progress, settings.mode) as session:
            outcome.runs += Campaign(session, store).duel(first, second, chosen, settings.threshold)
    _conclude(outcome, outcome.runs[0], outcome.runs[1], settings, history, reports)
    return outcome


def results(folder: Name = "results", task: str | None = None, device: str | None = None) -> "pd.DataFrame":
    """Stored runs, one row per run and shape."""
    return frame(select(_load(_store(folder), _QUIET), task, device))


def _conclude(
    outcome: Outcome, old: Run, new: Run, settings: Settings, history: Sequence[Run], reports: Name | None
) -> None:
    outcome.comparisons.append(comparison := compare_runs(old, new, settings.threshold, history))
    if reports:
        outcome.pages.append(write_comparison(comparison, old, new, Path(reports)))


def _store(folder: Name | None) -> Store | None:
    return Store(Path(folder)) if folder else None


def _load(store: Store | None, progress: Progress) -> list[Run]:
    if not store:
        return []
    runs, skipped = store.load()
    for message in skipped:
        progress.warn(message)
    return runs
