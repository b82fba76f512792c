"""What a session needs of a task, whether built in or read from a problem folder."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import torch

from harness.portable.leaderboard import FILES
from harness.tasks import BOARDS, Shape
from harness.tasks.external import Reference
from harness.tasks.folder import ProblemFolder
from harness.tasks.problem import Workload, workload


class Task(NamedTuple):
    files: Mapping[str, bytes]  # beside the submission
    workload: Callable[[Shape, torch.device, int], Workload]  # the last is the seed
    options: tuple[str, ...]  # that select it on the command line
    for_gfx950: bool  # its Triton kernels expect that GPU's behaviour, wherever they run


def tasks(folder: ProblemFolder | None) -> dict[str, Task]:
    """By their boards' names."""
    if folder:
        options = ("--problem", str(folder.path))
        return {folder.board.name: Task(folder.files, Reference(folder).workload, options, for_gfx950=False)}
    return {
        name: Task(FILES[name], partial(workload, board), ("--task", name), for_gfx950=True)
        for name, board in BOARDS.items()
    }
