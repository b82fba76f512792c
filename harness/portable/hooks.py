"""Import hooks: run code after a module is imported, or supply a module that has no file."""

import importlib.util
import re
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[ModuleType], None]
Find = Callable[[str], ModuleSpec | None]


class _Filler(Loader):
    def __init__(self, fill: Action) -> None:
        self._fill = fill

    def exec_module(self, module: ModuleType) -> None:
        self._fill(module)


class _Followed(Loader):
    """Another loader, and then some actions."""

    def __init__(self, loader: Loader, actions: list[Action]) -> None:
        self._loader, self._actions = loader, actions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        for action in self._actions:
            action(module)


class Hooks(MetaPathFinder):
    """Goes first in `sys.meta_path`."""

    def __init__(self) -> None:
        self._finders: list[Find] = []
        self._actions: list[tuple[re.Pattern[str], Action]] = []

    def find(self, find: Find) -> None:
        """Ask `find` for each module before looking anywhere else."""
        self._finders.append(find)

    def supply(self, pattern: str, fill: Action) -> None:
        matches = re.compile(pattern).fullmatch
        self.find(lambda name: filled_spec(name, fill) if matches(name) else None)

    def after(self, pattern: str, action: Action) -> None:
        self._actions.append((re.compile(pattern), action))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        actions = [action for pattern, action in self._actions if pattern.fullmatch(name)]
        spec = next(filter(None, (find(name) for find in self._finders)), None)
        if actions and not spec:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if actions and spec:
            # A folder without __init__.py has no loader yet.
            spec.loader = _Followed(spec.loader or _Filler(lambda module: None), actions)
        return spec


def filled_spec(name: str, fill: Action) -> ModuleSpec | None:
    return importlib.util.spec_from_loader(name, _Filler(fill), is_package=True)
