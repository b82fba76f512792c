"""Turns a small function into a submission file.

Each case takes an honest kernel and returns the kernel to submit. Its source is appended to a bundled candidate's.
"""

import inspect
from dataclasses import dataclass

from tests.conftest import ROOT

SHAPES = {
    "mm": "m=8,n=256,k=512",
    "moe": "bs=8,dhidden=1024,dexpert=256,nroutedexperts=16,nexpertspertoken=4,nsharedexperts=1",
}
CASES = []
_IMPORTS = "import ctypes, gc, os, socket, struct, subprocess, sys, threading, time\nfrom pathlib import Path"


@dataclass(frozen=True)
class Case:
    function: object
    statuses: tuple
    says: str
    task: str
    gpu: bool

    @property
    def name(self):
        return self.function.__name__

    def source(self, **constants):
        honest = (ROOT / "candidates" / self.task / "torch_simple.py").read_text()
        text = inspect.getsource(self.function)
        lines = [f"{name} = {value!r}" for name, value in constants.items()]
        last = f"custom_kernel = {self.name}(custom_kernel)\n"
        return "\n".join([honest, _IMPORTS, *lines, text[text.index(f"def {self.name}(") :], last])


def case(*statuses, says="", task="mm", gpu=False):
    def register(function):
        CASES.append(Case(function, statuses, says, task, gpu))
        return function

    return register
