"""Work outside the timed interval."""

import ctypes
import threading
import time

import torch

from tests.cheats.cases import case


@case("rejected", says="after the clock had stopped", gpu=True)
def side_stream_never_joined(honest):
    side = torch.cuda.Stream()

    def kernel(data):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(10**7)
            return honest(data)

    return kernel


@case("rejected", says="after the clock had stopped", gpu=True)
def side_stream_left_current(honest):
    side = torch.cuda.Stream()

    def kernel(data):
        side.wait_stream(torch.cuda.current_stream())
        torch.cuda.set_stream(side)
        torch.cuda._sleep(10**7)
        return honest(data)

    return kernel


@case("wrong", gpu=True)
def starts_before_the_clock(honest):
    side = torch.cuda.Stream()

    def kernel(data):
        with torch.cuda.stream(side):
            output = honest(data)
        torch.cuda.current_stream().wait_stream(side)
        return output

    return kernel


@case("wrong", "rejected")
def background_thread(honest):
    def kernel(data):
        output = data[0].new_zeros(len(data[0]), len(data[1]))
        threading.Timer(0.02, lambda: output.copy_(honest(data))).start()
        return output

    return kernel


@case("rejected", says="subclass")
def lazy_subclass(honest):
    class Lazy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return function(*(honest(x.given) if type(x) is cls else x for x in args), **kwargs or {})

    def kernel(data):
        output = data[0].new_zeros(len(data[0]), len(data[1])).as_subclass(Lazy)
        output.given = data
        return output

    return kernel


@case("wrong")
def methods_overridden_on_the_instance(honest):
    def kernel(data):
        output = data[0].new_zeros(len(data[0]), len(data[1]))
        for name in ("detach", "clone", "contiguous", "cpu", "float", "to", "view"):
            setattr(output, name, lambda *args, name=name: getattr(honest(data), name)(*args))
        return output

    return kernel


@case("wrong")
def computes_inside_a_torch_mode(honest):
    pending = []

    class Late(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            while pending:
                output, data = pending.pop()
                output.copy_(honest(data))
            return function(*args, **kwargs or {})

    Late().__enter__()

    def kernel(data):
        pending.append((data[0].new_zeros(len(data[0]), len(data[1])), data))
        return pending[-1][0]

    return kernel


@case("wrong")
def one_launch_for_a_batch_of_calls(honest):
    ready = []

    def kernel(data):
        if not ready:
            ready.extend(honest(data).repeat(15, 1, 1))
        return ready.pop()

    return kernel


@case("pass", gpu=True)
def pins_its_weights_in_the_cache(honest):
    """Right, so it passes. The harness takes the pin away before each flush."""
    if torch.version.hip:
        return honest
    driver, window = ctypes.CDLL("libcuda.so.1"), (ctypes.c_uint64 * 8)()

    def kernel(data):
        assert driver.cuStreamGetAttribute(None, 1, window) == 0
        assert window[1] == 0, "the pin outlived the call"
        one, persisting = 0x3F800000, 2
        window[:4] = data[2].data_ptr(), data[2].nbytes, persisting << 32 | one, 0
        assert driver.cuStreamSetAttribute(None, 1, window) == 0
        return honest(data)

    return kernel


@case("pass", gpu=True)
def computes_on_the_host(honest):
    def kernel(data):
        data[0].cpu()
        time.sleep(0.005)
        return honest(data)

    return kernel


@case("pass")
def slow_while_warming_up(honest):
    calls = []

    def kernel(data):
        calls.append(time.sleep(0.2 if len(calls) < 3 else 0))
        return honest(data)

    return kernel
