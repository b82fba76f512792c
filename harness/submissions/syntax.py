"""What a file's syntax tree says about it."""

import ast
import re
import warnings
from collections.abc import Iterator

ENTRY = "custom_kernel"


def parse(source: bytes) -> ast.Module:
    """Raises SyntaxError for every source that Python cannot parse."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "too deeply nested") from error


def binds_entry(source: bytes) -> bool:
    """Whether importing the file would bind custom_kernel. For a file that does not parse, whether it tries to."""
    if ENTRY.encode() not in source:
        return False
    try:
        tree = parse(source)
    except SyntaxError:
        return re.search(rf"def {ENTRY}\b|^{ENTRY} *=".encode(), source, re.MULTILINE) is not None
    return any(map(_binds, _module_level(tree))) or any(
        isinstance(node, ast.Global) and ENTRY in node.names for node in ast.walk(tree)
    )


def input_count(source: bytes) -> int | None:
    """Into how many names custom_kernel unpacks its argument."""
    try:
        tree = parse(source)
    except SyntaxError:
        return None
    for entry in _module_level(tree):
        if isinstance(entry, ast.FunctionDef) and entry.name == ENTRY and entry.args.args:
            for node in ast.walk(entry):
                match node:
                    case ast.Assign([ast.Tuple(names) | ast.List(names)], ast.Name(unpacked)) if (
                        unpacked == entry.args.args[0].arg and not any(isinstance(name, ast.Starred) for name in names)
                    ):
                        return len(names)
    return None


def _module_level(tree: ast.Module) -> Iterator[ast.AST]:
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            pending.extend(ast.iter_child_nodes(node))


def _binds(node: ast.AST) -> bool:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
            return name == ENTRY
        case ast.ImportFrom(module=module, names=names) if module != "submission":  # a script that tests a submission
            return any((alias.asname or alias.name) == ENTRY for alias in names)
    return False
