"""FlyDSL is installed on the leaderboard, so aiter must choose its kernels here too. Running one is unsupported."""

from types import ModuleType
from typing import NoReturn

from harness.portable.absent import Absent
from harness.portable.journal import UnsupportedError

PACKAGES = r"(flydsl|_mlir|aiter\.ops\.flydsl\.kernels)(\..+)?"
_GAP = "FlyDSL kernels compile only for AMD GPUs. Run this on ROCm."


def fill(module: ModuleType) -> None:
    def member(name: str) -> Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent(name, _GAP)

    vars(module).update(__getattr__=member, __version__="0", __file__=__file__)


def refuse() -> NoReturn:
    raise UnsupportedError(_GAP)
