"""Where commands write. Results go to stdout; progress and warnings go to stderr."""

import os
import sys

import msgspec


def emit_json(document: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(document)).decode())


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def command(name: str, arguments: str) -> str:
    """As the user would type it: through nox if that is how they came, since mxbench is then not on their PATH."""
    return f"nox -s {name} -- {arguments}" if os.environ.get("MXBENCH_VIA_NOX") else f"mxbench {name} {arguments}"
