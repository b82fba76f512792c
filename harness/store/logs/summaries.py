"""Formats that give a submission's outcome without per-shape times: the closing JSON, `show` and `list`."""

import re

import msgspec

from harness.store.logs.job import MODES, Job
from harness.store.logs.times import score

SHOWN_RUN = re.compile(r"([a-z]+) on (\S+): (passed|failed) \(score: (\S+)\)( \[secret\])?")
LISTED = re.compile(r"(\d{1,18}) ([\w.-]+) (.+?) (\d{4}-\d\d-\d\d\S*(?: \d\d:\S+)?) \S+ (?:done|pending) (\S+)$")


class _SummaryRun(msgspec.Struct):
    mode: str
    passed: bool
    runner: str | None = None
    secret: bool = False
    score: float | None = None
    start_time: str | None = None


class _Outcome(msgspec.Struct):
    error: str | None = None
    status: str | None = None


class Summary(msgspec.Struct):
    submission_id: int
    runs: list[_SummaryRun]
    leaderboard: str | None = None
    file_name: str | None = None
    job: _Outcome | None = None


def parse_summary(text: str) -> Summary | None:
    try:
        return msgspec.json.decode(text, type=Summary, strict=False)
    except (msgspec.DecodeError, RecursionError):
        return None


def add_summary(job: Job, summary: Summary) -> None:
    job.submission = summary.submission_id
    job.leaderboard, job.file = summary.leaderboard or job.leaderboard, summary.file_name or job.file
    for run in summary.runs:
        job.submitted, job.device = job.submitted or run.start_time, job.device or run.runner
        add_run(job, run.mode, run.passed, str(run.score), run.secret)
    if summary.job and summary.job.status:
        add_outcome(job, summary.job.status, summary.job.error or "")


def add_run(job: Job, mode: str, passed: bool, seconds: str, secret: bool) -> None:
    if mode not in MODES:
        return
    stage = job.stage(MODES[mode], secret)
    if passed:
        stage.status, stage.score_us = stage.status or "pass", score(seconds) or stage.score_us
    elif not stage.failure():
        stage.fail("crashed", "failed; the log does not say whether it was wrong, crashed or timed out")


def add_outcome(job: Job, status: str, reason: str) -> None:
    """How a background job ended."""
    if status == "hacked":
        job.stage(job.requested or "ranked").fail("rejected", f"the leaderboard marked it as hacked. {reason}".strip())
    elif status in ("failed", "timed_out"):
        job.error = reason or f"the job's status is {status}"


def listed_job(row: re.Match[str]) -> Job:
    submission, leaderboard, file, submitted, seconds = row.groups()
    job = Job(leaderboard=leaderboard, file=file, submission=int(submission), submitted=submitted)
    if score(seconds):
        add_run(job, "leaderboard", True, seconds, secret=False)
        job.notes.append("From `submissions list`, whose score is the lower of the public and the secret one.")
    else:
        job.error = "`submissions list` gives no usable score"
    return job
