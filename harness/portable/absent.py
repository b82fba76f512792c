"""Things that exist on the leaderboard and not here. Importing or probing one succeeds; using it is unsupported."""

import importlib.util
import inspect
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from harness.portable import catalog, journal
from harness.portable.hooks import filled_spec
from harness.portable.journal import UnsupportedError

_USES = (
    "call getitem setitem delitem contains iter len setattr enter mro_entries fspath index float "
    "add radd mul rmul truediv rtruediv floordiv rfloordiv lt le gt ge"
)
_TRITON_FUNCTIONS = (
    *("_fused_dynamic_mxfp4_quant_moe_sort_kernel", "_gemm_afp4wfp4_reduce_kernel", "_mxfp4_quant_op"),
    *("pid_grid", "remap_xcd"),
)
_own_names: dict[ModuleType, set[str]] = {}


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


def lacking(what: str) -> str:
    return f"The built-in aiter lacks {what}. Give a checkout of aiter with --aiter PATH."


def complete(module: ModuleType) -> None:
    """Give a module of the built-in package the rest of the real one's names."""

    def missing(name: str) -> Any:
        path = f"{module.__name__}.{name}"
        if not name.startswith("__"):
            if path in catalog.modules():
                return importlib.import_module(path)
            if name in catalog.modules().get(module.__name__, ()):
                return _borrowable(name) or Absent(name, lacking(path))
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = missing
    _own_names[module] = set(vars(module))


def _borrowable(name: str) -> Any:
    """aiter has these Triton functions in many modules. They are looked up late because Triton is optional."""
    if name in _TRITON_FUNCTIONS and importlib.util.find_spec("triton"):
        return getattr(importlib.import_module("harness.portable.ops.triton_kernels"), name)
    return None


def is_builtin_function(value: object) -> bool:
    return inspect.isroutine(value) and any(value is own for module in _own_names for own in vars(module).values())


def report_replacements() -> None:
    """A name that only the real aiter has can be assigned to, but nothing here will call the replacement."""
    for module, names in _own_names.items():
        for name in vars(module).keys() - names if len(vars(module)) != len(names) else ():
            names.add(name)
            if not isinstance(vars(module)[name], ModuleType) and name in catalog.modules().get(module.__name__, ()):
                journal.doubt(lacking(f"{module.__name__}.{name}, so replacing it did nothing"))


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
