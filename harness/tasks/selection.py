"""Reading --shape."""

import re
from collections.abc import Sequence

from harness.errors import UsageError
from harness.tasks.board import Board, Shape

_PAIR = re.compile(r"([a-z_]+)\s*[=:]\s*([0-9]{1,12})\b")
_MAY_BE_ZERO = ("nsharedexperts", "seed")


def select_shapes(board: Board, specs: Sequence[str]) -> list[Shape]:
    """The shapes that `specs` name, in order and without repeats."""
    selected: list[Shape] = []
    for spec in specs:
        selected += [shape for shape in _select(board, spec) if shape not in selected]
    return selected


def speaks_of(board: Board, spec: str) -> bool:
    """Whether `spec` is written in this board's keys."""
    return _word(spec) in _sets(board) or any(key in board.keys for key, _ in _pairs(spec))


def _sets(board: Board) -> dict[str, tuple[Shape, ...]]:
    return {"all": board.benchmarks, "tests": board.tests, **board.shape_sets}


def _word(spec: str) -> str:
    return spec.strip().lower()


def _pairs(spec: str) -> list[tuple[str, int]]:
    # The config dict spells d_expert where the task's cases spell dexpert.
    return [(key.replace("_", ""), int(value)) for key, value in _PAIR.findall(_word(spec))]


def _select(board: Board, spec: str) -> Sequence[Shape]:
    if _word(spec) in _sets(board):
        return _sets(board)[_word(spec)]
    wanted = _parse(board, spec)
    if len(wanted) == len(board.keys):
        shape = {key: wanted[key] for key in board.keys}
        if objection := board.objection(shape):
            raise UsageError(f"--shape {spec!r} is not a valid {board.name} shape: {objection}")
        return [shape]
    for official in (board.benchmarks, board.tests):
        if matches := [shape for shape in official if wanted.items() <= shape.items()]:
            return matches
    missing = ", ".join(key for key in board.keys if key not in wanted)
    known = "; ".join(board.label(shape) for shape in board.benchmarks)
    raise UsageError(f"--shape {spec!r} matches no official {board.name} shape ({known}). For your own, add {missing}")


def _parse(board: Board, spec: str) -> Shape:
    pairs = _pairs(spec)
    if not pairs or _PAIR.sub("", _word(spec)).strip(",; \t"):
        example, sets = board.label(board.benchmarks[0]), ", ".join(_sets(board))
        raise UsageError(f"cannot read --shape {spec!r}: write whole numbers as in {example}, or one of {sets}")
    wanted: Shape = {}
    for key, value in pairs:
        if key not in (*board.keys, "seed"):
            raise UsageError(f"--shape {spec!r}: {board.name} has no {key}; its keys are {', '.join(board.keys)}")
        if key in wanted:
            raise UsageError(f"--shape {spec!r} gives {key} twice; repeat --shape for several shapes")
        if value == 0 and key not in _MAY_BE_ZERO:
            raise UsageError(f"--shape {spec!r}: {key} must be at least 1")
        wanted[key] = value
    wanted.pop("seed", None)  # lines pasted from a leaderboard log have one
    return wanted
