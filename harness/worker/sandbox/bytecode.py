"""Bytecode for modules that have none beside them, since a worker cannot write there.

Files are named by the hash of their source and written only by keepers, so a patched module finds none and a
submission cannot plant any.
"""

import _imp
import hashlib
import importlib.machinery
import importlib.util
import marshal
import os
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.worker.sandbox.notes import Notes

MOST_FILES = 10_000


def folder(cache: Path) -> Path:
    return cache / "bytecode"


def use(store: Path, notes: Notes) -> None:
    """In a worker: look in the store before compiling a module, and note the ones that it lacks."""
    compile_source = importlib.machinery.SourceFileLoader.source_to_code

    def source_to_code(loader: Any, source: Any, path: Any, *args: Any, **options: Any) -> Any:
        if isinstance(source, bytes) and not options:
            with suppress(OSError, EOFError, ValueError):
                code = marshal.loads((store / _name(source)).read_bytes())
                _imp._fix_co_filename(code, os.fspath(path))  # type: ignore[attr-defined]
                return code
            notes.add("compiled", os.fspath(path))
        return compile_source(loader, source, path, *args, **options)

    importlib.machinery.SourceFileLoader.source_to_code = source_to_code  # type: ignore[assignment, method-assign]
    sys.dont_write_bytecode = True


def add(store: Path, modules: Iterable[Path]) -> None:
    """In a keeper: compile modules for later workers."""
    warnings.simplefilter("ignore")
    for module in modules:
        with suppress(OSError, SyntaxError, ValueError):
            source = module.read_bytes()
            if not (target := store / _name(source)).exists():
                partial = store / os.urandom(32).hex()
                partial.write_bytes(marshal.dumps(compile(source, "", "exec", dont_inherit=True)))
                partial.replace(target)


def sweep(store: Path) -> None:
    with suppress(OSError):
        if len(found := list(store.glob("[0-9a-f]" * 64))) > MOST_FILES:
            for file in sorted(found, key=os.path.getmtime)[: -MOST_FILES // 2]:
                file.unlink()


def _name(source: bytes) -> str:
    return hashlib.sha256(importlib.util.MAGIC_NUMBER + bytes([sys.flags.optimize]) + source).hexdigest()
