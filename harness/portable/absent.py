"""Things that exist on the leaderboard and not here. Importing or probing one succeeds; using it is unsupported."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from harness.portable import catalog
from harness.portable.hooks import filled_spec
from harness.portable.journal import UnsupportedError

_USES = (
    "call getitem setitem delitem contains iter len setattr enter mro_entries fspath index float "
    "add radd mul rmul truediv rtruediv floordiv rfloordiv lt le gt ge"
)


class Absent:
    def __init__(self, name: str, cause_and_remedy: str) -> None:
        vars(self).update(__name__=name, __qualname__=name, _cause_and_remedy=cause_and_remedy)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(self._cause_and_remedy)

    def __getattr__(self, name: str) -> Any:
        # Triton's compiler asks every global of a kernel for its `__triton_*__` marks.
        if name.startswith("__") and not name.startswith("__triton"):
            raise AttributeError(name)
        self._refuse()


for _use in _USES.split():
    setattr(Absent, f"__{_use}__", Absent._refuse)


def complete(module: ModuleType) -> None:
    """Give a module of the built-in package the rest of the real one's names."""

    def missing(name: str) -> Any:
        path = f"{module.__name__}.{name}"
        if not name.startswith("__"):
            if name in catalog.modules().get(module.__name__, ()) and path not in catalog.modules():
                return Absent(name, f"the built-in aiter lacks {path}; give a checkout of aiter with --aiter PATH")
            if path in catalog.modules():
                return importlib.import_module(path)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = missing


def find_module(root: Path, name: str) -> ModuleSpec | None:
    """An empty module, or the new home of a moved one, where only the real aiter has a file."""
    if not name.startswith("aiter."):
        return None
    path = root.joinpath(*name.split("."))
    if path.is_dir() or path.with_suffix(".py").is_file() or name not in catalog.modules():
        return None

    def fill(module: ModuleType) -> None:
        vars(module)["__file__"] = str(path.with_suffix(".py"))
        if catalog.modules()[name][:1] == [catalog.MOVED]:
            sys.modules[name] = importlib.import_module(catalog.modules()[name][1])

    return filled_spec(name, fill)
