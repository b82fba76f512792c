"""Replaces attributes of torch, Triton and the standard library, in a way that can be undone."""

import contextlib
import functools
import importlib.abc
import sys
from collections.abc import Callable, Iterator
from typing import Any

_undo: list[Callable[[], Any]] = []


def replace(owner: Any, name: str, value: Any) -> None:
    if name in vars(owner):
        _undo.append(functools.partial(setattr, owner, name, vars(owner)[name]))
    else:
        _undo.append(functools.partial(delattr, owner, name))
    setattr(owner, name, value)


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put the decorated function in place of another, which it gets as its first argument."""

    def decorate(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        replace(owner, name, replacement)

    return decorate


def add_finder(finder: importlib.abc.MetaPathFinder) -> None:
    sys.meta_path.insert(0, finder)
    _undo.append(functools.partial(sys.meta_path.remove, finder))


@contextlib.contextmanager
def temporarily() -> Iterator[None]:
    """Undo, on leaving, whatever was replaced inside."""
    kept = len(_undo)
    try:
        yield
    finally:
        while len(_undo) > kept:
            _undo.pop()()
