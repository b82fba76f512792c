"""What the fork server finds out once about the machine, for all its workers."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.worker.sandbox import bytecode
from harness.worker.sandbox.visible import Visible

_BUILD_VARIABLES = ("CC", "CXX", "GPU_ARCHS", "PYTORCH_ROCM_ARCH", "TORCH_CUDA_ARCH_LIST", "ROCM_PATH", "CUDA_HOME")


@dataclass(frozen=True)
class Host:
    cache: Path
    memory: int  # bytes that one worker may use
    harness: int  # its process id
    visible: Visible
    toolchain: str
    mechanism: str = "none"

    @classmethod
    def survey(cls, cache: Path, memory: int, modules: Iterable[str]) -> "Host":
        bytecode.folder(cache).mkdir(exist_ok=True)
        return cls(cache, memory, os.getppid(), Visible.survey(modules, cache), _toolchain())

    def build_key(self, submission: str, aiter: str) -> str:
        """aiter reuses a compiled module whatever it was built from or for, so all of that goes in the key."""
        return hashlib.sha256(ascii((submission, aiter, self.mechanism, self.toolchain)).encode()).hexdigest()[:20]


def _toolchain() -> str:
    torch = sorted(found.name for entry in sys.path for found in Path(entry).glob("torch-*-info"))
    targets = set()
    for node in Path("/sys/class/kfd/kfd/topology/nodes").glob("*/properties"):
        with suppress(OSError):  # a GPU that this container was not given
            targets |= set(re.findall(r"gfx_target_version \d+", node.read_text()))
    rocm = os.path.realpath("/opt/rocm")
    return ascii((sys.version, sys.prefix, torch, rocm, sorted(targets), list(map(os.environ.get, _BUILD_VARIABLES))))
