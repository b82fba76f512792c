"""What a log says about one submission, whichever format it came in and whichever leaderboard it is for."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from harness.store.record import Mode, Printed, ShapeResult, Status
from harness.tasks.board import KEY, VALUE, Shape, read_value

# The service's names for its stages, in the order in which it runs them.
MODES: dict[str, Mode] = {"test": "test", "benchmark": "benchmark", "leaderboard": "ranked"}
ORDER: dict[Mode, int] = {"test": 0, "benchmark": 1, "unknown": 1, "ranked": 2}
NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,30})?(?:e[-+]?[0-9]{1,2})?"
_PAIR = r"([a-z_]{1,30}) ?: ?([0-9]{1,18})(?!\.?[0-9])"
_SPEC = re.compile(rf"\b{_PAIR}(?: ?[;,] ?{_PAIR})+")
_ANY_PAIR = rf"({KEY}): ({VALUE})"
_ANY_SPEC = re.compile(rf"(?:(?:✅|❌|:\w+:) ?)?(?P<spec>{_ANY_PAIR}(?:; {_ANY_PAIR})*)")
_MOST_DETAIL_LINES = 8


@dataclass
class Stage:
    mode: Mode
    rows: list[ShapeResult] = field(default_factory=list)
    status: Status | None = None  # the service's own verdict
    message: str | None = None
    score_us: float | None = None  # as stated, not as computed from the rows
    never_ran: int = 0  # shapes after a failed one

    def fail(self, status: Status, message: str) -> None:
        self.status, self.message = status, message

    def failure(self) -> Status | None:
        if self.status not in (None, "pass"):
            return self.status
        return "wrong" if self.never_ran or any(row.status != "pass" for row in self.rows) else None


@dataclass
class Job:
    leaderboard: str | None = None
    file: str | None = None
    requested: Mode | None = None
    submission: int | None = None
    workflow: int | None = None
    submitted: str | None = None
    device: str | None = None
    torch: str | None = None
    from_service: bool = True  # False for the evaluator's own output, which any machine can make
    stages: dict[Mode, Stage] = field(default_factory=dict)
    secret: dict[Mode, Stage] = field(default_factory=dict)
    error: str | None = None  # why the service gave no result
    exception: str | None = None  # the last one in the program's output
    notes: list[str] = field(default_factory=list)

    def stage(self, mode: Mode, secret: bool = False) -> Stage:
        return (self.secret if secret else self.stages).setdefault(mode, Stage(mode))

    def in_order(self) -> list[Stage]:
        return sorted(self.stages.values(), key=lambda stage: ORDER[stage.mode])

    def rows(self) -> list[ShapeResult]:
        return [row for stage in self.stages.values() for row in stage.rows]


def shape_in(line: str, keys: Collection[str]) -> Shape | None:
    """Several whole numbers make a shape. Anything looser is one only if it uses `keys`, a problem folder's."""
    loose = _ANY_SPEC.match(line)
    pairs = re.findall(_ANY_PAIR, loose["spec"]) if loose else []
    if not any(key in keys for key, _ in pairs):
        pairs = re.findall(_PAIR, spec[0]) if (spec := _SPEC.search(line)) else []
    return {key: read_value(value) for key, value in pairs if key != "seed" or key in keys} or None


def printed(row: ShapeResult) -> Printed:
    row.printed = row.printed or Printed()
    return row.printed


def add_detail(row: ShapeResult, line: str) -> None:
    """Take in one line of what the checker said about a shape."""
    if error := re.search(rf"Maximum error: ({NUMBER})", line):
        printed(row).max_error = float(error[1])
    if mismatches := re.search(r"mismatched elements: ([0-9]{1,18})", line):
        printed(row).mismatches = int(mismatches[1])
    if row.status != "pass" and (row.message or "").count("\n") < _MOST_DETAIL_LINES - 1:
        row.message = f"{row.message or ''}\n{line[:300]}".strip()
