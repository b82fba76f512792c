"""From what a log says to run records: which task it is for, what its status is, and whether it has a score."""

import hashlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from harness.errors import UsageError
from harness.store.files import now, timestamp
from harness.store.logs.job import Job, Stage
from harness.store.record import Environment, Run, ShapeResult, Version
from harness.submissions.task import other_leaderboard, task_named
from harness.tasks import BOARDS, Board, Shape

_RUNNER = "AMD Instinct MI355X"  # the only device that the two leaderboards ran on


def stated_task(job: Job, asked: str | None) -> str | None:
    """The task by the leaderboard's name or by the shapes. Raises UsageError if it is not ours, or not `asked`."""
    stated = task_named(job.leaderboard) if job.leaderboard else None
    if job.leaderboard and not stated:
        raise other_leaderboard("it", job.leaderboard)
    task = stated
    if shapes := [row.shape for row in job.rows()]:
        keys = {key for shape in shapes for key in shape}
        fitting = [board for board in BOARDS.values() if all(_completed(board, shape) for shape in shapes)]
        # Other leaderboards have m, n and k too, so the keys alone decide nothing.
        known = [b for b in fitting if b.name in (stated, asked) or any(_official(b, shape) for shape in shapes)]
        if not known or stated not in (None, known[0].name):
            ours = stated and BOARDS[stated].leaderboard
            ours = ours or " or ".join(board.leaderboard for board in BOARDS.values())
            hint = f". If they are your own, pass --task {fitting[0].name}" if fitting and not stated else ""
            hint += "" if stated else ". For another leaderboard, pass --problem DIR"
            raise UsageError(f"its shapes ({', '.join(sorted(keys))}) are another leaderboard's, not {ours}{hint}")
        task = known[0].name
    if task and asked and task != asked:
        raise UsageError(f"it is for {BOARDS[task].leaderboard}, not {BOARDS[asked].leaderboard}")
    return task


def check_problem(job: Job, board: Board) -> None:
    """Raises UsageError unless the job may be for this problem folder."""
    if job.leaderboard and job.leaderboard.casefold() != board.leaderboard.casefold():
        raise UsageError(
            f"it is for the leaderboard {job.leaderboard!r}, not {board.leaderboard!r}. "
            "A problem folder that its competition's file does not list must be named after its leaderboard"
        )
    shapes = [_completed(board, row.shape) for row in job.rows()]
    if not all(shapes) or (shapes and not job.leaderboard and not any(shape in board.official for shape in shapes)):
        raise UsageError(f"its shapes are another leaderboard's, not those of {board.leaderboard}")


def _official(board: Board, shape: Shape) -> list[Shape]:
    return [known for known in board.official if shape.items() <= known.items()]


def _completed(board: Board, shape: Shape) -> Shape | None:
    """In the board's key order. A narrow pane cuts a long shape short; what is left may still identify it."""
    if shape not in board.official and "seed" not in board.required_keys:
        shape = {key: value for key, value in shape.items() if key != "seed"}
    if {*board.required_keys} <= shape.keys() <= {*board.keys}:
        return {key: shape[key] for key in board.keys if key in shape}
    matches = _official(board, shape)
    return matches[0] if len(matches) == 1 and len(shape) >= len(board.label_keys) else None


def runs_of_job(job: Job, board: Board, device: str | None) -> list[Run]:
    """One unnamed run for each timed mode. The tests go with each, and are a run of their own if alone or failed."""
    tests = job.stages.get("test")
    stages = [stage for stage in job.in_order() if stage is not tests and (stage.rows or stage.status)]
    if tests and (tests.failure() or (not stages and (tests.rows or tests.status))):
        stages = [tests]
    checks = _in_order(board, board.tests, tests.rows if tests else [])
    runs = []
    for stage in stages:
        run = Run(
            id="",
            created=_created(job),
            task=board.name,
            problem=board.described,
            origin="imported",
            mode=stage.mode,
            version=Version(name=""),
            environment=_environment(job, board, device),
            status="pass",
            shapes=[] if stage is tests else _in_order(board, board.benchmarks, stage.rows),
            checks=checks,
            submission=job.submission,
            notes=[*job.notes, *([f"The service also reported: {job.error}"] if job.error else [])],
        )
        _judge(run, stage, job)
        # Times identify a result however it was copied. Without them, only the service's ids tell two jobs apart.
        rows = [(row.shape, row.status, row.us, row.printed) for row in run.shapes or run.checks]
        ids = None if any(row.us for row in run.shapes) else (job.workflow, job.submission, run.geomean_us)
        run.session = _digest(run.task, run.mode, run.status, rows, ids)
        runs.append(run)
    return runs


def named(run: Run, version: Version) -> Run:
    """The id follows from the result and the version, so that importing twice stores once."""
    return replace(run, version=version, id=_digest(run.session, run.environment.device, version.name, version.sha256))


def _digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]


def _in_order(board: Board, official: Sequence[Shape], rows: list[ShapeResult]) -> list[ShapeResult]:
    rows = [replace(row, shape=_completed(board, row.shape)) for row in rows]
    return sorted(rows, key=lambda row: official.index(row.shape) if row.shape in official else len(official))


def _judge(run: Run, stage: Stage, job: Job) -> None:
    secrets = list(job.secret.values()) if stage.mode == "ranked" else []
    if status := stage.failure():
        run.status, run.message = status, _why(run, stage, job)
    elif failed := next((secret for secret in secrets if secret.failure()), None):
        run.status = failed.failure() or run.status
        run.message = f"passed in public but is not listed, because of its secret run: {failed.message}"
    elif stage.mode != "test":
        run.secret_us = next((secret.score_us for secret in secrets if secret.score_us), None)
        official = run.board.counted(run.board.benchmarks)
        if [row.shape for row in run.shapes] in (official, list(run.board.benchmarks)):
            run.geomean_us = run.board.score([row.us for row in run.shapes if row.us])
        elif run.shapes:
            timed = sum(row.shape in official for row in run.shapes)
            run.message = f"no score: the log has {timed} of the {len(official)} benchmark shapes"
        else:
            run.geomean_us = stage.score_us
            run.message = f"the log has no per-shape times{'' if stage.score_us else ' and no usable score'}"
    elif stage.status is None and len(run.checks) < len(run.board.tests):
        run.message = f"the log has only {len(run.checks)} of the {len(run.board.tests)} tests"


def _why(run: Run, stage: Stage, job: Job) -> str:
    rows = run.shapes if stage.mode != "test" else run.checks
    if wrong := [row for row in rows if row.status != "pass"]:
        detail = (wrong[0].message or "failed").splitlines()[0]
        never = f", {stage.never_ran} more never ran" if stage.never_ran else ""
        return f"{len(wrong)} of {len(rows)} shapes wrong{never}; {run.board.label(wrong[0].shape)}: {detail}"
    message = stage.message or "the leaderboard's check failed"
    return f"{message}: {job.exception}" if job.exception and stage.status == "crashed" else message


def _environment(job: Job, board: Board, device: str | None) -> Environment:
    name = job.device or device or (_RUNNER if job.from_service and not board.described else "unknown device")
    if short := re.fullmatch(r"(?:AMD )?(MI\d+\w*)", name, re.IGNORECASE):
        name = f"AMD Instinct {short[1].upper()}"
    elif re.fullmatch(r"[ABHLT]\d+", name, re.IGNORECASE):
        name = f"NVIDIA {name.upper()}"
    return Environment(device=name, kind="cuda" if "NVIDIA" in name.upper() else "rocm", torch=job.torch)


def _created(job: Job) -> str:
    """When it was submitted if the log says so, and otherwise now."""
    try:
        submitted = datetime.fromisoformat((job.submitted or "").rstrip("."))
        return timestamp(submitted.astimezone(UTC) if submitted.tzinfo else submitted)
    except (ValueError, OverflowError):
        return now()
