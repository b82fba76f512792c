"""Reading --shape."""

import re
from collections.abc import Sequence

from harness.errors import UsageError
from harness.tasks.board import KEY, VALUE, Board, Shape, read_value

_PAIR = re.compile(rf"({KEY})\s*[=:]\s*({VALUE})")
_MAY_BE_ZERO = ("nsharedexperts", "seed")


def select_shapes(board: Board, specs: Sequence[str]) -> list[Shape]:
    """The shapes that `specs` name, in order and without repeats."""
    selected: list[Shape] = []
    for spec in specs:
        selected += [shape for shape in _select(board, spec) if shape not in selected]
    return selected


def speaks_of(board: Board, spec: str) -> bool:
    """Whether `spec` is written in this board's keys."""
    return _word(spec) in _sets(board) or any(_key(board, key) in board.keys for key, _ in _PAIR.findall(spec))


def _sets(board: Board) -> dict[str, tuple[Shape, ...]]:
    return {"all": board.benchmarks, "tests": board.tests, **board.shape_sets}


def _word(spec: str) -> str:
    return spec.strip().lower()


def _key(board: Board, typed: str) -> str:
    # The config dict spells d_expert where the task's cases spell dexpert.
    alike = (key for key in (*board.keys, "seed") if key.lower().replace("_", "") == typed.lower().replace("_", ""))
    return typed if typed in board.keys else next(alike, typed)


def _select(board: Board, spec: str) -> Sequence[Shape]:
    if _word(spec) in _sets(board):
        return _sets(board)[_word(spec)]
    wanted = _parse(board, spec)
    if not any(wanted.items() <= shape.items() for shape in board.official) and "seed" not in board.required_keys:
        wanted.pop("seed", None)  # lines pasted from a leaderboard log have one
    for shape in board.official:
        if wanted in (shape, {key: shape[key] for key in board.label_keys if key in shape}):
            return [shape]
    for official in (board.benchmarks, board.tests):
        if matches := [shape for shape in official if wanted.items() <= shape.items()]:
            return matches
    if missing := ", ".join(key for key in board.required_keys if key not in wanted):
        known = "; ".join(board.label(shape) for shape in board.benchmarks)
        raise UsageError(
            f"--shape {spec!r} matches no official {board.name} shape ({known}). For your own, add {missing}"
        )
    shape = {key: wanted[key] for key in board.keys if key in wanted}
    if objection := board.objection(shape):
        raise UsageError(f"--shape {spec!r} is not a valid {board.name} shape: {objection}")
    return [shape]


def _parse(board: Board, spec: str) -> Shape:
    pairs = _PAIR.findall(spec)
    if not pairs or _PAIR.sub("", spec).strip(",; \t\r\n"):
        example, sets = board.label(board.benchmarks[0]), ", ".join(_sets(board))
        raise UsageError(f"cannot read --shape {spec!r}: write it as in {example}, or as one of {sets}")
    wanted: Shape = {}
    for typed, text in pairs:
        key, value = _key(board, typed), read_value(text)
        if key not in (*board.keys, "seed"):
            raise UsageError(f"--shape {spec!r}: {board.name} has no {key}; its keys are {', '.join(board.keys)}")
        if key in wanted:
            raise UsageError(f"--shape {spec!r} gives {key} twice; repeat --shape for several shapes")
        known = [shape[key] for shape in board.official if key in shape]
        if all(type(other) is int for other in known):
            least = min(0 if key in _MAY_BE_ZERO else 1, *known, 1)
            if type(value) is not int or not least <= value < 10**12:
                raise UsageError(f"--shape {spec!r}: {key} must be a whole number, at least {least}")
        wanted[key] = value
    return wanted
