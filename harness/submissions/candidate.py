"""One version of a submission: its bytes, read once, and what to call it."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.store.record import Version


def content_hash(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


def source_text(source: bytes) -> str:
    return source.decode("utf-8-sig", errors="replace")


def source_lines(source: bytes) -> list[str]:
    """Numbered as Python numbers them; str.splitlines would also break at a form feed."""
    return re.split(r"\r\n?|\n", source_text(source))


@dataclass(frozen=True)
class Candidate:
    name: str
    task: str
    source: bytes = field(repr=False)
    sha256: str
    path: Path
    revision: str | None = None  # the commit, if `source` came from git and not from the file at `path`

    @property
    def label(self) -> str:
        return f"{self.task}/{self.name}"

    @property
    def version(self) -> Version:
        path = os.path.relpath(self.path) + (f"@{self.revision}" if self.revision else "")
        return Version(name=self.name, sha256=self.sha256, path=path, source=source_text(self.source))
