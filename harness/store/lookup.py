"""From the names that people type to stored runs. Runs go in and come out oldest first."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.store.record import Environment, Mode, Run
from harness.submissions.candidate import Candidate, content_hash
from harness.submissions.names import listing, suggestion
from harness.submissions.origin import names_a_file, read_source
from harness.submissions.task import valid_task
from harness.tasks import Shape

_SHORT_HASH = 10


def select(runs: Sequence[Run], task: str | None = None, device: str | None = None) -> list[Run]:
    """The runs of `task`, on devices whose kind is `device` or whose name contains it."""
    task = _stored_task(runs, task)
    part = (device or "").casefold()
    return [
        run
        for run in runs
        if task in (None, run.task) and (part == run.environment.kind or part in run.environment.device.casefold())
    ]


def _stored_task(runs: Sequence[Run], typed: str | None) -> str | None:
    """A problem that is not built in is known by its runs."""
    problems = {run.task: run.problem.leaderboard for run in runs if run.problem}
    return next((task for task, name in problems.items() if typed in (task, name)), None) or valid_task(typed, problems)


def runs_of(runs: Sequence[Run], name: str, task: str | None = None, device: str | None = None) -> list[Run]:
    """The runs of the one version that `name` stands for: a label, task/label, a path, a hash prefix or a run id."""
    pool = select(runs, task, device)
    found = _matches(pool, name)
    if not found:
        raise UsageError(_why_not_found(runs, name))
    if len(tasks := sorted({run.task for run in found})) > 1:
        raise UsageError(f"{name!r} is ambiguous: it has runs of {' and '.join(tasks)}. Write task/name or pass --task")
    if any(_is_called(run, name) for run in found):
        return _version_called(name, found, [run for run in pool if run.task == tasks[0]])
    if len({run.version.sha256 for run in found}) > 1:
        raise UsageError(_ambiguous(name, found))
    return found


def pick_pair(
    runs: Sequence[Run], old: str, new: str, task: str | None = None, device: str | None = None
) -> tuple[Run, Run]:
    """The runs of two stored names that compare best. If no two are comparable, the two that come nearest."""
    pool = select(runs, task, device)
    shared_tasks = {run.task for run in _matches(pool, old)} & {run.task for run in _matches(pool, new)}
    if len(shared_tasks) == 1:
        task = shared_tasks.pop()
    olds, news = runs_of(runs, old, task, device), runs_of(runs, new, task, device)
    sessions = {run.session: run for run in olds if run.session}
    pairs = [
        *product(_newest_of_each_kind(olds, old), _newest_of_each_kind(news, new)),
        *((sessions[run.session], run) for run in news if run.session in sessions),
    ]

    last_pass = {run.environment.device: run.created for run in news if run.status == "pass"}

    def merit(pair: tuple[Run, Run]) -> tuple[object, ...]:
        a, b = pair
        common = len(_tried(a) & _tried(b))
        alike = (a.task == b.task, a.environment.device == b.environment.device, a.mode == b.mode != "test")
        decides = common > 0 or bool(a.geomean_us and b.geomean_us) or b.status not in ("pass", "unsupported")
        # A version that passes in benchmark mode and then fails its ranked run must not be compared as if it passed.
        fails = b.status in ("wrong", "rejected", "crashed") and b.created >= last_pass.get(b.environment.device, "")
        return (
            fails and alike[0] and alike[1] and a.status == "pass",
            all(alike) and decides and a is not b,
            alike[0],
            "test" not in (a.mode, b.mode),
            alike,
            (a.mode == "ranked") + (b.mode == "ranked"),
            common,
            _is_called(a, old) + _is_called(b, new),
            a is not b,
            a.session is not None and a.session == b.session,
            b.created,
            a.created,
        )

    return max(pairs, key=merit)


def already_measured(
    runs: Sequence[Run], candidate: Candidate, environment: Environment, mode: Mode, shapes: Sequence[Shape]
) -> Run | None:
    """The newest run that judged this content on all of `shapes` here. A crash or a timeout is worth another try."""
    wanted = {frozenset(shape.items()) for shape in shapes}
    for run in reversed(runs):
        if (
            (run.version.sha256, run.task, run.mode, run.origin) == (candidate.sha256, candidate.task, mode, "measured")
            and run.problem == candidate.problem
            and _same_environment(run.environment, environment)
            and run.status in ("pass", "wrong", "rejected")
            # A failure on some other shape says nothing about these.
            and (wanted <= _tried(run) if run.status == "pass" else wanted == _tried(run))
        ):
            return run
    return None


def _same_environment(stored: Environment, current: Environment) -> bool:
    # A run that never imported aiter or Triton need not name them.
    ignored = {"sandbox", *(field for field in ("aiter", "triton") if getattr(stored, field) is None)}
    known = msgspec.to_builtins(current)
    return all(getattr(stored, field) == value for field, value in known.items() if field not in ignored)


def _tried(run: Run) -> frozenset[frozenset[tuple[str, object]]]:
    return frozenset(frozenset(result.shape.items()) for result in run.shapes if result.status != "unsupported")


def _newest_of_each_kind(runs: Sequence[Run], name: str) -> list[Run]:
    """Keeps the search for a pair linear in the number of repeats."""
    kinds = defaultdict(list)
    for run in runs:
        kind = run.environment.device, run.mode, run.status, bool(run.geomean_us), _is_called(run, name), _tried(run)
        kinds[kind].append(run)
    return [run for repeats in kinds.values() for run in repeats[-2:]]


def _is_called(run: Run, name: str) -> bool:
    return name in (run.version.name, run.label)


def _matches(runs: Sequence[Run], name: str) -> list[Run]:
    if found := [run for run in runs if _is_called(run, name)]:
        return found
    if names_a_file(name):
        recorded = [run for run in runs if run.version.path and Path(run.version.path) == Path(name)]
        try:
            sha256 = content_hash(read_source(name).source)
        except UsageError:
            return recorded
        found = [run for run in runs if run.version.sha256 == sha256]
        if recorded and not found:
            raise UsageError(_edited(name, recorded))
        return found
    if re.fullmatch(r"[0-9a-f]{4,64}", prefix := name.lower()):
        by_hash = [run for run in runs if (run.version.sha256 or "").startswith(prefix)]
        return by_hash or [run for run in runs if run.id == prefix or (len(prefix) >= 8 and run.id.startswith(prefix))]
    return []


def _version_called(name: str, called: Sequence[Run], runs: Sequence[Run]) -> list[Run]:
    """A name that came from a file follows that file's present content, for as long as the file exists."""
    by_file: dict[str | None, list[Run]] = defaultdict(list)
    for run in called:
        if run.version.sha256:
            path = run.version.path
            by_file[path if path and Path(path).stem == Path(run.version.name).name else None].append(run)
    hashes: set[str | None] = set()
    for path, its_runs in by_file.items():
        try:
            present = content_hash(read_source(path).source) if path else None
        except UsageError:
            present = None
        if present and len(by_file) == 1 and all(run.version.sha256 != present for run in runs):
            raise UsageError(_edited(str(path), its_runs))
        hashes |= {present} if present else {run.version.sha256 for run in its_runs}
    if len(hashes) > 1:
        raise UsageError(_ambiguous(name, called))
    found = [run for run in runs if (run.version.sha256 in hashes if run.version.sha256 else _is_called(run, name))]
    if not found:
        raise UsageError(_edited(listing(map(str, by_file)), called))
    return found


def _versions(runs: Sequence[Run]) -> str:
    newest = {run.version.sha256: run for run in runs if run.version.sha256}
    return listing(
        f"{sha256[:_SHORT_HASH]} ({run.version.path or run.version.name}, {run.created[:10]})"
        for sha256, run in sorted(newest.items(), key=lambda item: item[1].created, reverse=True)
    )


def _ambiguous(name: str, runs: Sequence[Run]) -> str:
    return f"{name!r} is ambiguous. Name one of its versions by hash: {_versions(runs)}"


def _edited(path: str, runs: Sequence[Run]) -> str:
    return (
        f"{path} has changed since it was measured, and its present content has no run here. "
        f"Run `mxbench bench {path}`, or name the earlier content by hash: {_versions(runs)}"
    )


def _why_not_found(runs: Sequence[Run], name: str) -> str:
    if elsewhere := _matches(runs, name):
        places = listing(sorted({f"{run.task} on {run.environment.device}" for run in elsewhere}))
        return f"{name!r} has no stored run of that task and device. It has runs of {places}"
    if names_a_file(name):
        return f"{read_source(name)} has no stored run. Run `mxbench bench {name}`"
    if not runs:
        return (
            f"no run of {name!r} is stored, nor any other. Run `mxbench bench` or `mxbench import`, or pass --results"
        )
    names = {run.label if "/" in name else run.version.name for run in runs}
    return f"no stored version is called {name!r}.{suggestion(name, names) or ' `mxbench history` lists them.'}"
