"""Where commands write. Results go to stdout; progress and warnings go to stderr."""

import sys

import msgspec


def emit_json(document: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(document)).decode())


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
