"""HIP sources, ROCm's tools and downloads. Every program and server here is the test's own."""

import contextlib
import ctypes
import os
import runpy
import socket
import subprocess
import sys
import urllib.request

import pytest

from harness.portable import journal
from harness.portable.gfx950 import toolchain
from harness.portable.journal import UnsupportedError


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("hipcc -O3 k.hip", "hipcc"),
        (["/opt/absent/bin/amdclang++", "k.hip"], "amdclang"),
        ("cd /tmp && HIP_PLATFORM=amd hipcc k.hip 2>&1", "hipcc"),
        (["/absent/rocminfo"], "rocminfo"),
        ([sys.executable, "-m", "pip", "-q", "install", "thing"], "pip -q install"),
        (["bash", "-c", "uv pip install thing"], "pip install"),
        (["git", "-C", "/tmp/a", "fetch"], "git -C a fetch"),
        ("true; curl -O file", "curl"),
    ],
)
def test_commands_that_need_rocm_or_the_network_are_named(command, cause):
    with pytest.raises(UnsupportedError, match=cause):
        toolchain.vet_command(command)
    assert len(journal.drain().gaps) == 1


@pytest.mark.parametrize("command", ["", "git log -1", "grep -r hipcc .", ["pip", "list"], ["echo", "pip install"]])
def test_other_commands_are_not(command):
    journal.drain()
    toolchain.vet_command(command)
    assert not journal.drain().gaps


@pytest.mark.parametrize("start", [lambda line: os.system(line), lambda line: subprocess.run(line.split())])
def test_a_swallowed_refusal_is_recorded_and_nothing_runs(cpu, tmp_path, start):
    pip = tmp_path / "pip"
    pip.write_text(f"#!/bin/sh\necho $1 >> {tmp_path}/log\n")
    pip.chmod(0o755)
    start(f"{pip} list")
    with contextlib.suppress(Exception):
        start(f"{pip} install thing")
    assert (tmp_path / "log").read_text() == "list\n"
    assert "offline" in journal.drain().gaps[0]


def test_a_download_is_unsupported(cpu):
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(OSError, match="offline"):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"http://127.0.0.1:{server.getsockname()[1]}/module.so", timeout=1)
    assert journal.drain().gaps


def test_hip_sources_and_libraries_are_unsupported(cpu):
    from torch.utils.cpp_extension import load_inline

    with pytest.raises(UnsupportedError, match=r"HIP.*MI355X"):
        load_inline("kernel", cpp_sources="", cuda_sources="#include <hip/hip_runtime.h>")
    with pytest.raises(UnsupportedError, match="libamdhip64"):
        ctypes.cdll.LoadLibrary("libamdhip64.so")
    assert ctypes.CDLL(None).abs(-2) == 2


def test_a_missing_module_is_a_gap(cpu, tmp_path, monkeypatch):
    monkeypatch.setitem(toolchain.MODULES, "absent_module", "Install it.")
    (tmp_path / "submission.py").write_text("try:\n    import absent_module.language\nexcept ImportError:\n    pass")
    runpy.run_path(str(tmp_path / "submission.py"))
    assert journal.drain().gaps == ["Install it."]


def test_nothing_changes_on_rocm(install):
    before = subprocess.Popen.__init__, list(sys.meta_path)
    install("rocm")
    assert (subprocess.Popen.__init__, sys.meta_path) == before


def test_aiter_may_look_for_a_tool_that_is_not_there(cpu):
    names = {"__name__": "aiter.probe", "subprocess": subprocess}
    exec("status = subprocess.run('/absent/amdgpu-arch', shell=True, capture_output=True).returncode", names)
    assert names["status"] == 127
    assert not journal.drain().gaps
