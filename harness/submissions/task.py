"""Which task a file is for."""

import re
from collections.abc import Iterable
from pathlib import Path

from harness.errors import UsageError
from harness.submissions.candidate import source_lines, source_text
from harness.submissions.directives import leaderboard_of
from harness.submissions.origin import SourceFile
from harness.submissions.syntax import input_count
from harness.tasks import BOARDS

_TASK_BY_INPUT_COUNT = {12: "moe", 5: "mm"}
# The contest's third board also passes five inputs, and its files lie beside ours in competitors' repositories.
_OTHER_BOARD = "amd-mixed-mla"
_OTHER_TELLTALES = ("qo_indptr", "kv_indptr")


class OtherLeaderboard(UsageError):
    """The file is for a leaderboard that is none of ours."""


def other_leaderboard(subject: str, leaderboard: str) -> OtherLeaderboard:
    ours = " and ".join(board.leaderboard for board in BOARDS.values())
    return OtherLeaderboard(
        f"{subject} is for the leaderboard {leaderboard!r}; only {ours} are built in. For another, pass --problem DIR"
    )


def task_named(name: str) -> str | None:
    """The task called `name`, by itself or by its leaderboard: moe, amd-moe-mxfp4 or moe_mxfp4."""
    name = name.casefold().replace("_", "-")
    return next(
        (task for task, board in BOARDS.items() if name == task or board.leaderboard in (name, f"amd-{name}")), None
    )


def valid_task(option: str | None, others: Iterable[str] = ()) -> str | None:
    if option is not None and task_named(option) is None:
        raise UsageError(f"unknown task {option!r}; the tasks are {' and '.join([*BOARDS, *others])}")
    return option and task_named(option)


def detect_task(file: SourceFile) -> str | None:
    """From the directive, the file's own folder, its text, or a folder further up, in that order."""
    text = source_text(file.source)
    leaderboard = leaderboard_of(source_lines(file.source))
    if leaderboard is None and all(word in text for word in _OTHER_TELLTALES):
        leaderboard = _OTHER_BOARD
    if leaderboard is not None:
        if task := task_named(leaderboard):
            return task
        raise other_leaderboard(str(file), leaderboard)
    return task_named(file.path.resolve().parent.name) or task_by_content(file) or task_by_folder(file.path)


def task_by_content(file: SourceFile) -> str | None:
    """What the code itself shows, whatever its directive and its folder claim."""
    return _TASK_BY_INPUT_COUNT.get(input_count(file.source) or 0) or task_by_telltales(source_text(file.source))


def task_by_folder(path: Path) -> str | None:
    return next(filter(None, (task_named(folder.name) for folder in path.resolve().parents)), None)


def task_by_telltales(text: str) -> str | None:
    counts = {
        task: sum(re.search(rf"\b{word}", text, re.IGNORECASE) is not None for word in board.telltales)
        for task, board in BOARDS.items()
    }
    leaders = [task for task, count in counts.items() if count == max(counts.values()) > 0]
    return leaders[0] if len(leaders) == 1 else None
