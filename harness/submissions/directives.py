"""The `#!POPCORN key value` comments that tell popcorn-cli where a file goes."""

import re
from typing import NamedTuple

_DIRECTIVE = re.compile(r"\s*(?:#|//)!POPCORN(?:\s+(.*))?", re.IGNORECASE)


class Directive(NamedTuple):
    line: int
    key: str  # in lower case, with "gpus" read as "gpu"
    values: list[str]


def directives(lines: list[str]) -> list[Directive]:
    found = []
    for number, line in enumerate(lines, 1):
        if match := _DIRECTIVE.fullmatch(line):
            key, *values = (match[1] or "").split() or [""]
            found.append(Directive(number, "gpu" if key.lower() == "gpus" else key.lower(), values))
    return found


def leaderboard_of(lines: list[str]) -> str | None:
    """The leaderboard as popcorn-cli reads it: the last directive wins."""
    named = [
        directive.values[0] for directive in directives(lines) if directive.key == "leaderboard" and directive.values
    ]
    return named[-1] if named else None
