"""One package per leaderboard. Importing this needs no torch; each package's `workload` module does."""

from harness.tasks import mm, moe
from harness.tasks.board import Board, Shape

BOARDS: dict[str, Board] = {board.name: board for board in (moe.BOARD, mm.BOARD)}

__all__ = ["BOARDS", "Board", "Shape"]
