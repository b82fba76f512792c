"""What the leaderboard would refuse in a file, found without importing it."""

import re
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from harness.submissions.candidate import Candidate, source_lines
from harness.submissions.directives import Directive, directives
from harness.submissions.origin import SourceFile
from harness.submissions.syntax import ENTRY, binds_entry, parse
from harness.tasks import BOARDS

MAX_BYTES = 1_000_000
_SUFFIXES = (".py", ".cu", ".cuh", ".cpp")
_GPU = "MI355X"
_FORBIDDEN = re.compile(r"\w{0,30}?stream\w{0,30}", re.IGNORECASE)
_MOST_OF_A_RULE = 50
Severity = Literal["error", "warning"]  # an error is refused by the leaderboard, or cannot run there


class Finding(NamedTuple):
    line: int | None  # None if it is about the whole file
    rule: str
    message: str
    severity: Severity = "error"

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


def lint(candidate: Candidate) -> list[Finding]:
    return lint_file(SourceFile(candidate.path, candidate.source), candidate.task)


def lint_file(file: SourceFile, task: str | None = None) -> list[Finding]:
    """In line order. Without a `task`, either leaderboard may be named."""
    lines = source_lines(file.source)
    found = [*_file(file), *_python(file), *_capped([*_forbidden(lines)]), *_capped([*_directives(file, lines, task)])]
    return sorted(found, key=lambda finding: finding.line or 0)


def _capped(findings: list[Finding]) -> list[Finding]:
    shown, rest = findings[:_MOST_OF_A_RULE], findings[_MOST_OF_A_RULE:]
    if not rest:
        return shown
    first = min(rest, key=lambda finding: finding.severity)
    return [*shown, first._replace(message=f"{first.message} (and {len(rest) - 1:,} more of this rule)")]


def _file(file: SourceFile) -> Iterator[Finding]:
    if not file.path.name.endswith(_SUFFIXES):
        yield Finding(None, "name", f"the leaderboard takes only files named {', '.join(_SUFFIXES)}")
    if not file.source:
        yield Finding(None, "size", "the leaderboard refuses an empty file")
    if len(file.source) > MAX_BYTES:
        yield Finding(None, "size", f"the file has {len(file.source):,} bytes; the leaderboard takes {MAX_BYTES:,}")
    try:
        file.source.decode()
    except UnicodeDecodeError as error:
        line = len(source_lines(file.source[: error.start]))
        yield Finding(line, "encoding", "the leaderboard takes only UTF-8; save the file as UTF-8")


def _python(file: SourceFile) -> Iterator[Finding]:
    if file.path.suffix != ".py" or not 0 < len(file.source) <= MAX_BYTES:
        return
    try:
        parse(file.source)
    except SyntaxError as error:
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        yield Finding(error.lineno or None, "syntax", f"{python} cannot parse this: {error.msg}")
        return
    if not binds_entry(file.source) and not re.search(rb"import \*", file.source):
        # A file that has the name at all may bind it in a way that only running would show.
        severity: Severity = "warning" if ENTRY.encode() in file.source else "error"
        yield Finding(None, "entry", f"found no definition of {ENTRY}, which the evaluator imports", severity)


def _forbidden(lines: list[str]) -> Iterator[Finding]:
    for number, line in enumerate(lines, 1):
        if "stream" in line.lower() and (word := _FORBIDDEN.search(line)):
            yield Finding(number, "stream", f"the leaderboard refuses 'stream' anywhere, comments too: {word[0]!r}")


def _directives(file: SourceFile, lines: list[str], task: str | None) -> Iterator[Finding]:
    """The server reads the opening comments strictly. popcorn-cli reads every line, and sends the last values."""
    opening = next((index for index, line in enumerate(lines) if not line.startswith(("#", "//"))), len(lines))
    found = directives(lines)
    last = {directive.key: directive for directive in found if directive.values}
    served: dict[str, Directive] = {}
    for directive in found:
        number, key, values = directive
        strict = number <= opening
        if key not in ("leaderboard", "gpu") or not values:
            problem = f"{key} needs a value" if key in ("leaderboard", "gpu") else f"unknown key {key!r}"
            message = f"{problem}; write `#!POPCORN leaderboard NAME` or `#!POPCORN gpu {_GPU}`"
            yield Finding(number, "directive", message, "error" if strict else "warning")
        elif strict and served.setdefault(key, directive) is not directive:
            yield Finding(number, "directive", f"the server refuses a second {key}; see line {served[key].line}")
        elif key == "leaderboard" and key in served and served[key].values[0] != values[0] and last[key] is directive:
            yield Finding(number, "directive", f"the server refuses a leaderboard other than line {served[key].line}'s")
        elif last[key] is directive and (objection := _objection(directive, task)):
            yield Finding(number, "directive", objection)
        elif not strict:
            message = "only popcorn-cli reads this directive; the server stops at the first line that is no comment"
            yield Finding(number, "directive", message, "warning")
        elif number == 1 and file.source.startswith(b"\xef\xbb\xbf"):
            message = "a byte-order mark hides this directive; save the file without one"
            yield Finding(number, "directive", message, "warning")


def _objection(directive: Directive, task: str | None) -> str | None:
    value = directive.values[0]
    if directive.key == "leaderboard":
        names = [board.leaderboard for board in BOARDS.values() if task in (None, board.name)]
        return None if value in names else f"the leaderboard is {' or '.join(names)}, not {value!r}"
    if len(directive.values) > 1:
        return "popcorn-cli refuses more than one GPU"
    return None if value == _GPU else f"these leaderboards run only on {_GPU}, not {value!r}"
