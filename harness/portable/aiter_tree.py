"""Which aiter a run uses. Nothing here imports torch or aiter."""

import hashlib
import importlib.util
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError

BUILTIN = Path(__file__).with_name("builtin")


class AiterTree(NamedTuple):
    root: Path  # holds `aiter/`
    native: bool  # its own compiled kernels run
    version: str


def is_real(root: Path) -> bool:
    """Whether `root` holds AMD's aiter, and not the built-in package or the unrelated `aiter` on PyPI."""
    return (root / "aiter/jit/optCompilerConfig.json").is_file()


def locate(checkout: Path | None, rocm: bool) -> AiterTree:
    """The given checkout, else the aiter installed on ROCm, else the built-in package."""
    root = _checkout_root(checkout) if checkout else _installed_root() if rocm else None
    if root is None:
        return AiterTree(BUILTIN, native=False, version="portable")
    if not rocm and not importlib.util.find_spec("triton"):
        raise UsageError("--aiter runs aiter's Triton kernels, which needs Triton: pip install 'triton==3.6.*'")
    return AiterTree(root, native=rocm, version=_revision(root) + ("" if rocm else "+portable"))


def _checkout_root(checkout: Path) -> Path:
    given = checkout.expanduser().resolve()
    for root in (given, given.parent) if given.name == "aiter" else (given,):
        if is_real(root):
            return root
    cause = "holds no aiter/jit/optCompilerConfig.json" if given.is_dir() else "is not a folder"
    raise UsageError(f"--aiter {checkout} {cause}; give a clone of https://github.com/ROCm/aiter")


def _installed_root() -> Path | None:
    spec = importlib.util.find_spec("aiter")
    root = Path(spec.origin).resolve().parents[1] if spec and spec.origin else None
    return root if root and is_real(root) else None


def _revision(root: Path) -> str:
    """The commit. A wheel or an archive has none, so a digest of its Python stands in."""
    if (root / ".git").exists() and shutil.which("git"):
        head = subprocess.run(["git", "-C", root, "rev-parse", "HEAD"], capture_output=True, text=True)
        if head.returncode == 0:
            return head.stdout[:12]
    sources = b"".join(
        path.read_bytes() for path in sorted(root.glob("aiter/*.py")) + sorted(root.glob("aiter/ops/*.py"))
    )
    return f"source-{hashlib.sha256(sources).hexdigest()[:12]}"
