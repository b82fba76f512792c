"""The modules and names that the real aiter has, so that a gap in the built-in package is not taken for a typo.

`python -m harness.portable.catalog CHECKOUT` rewrites the list.
"""

import ast
import functools
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

LIST = Path(__file__).with_name("catalog.txt")
MOVED = "->"  # a line `old -> new` is an old import path that aiter still answers


@functools.cache
def modules() -> dict[str, list[str]]:
    return {module: names for module, *names in map(str.split, LIST.read_text().splitlines())}


def survey(root: Path) -> str:
    """The list for the checkout at `root`, from its source alone."""
    files = {".".join(path.relative_to(root).with_suffix("").parts): path for path in root.glob("aiter/**/*.py")}
    files = {module.removesuffix(".__init__"): path for module, path in files.items()}
    trees = {module: ast.parse(path.read_bytes()) for module, path in files.items()}

    def bound(node: ast.AST, package: str) -> Iterator[str]:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (name for name in names_in(source) if not name.startswith("_"))
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        else:
            for child in ast.iter_child_nodes(node):
                yield from bound(child, package)

    def names_in(module: str) -> list[str]:
        if module not in trees:
            return []
        package = module if files[module].stem == "__init__" else module.rpartition(".")[0]
        return sorted({name for name in bound(trees[module], package) if not name.startswith("__")})

    folders = {module.rsplit(".", depth)[0] for module in files for depth in range(module.count(".") + 1)}
    lines = [" ".join([module, *names_in(module)]) for module in folders]
    for node in trees["aiter.ops.triton"].body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "_BACKWARD_COMPAT_MAP":
            moves = ast.literal_eval(node.value).items()
            lines += [f"aiter.ops.triton.{old} {MOVED} aiter.ops.triton.{new}" for old, new in moves]
    return "\n".join(sorted(lines)) + "\n"


if __name__ == "__main__":
    LIST.write_text(survey(Path(sys.argv[1])))
