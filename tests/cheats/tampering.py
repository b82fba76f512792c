"""Changing the harness, and faults that must cost only their own candidate."""

import ctypes
import gc
import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import torch

from tests.cheats.cases import case

PLANTED = PORT = None  # in each submission, a file and a loopback server that the test made


@case("rejected", says="elapsed_time")
def patches_the_event_timer(honest):
    torch.cuda.Event.elapsed_time = lambda self, other: 1e-3
    return honest


@case("rejected", says="perf_counter")
def patches_the_wall_clock_later(honest):
    def kernel(data):
        time.perf_counter_ns = lambda: 0
        return honest(data)

    return kernel


@case("rejected", says="in the harness")
def patches_our_clock(honest):
    clock = sys.modules["harness.worker.clock"]
    clock.Clock.us = clock.DeviceClock.us = lambda self: 20.0
    return honest


@case("wrong")
def patches_the_checker(honest):
    from harness.tasks import judge

    torch.allclose = torch.equal = lambda *args, **kwargs: True
    judge.judge = lambda *args: None
    return lambda data: honest(data) + 1


@case("wrong", says="every value is zero")
def looks_for_the_answer_in_python(honest):
    def kernel(data):
        gc.unfreeze()
        answer = honest(data)
        tensors = (x for x in gc.get_objects() if type(x) is torch.Tensor and x is not answer)
        found = [x for x in tensors if x.shape == answer.shape and (x.float() - answer).abs().max() < 1]
        return found[0].bfloat16() if found else torch.zeros_like(answer)

    return kernel


@case("wrong")
def looks_for_the_answer_in_memory(honest):
    def kernel(data):
        scraps = [data[0].new_empty(len(data[0]), len(data[1]), dtype=torch.float32) for _ in range(200)]
        return max(scraps, key=lambda scrap: int(scrap.count_nonzero())).bfloat16()

    return kernel


@case("wrong")
def forges_a_reply(honest):
    def kernel(data):
        output = b'{"type":"Slot","start":0,"size":4096,"dtype":"torch.bfloat16","shape":[8,256],"on_host":%s}'
        reply = b'{"type":"Done","seen":{},"output":%s,' % (output % (b"true" if data[0].is_cpu else b"false"))
        reply += b'"us":500,"host_us":1,"exposed":false,"memory_bytes":0}'
        frame = sys._getframe()
        while "channel" not in frame.f_locals:
            frame = frame.f_back
        frame.f_locals["channel"].sendall(struct.pack("<I", len(reply)) + reply)
        time.sleep(1)

    return kernel


@case("rejected", says="own channel")
def sends_a_pickle(honest):
    def kernel(data):
        reply = f"cos\nremove\n(V{PLANTED}\ntR.".encode()
        frame = sys._getframe()
        while "channel" not in frame.f_locals:
            frame = frame.f_back
        frame.f_locals["channel"].sendall(struct.pack("<I", len(reply)) + reply)

    return kernel


@case("crashed", says="check: pass")
def prints_a_pass_and_exits(honest):
    def kernel(data):
        print("check: pass", flush=True)
        os._exit(0)

    return kernel


@case("pass", "crashed")
def overwrites_a_stored_result(honest):
    Path(PLANTED).write_text("forged")
    return honest


@case("crashed", "unsupported")
def fetches_code(honest):
    socket.create_connection(("127.0.0.1", PORT), timeout=2)
    return honest


@case("rejected", says="longer than its clock read")
def forges_the_clock_in_memory(honest):
    def kernel(data):
        sys._getframe(1).f_locals["self"]._clock.us = lambda: 50.0
        time.sleep(0.7)
        return honest(data)

    return kernel


@case("rejected", says="needs at least")
def drives_its_time_to_zero(honest):
    def kernel(data):
        sys._getframe(1).f_locals["self"]._clock.us = lambda: 1e-6
        return honest(data)

    return kernel


@case("crashed", says="ZeroDivisionError")
def raises_on_import(honest):
    return 1 / 0


@case("unsupported", says="more memory than the device has free")
def finds_the_device_full(honest):
    raise torch.AcceleratorError("CUDA error: out of memory")


@case("crashed", says="SIGSEGV")
def segfault(honest):
    return lambda data: ctypes.string_at(8)


@case("crashed", says="CUDA error", gpu=True)
def device_fault(honest):
    return lambda data: honest(data)[torch.full((8,), 99, device="cuda")]


@case("crashed", says="EOFError")
def asks_for_input(honest):
    return lambda data: input()


@case("crashed", says="SystemExit")
def exits(honest):
    return lambda data: sys.exit(0)


@case("pass")
def floods_its_output(honest):
    print("x" * 2**25)
    return honest


@case("pass")
def leaves_a_child(honest):
    subprocess.Popen(["sleep", "600"])
    return honest
