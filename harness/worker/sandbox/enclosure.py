"""One worker's private folders."""

import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.worker.sandbox.aiter_tree import AiterTree
from harness.worker.sandbox.notes import Notes


@dataclass(frozen=True)
class Host:
    mechanism: str
    cache: Path
    memory: int

    @classmethod
    def survey(cls, mechanism: str, cache: Path, memory: int, modules: list[str]) -> "Host":
        return cls("none", cache, memory)


class Enclosure:
    def __init__(self, host: Host, files: dict[str, bytes], key: str, tree: AiterTree | None) -> None:
        self.notes = Notes()
        self._root = Path(tempfile.mkdtemp(dir=host.cache))
        self._aiter = Path(shutil.copytree(tree.root, self._root / "aiter")) if tree else None
        (self._root / "work").mkdir()
        for name, content in files.items():
            (self._root / "work" / name).write_bytes(content)

    def enter(self) -> Path | None:
        os.chdir(self._root / "work")
        sys.path.insert(0, str(self._root / "work"))
        return self._aiter

    def writes(self) -> list[str]:
        return []

    def denied(self, output: str) -> list[str]:
        return []

    def keep_builds(self) -> None:
        pass

    def close(self) -> None:
        shutil.rmtree(self._root)
