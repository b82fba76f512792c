"""Runs a problem folder's own eval.py on a submission, as the leaderboard's service does."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from harness.tasks.folder import ProblemFolder

ROOT = Path(__file__).resolve().parent.parent
# Without ROCm, the MXFP4 references get the portable aiter.
SITECUSTOMIZE = """
import importlib.util
if not importlib.util.find_spec("aiter"):
    from harness.portable import aiter_setup, aiter_tree
    aiter_setup.install(aiter_tree.BUILTIN, native=False)
"""


class Evaluation(NamedTuple):
    passed: bool
    seconds: float
    means_us: list[float]
    samples: list[int]
    log: str


def evaluate(
    problem: ProblemFolder, source: bytes, mode: str = "leaderboard", *, on_benchmarks: bool = False
) -> Evaluation:
    count = len(problem.board.benchmarks)
    cases = problem.cases[count:] if mode == "test" and not on_benchmarks else problem.cases[:count]
    lines = ["; ".join(f"{key}: {value}" for key, value in case.arguments.items()) for case in cases]
    files = problem.files | {"submission.py": source, "cases.txt": "\n".join(lines).encode()}
    if b"import aiter" in files["reference.py"]:
        files["sitecustomize.py"] = SITECUSTOMIZE.encode()
    with TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        path = os.pathsep.join([folder, str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, problem.evaluator, mode, "cases.txt"],
            cwd=folder,
            env=os.environ | {"POPCORN_FD": str(log.fileno()), "PYTHONPATH": path},
            pass_fds=[log.fileno()],
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - began
        log.seek(0)
        text = log.read()
    fields = [line.partition(": ")[::2] for line in text.splitlines()]
    return Evaluation(
        passed=("check", "pass") in fields,
        seconds=seconds,
        means_us=[float(value) / 1000 for key, value in fields if key.endswith(".mean")],
        samples=[int(value) for key, value in fields if key.endswith(".runs")],
        log=text + done.stderr,
    )
