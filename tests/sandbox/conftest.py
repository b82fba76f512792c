import hashlib
import json
import os
import textwrap
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from harness.errors import UsageError
from harness.worker.process import Launcher, Workspace

MODULES = Path(__file__).with_name("modules")
SANDBOXES = ["namespaces", "landlock", "first-landlock"]
PATIENCE = 60


class Job:
    """A worker that runs a piece of test code."""

    def __init__(self, worker):
        self.worker = worker
        worker.channel.settimeout(PATIENCE)

    def receive(self):
        line = b""
        while not line.endswith(b"\n"):
            byte = self.worker.channel.recv(1)
            assert byte, f"{self.worker.stop()}\n{self.worker.output()}"
            line += byte
        return json.loads(line)

    def finish(self):
        """Wait for it to end by itself."""
        assert self.worker.channel.recv(1) == b""
        self.ending = self.worker.stop()
        return self.ending


class Machine:
    """A made-up user's files, and a launcher that runs among them."""

    def __init__(self, root, kind, variables=(), preload=()):
        self.kind, self.home, self.cache = kind, root / "home", root / "home/.cache/mxbench"
        self.project = self.home / "project"
        self.secrets = [self.home / ".ssh/id_ed25519", self.home / ".netrc", self.project / ".env"]
        self.secrets += [self.project / ".git/config", self.project / "results/run.json"]
        for file in [*self.secrets, self.project / "library/__init__.py"]:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("VALUE = 1\n")
        search = [MODULES, self.project, self.home, *filter(None, os.environ.get("PYTHONPATH", "").split(":"))]
        self.variables = {
            "HOME": str(self.home),
            "MXBENCH_CACHE": str(self.cache),
            "MXBENCH_SANDBOX": kind.removeprefix("first-"),
            "PYTHONPATH": ":".join(map(str, search)),
            **dict(variables),
        }
        preload = ["run_job", *preload, *["first_landlock"] * (kind == "first-landlock")]
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.variables.items():
                patch.setenv(name, value)
            self.launcher = Launcher("run_job:main", preload, sandbox=kind != "none")
        try:
            assert self.launcher.mechanism == kind.removeprefix("first-")
        except UsageError as error:
            self.launcher.close()
            pytest.skip(str(error))

    def start(self, code, key=None, aiter=None, files=()):
        contents = {"job.py": textwrap.dedent(code).encode(), **dict(files)}
        return Job(self.launcher.start(Workspace(contents, key or uuid.uuid4().hex, aiter)))

    def run(self, code, **options):
        """The one value that the code sends, and how its worker ended."""
        job = self.start(code, **options)
        value = job.receive()
        assert job.finish().cause is None, job.worker.output()
        return value, job.ending


def _shared_machine(request, tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("machine"), request.param)
    with machine.launcher:
        yield machine


sandboxed = pytest.fixture(_shared_machine, name="sandboxed", scope="session", params=SANDBOXES)
machine = pytest.fixture(_shared_machine, name="machine", scope="session", params=["namespaces", "landlock", "none"])
isolating = pytest.fixture(_shared_machine, name="isolating", scope="session", params=["namespaces", "landlock"])


@pytest.fixture
def new_machine(tmp_path):
    with ExitStack() as launchers:

        def make(kind, root=tmp_path, **options):
            made = Machine(root, kind, **options)
            launchers.enter_context(made.launcher)
            return made

        yield make


@pytest.fixture
def tree(tmp_path):
    """A small stand-in for an aiter checkout."""
    root = tmp_path / "check,out: 1"
    files = ["aiter/__init__.py", "aiter/jit/core.py", "aiter/configs/tuned.csv", "hsa/gemm.co", ".git/config"]
    for name in [*files, "aiter/jit/build/lock_module_moe", "aiter/jit/build/module_moe/build/lock"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("VALUE = 1\n")
    return root


@pytest.fixture
def contents():
    def read(root):
        paths = (path for path in root.rglob("*") if {".git", "__pycache__"}.isdisjoint(path.relative_to(root).parts))
        return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in paths}

    return read


@pytest.fixture
def gone():
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return has_ended


@pytest.fixture
def eventually():
    def wait_until(condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait_until
