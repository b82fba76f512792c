import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # spinning threads stall tests that share a core
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test files: aiter's vectors, real submissions and real logs."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared, which holds the outside test files, is absent")
    return folder


@pytest.fixture
def run_mxbench(tmp_path):
    """Runs the command in `tmp_path`, and requires its exit code. Returns stdout, or stderr after bad usage."""

    def run(*arguments, exits=0):
        done = subprocess.run(
            [sys.executable, "-m", "harness", *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode in (exits if isinstance(exits, tuple) else [exits]), done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr if done.returncode == 2 else done.stdout

    return run


@pytest.fixture(scope="session")
def supported_triton():
    from harness.portable import gfx950

    if not gfx950.fits(pytest.importorskip("triton")):
        pytest.skip(f"needs Triton {gfx950.TRITON_RELEASE}")
