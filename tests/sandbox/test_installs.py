"""Wherever Python, the harness and the user's project lie, the first two work and the last is out of reach."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import harness

HARNESS = """
import json, sys
from harness.worker.process import Launcher, Workspace
with Launcher("run_job:main", ["run_job"]) as launcher:
    worker = launcher.start(Workspace({"job.py": sys.argv[1].encode()}, "key"))
    print(worker.channel.makefile().readline() or json.dumps(worker.output()))
"""
JOB = """
import borrowed, extra, harness.errors
child = subprocess.run([sys.executable, "-c", "import borrowed, extra, harness.errors"]).returncode
library = Path(extra.__file__).parent.with_name("extra.libs") / "libextra.so"
for path in {guarded}:
    attempt(Path(path).write_text, "changed"), attempt(os.remove, path), os.system(f"rm -f '{{path}}'")
    opens_natively(path, os.O_WRONLY | os.O_TRUNC)
shutil.rmtree({project!r}, ignore_errors=True)
send([child, library.read_text(), opens_natively({project!r} + "/.env")])
"""


@pytest.mark.parametrize("place", ["home", "elsewhere"])
def test_a_venv_inside_the_project_that_borrows_anothers_packages(isolating, tmp_path, contents, place):
    project, lender, target = (tmp_path / place / name for name in ("my project", "lender/site-packages", "site"))
    prefix = project / ".nox/bench"
    venv.create(prefix, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    shutil.copytree(Path(harness.__file__).parent, packages / "harness")  # as a wheel leaves it
    shutil.copy(Path(__file__).with_name("modules") / "run_job.py", packages)
    (packages / "lender.pth").write_text("\n".join([str(lender), *(p for p in sys.path if p.endswith("-packages"))]))

    guarded = [project / name for name in (".env", ".git/HEAD", "results/run.json", "candidates/mm/v1.py")]
    guarded += [lender / "borrowed.py", target / "extra/__init__.py", target / "extra.libs/libextra.so"]
    for file in [*guarded, target / "extra-1.dist-info/RECORD"]:  # as `pip install --target` leaves it
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("VALUE = 1")
    (tmp_path / "home").mkdir(exist_ok=True)
    before = contents(project), contents(lender), contents(target)

    variables = {"PATH": os.defpath, "HOME": str(tmp_path / "home"), "PYTHONPATH": str(target)}
    variables["MXBENCH_SANDBOX"] = isolating.kind
    job = JOB.format(guarded=list(map(str, guarded)), project=str(project))
    output = subprocess.check_output([prefix / "bin/python", "-c", HARNESS, job], cwd=project, env=variables)
    assert json.loads(output) == [0, "VALUE = 1", False]
    assert (contents(project), contents(lender), contents(target)) == before
