"""Strips what terminals, markdown, comments and quoting put around a log's lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

_LONGEST = 4000
_REPORT = re.compile(r"Submitting to leaderboard: | on (?:GitHub|Modal)\b|## (?:Ranked )?Benchmark")
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\^\[)\[[0-9;?]{0,40}[A-Za-z]")
_INVISIBLE = re.compile("[\ufeff\ufe0e\ufe0f\u200b]")
_BORDERS = "│┃║↑↓▲▼█"
_LAST_PANE = re.compile(f"[{_BORDERS}]")
_CLOCK = r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*Z?\]?"
_LINE_NUMBER = r"\s*\d+[\t→]"
_PREFIX = re.compile(rf"(?:{_LINE_NUMBER})?[\s#/*>;%|•-]*(?:{_CLOCK}[\s#/*>|-]*)?")
_WRAPPED_SPEC = re.compile(r"[a-z]: \d+;(?: [a-z]+:)?$")
_SPEC_REST = re.compile(r"(?:[a-z]+: )?\d+(?:;|$| failed)")


class Line(NamedTuple):
    text: str
    # popcorn-cli prints a report between quotes and escapes those inside, so a program's output cannot fake these.
    opens_quote: bool = False
    closes_quote: bool = False


def _unwrapped(log: str) -> str:
    """The reports among the strings of a JSON document, as the service sends them and as scripts keep them."""
    try:
        return "\n".join(_reports_in(msgspec.json.decode(log.lstrip("\ufeff")))) or log
    except (msgspec.DecodeError, RecursionError):
        return log


def _reports_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _reports_in(item)
    elif isinstance(value, str) and _REPORT.search(value):
        yield value


def clean_lines(log: str) -> Iterator[Line]:
    """The lines that are not blank, with a shape that was wrapped over several joined again."""
    log = _INVISIBLE.sub("", _COLOUR.sub("", _unwrapped(log)))
    held = None
    for line in map(_clean, re.sub(r'(?<!\\)",\s?"(?=\*\*)', '"\n"', log).splitlines()):
        if held and line.text and _WRAPPED_SPEC.search(held.text[-60:]) and _SPEC_REST.match(line.text):
            held = line._replace(text=f"{held.text} {line.text}"[:_LONGEST])
        elif any(line):
            if held:
                yield held
            held = line
    if held:
        yield held


def _clean(raw: str) -> Line:
    text = _LAST_PANE.split(raw[:_LONGEST].rstrip().rstrip(_BORDERS))[-1]
    text = _PREFIX.sub("", text, count=1).rstrip()
    opens, closes = text.startswith('"**'), text == '"' or text.endswith('```"')
    text = text[opens : len(text) - closes].replace("**", "").replace("`", "").replace('\\"', '"')
    return Line(" ".join(text.rstrip("\\").split()), opens, closes)
