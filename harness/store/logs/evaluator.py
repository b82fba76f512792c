"""The `key: value` lines that eval.py writes. Its times are in nanoseconds."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from harness.store.logs.job import NUMBER, Job, add_detail, printed, shape_in
from harness.store.logs.times import microseconds
from harness.store.record import ShapeResult

LINE = re.compile(r"(?:(test|benchmark)(?:-count|\.(\d{1,6})\.([a-z]+))|check): ?(.*)")


def read_evaluator(lines: Sequence[re.Match[str]], keys: Collection[str]) -> Job:
    """One invocation's lines. They do not tell a benchmark run from a ranked one."""
    job = Job(from_service=False)
    cases: dict[str, dict[str, str]] = defaultdict(dict)
    for _, index, key, value in (line.groups() for line in lines if line[2]):
        cases[index][key] = value
    if any("report" in case for case in cases.values()):
        job.error = "a profile has no check and no times"
        return job
    stage = job.stage("test" if lines[0][1] == "test" else "unknown")
    stage.rows = [row for case in cases.values() if (row := _row(case, keys))]
    if lines[-1][1]:
        stage.fail("crashed", "the evaluator's output ends before its `check` line")
    else:
        stage.status = "pass" if lines[-1][4] == "pass" else "wrong"
    return job


def _row(case: dict[str, str], keys: Collection[str]) -> ShapeResult | None:
    shape = shape_in(case.get("spec", ""), keys)
    numbers = {key: value for key, value in case.items() if re.fullmatch(NUMBER, value)}
    us = {key: microseconds(value, "ns") for key, value in numbers.items()}
    if not shape or not (us.get("mean") or "status" in case):
        return None
    row = ShapeResult(shape=shape, status="pass" if case.get("status", "pass") == "pass" else "wrong")
    for line in (case.get("error") or case.get("message", "")).split("\\n"):
        add_detail(row, line)
    if row.status == "pass" and us.get("mean"):
        row.us = row.mean_us = us["mean"]
        figures = printed(row)
        figures.error_us, figures.best_us, figures.worst_us = us.get("err"), us.get("best"), us.get("worst")
        figures.runs = int(numbers["runs"]) if numbers.get("runs", "").isdigit() else None
    return row
