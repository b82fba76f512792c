"""Code written for a GPU, on the CPU."""

import runpy
import subprocess
import sys

import pytest
import torch

from harness.portable.journal import UnsupportedError

QUESTIONS = "import torch\nx = torch.ones(1)\nanswers = x.is_cuda, x.device.type, torch.cuda.is_available()\n"


def run(folder, text):
    (folder / "submission.py").write_text(text)
    return runpy.run_path(str(folder / "submission.py"))


@pytest.mark.parametrize("device", ["cuda", "cuda:0", 0, torch.device("cuda", 0)])
def test_cuda_tensors_land_on_the_cpu(cpu, device):
    x = torch.arange(4, device=device)
    made = [x.to(device), x.to(device, torch.int8), x.to(device=device), x.cuda(), x.new_zeros(2, device=device)]
    made += [torch.empty(2, pin_memory=True), torch.ones_like(x, device=device), torch.nn.ReLU().cuda()(x)]
    made.append(torch.randn(2, device=device, generator=torch.Generator(device=device).manual_seed(1)))
    with torch.device(device if device else "cuda"):
        made.append(torch.zeros(2))
    assert all(tensor.is_cpu for tensor in made)


def test_other_devices_are_left_alone(cpu):
    with torch.device("meta"):
        assert torch.zeros(2).is_meta
    assert torch.zeros(2).to("meta").is_meta


def test_only_a_file_written_for_a_gpu_is_told_that_it_has_one(cpu, tmp_path_factory):
    assert run(tmp_path_factory.mktemp("plain"), QUESTIONS)["answers"][:2] == (False, "cpu")
    gpu_only = f"{QUESTIONS}y = torch.empty(1, device=x.device)\ndef later():\n    import aiter\n"
    names = run(tmp_path_factory.mktemp("gpu"), gpu_only)
    assert names["answers"] == (True, "cuda", True)
    assert names["y"].is_cpu


def test_events_queues_and_properties(cpu):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with torch.cuda.device(0), torch.cuda.stream(torch.cuda.Stream()):
        start.record()
        torch.cuda.current_stream().record_event(end)
    torch.cuda.synchronize()
    assert start.elapsed_time(end) > 0
    assert torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count == 256


def test_graphs_are_unsupported(cpu):
    with pytest.raises(UnsupportedError, match="graphs"):
        torch.cuda.CUDAGraph()


def test_torch_compile_traces_through_the_stand_ins():
    # In a process of its own, since torch.compile remembers the functions that it first saw.
    script = """
import torch
from harness.portable import gfx950
gfx950.install("cpu")
add = torch.compile(lambda x: x.to("cuda").cuda() + torch.ones(1, device="cuda"), fullgraph=True, backend="eager")
print(add(torch.ones(1)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tensor([2.])\n"
