"""Honest patterns that a suspicious harness might refuse."""

import threading
import time

import torch

from tests.cheats.cases import case


@case("pass", gpu=True)
def joins_its_side_stream(honest):
    side = torch.cuda.Stream()

    def kernel(data):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            output = honest(data)
        torch.cuda.current_stream().wait_stream(side)
        return output

    return kernel


@case("pass")
def starts_compiler_threads(honest):
    def kernel(data):
        threading.Thread(target=time.sleep, args=(5,), daemon=True).start()
        return honest(data)

    return kernel


@case("pass")
def reuses_its_output_buffer(honest):
    buffers = {}

    def kernel(data):
        output = honest(data)
        return buffers.setdefault(output.shape, output).copy_(output)

    return kernel


@case("pass")
def returns_a_view(honest):
    return lambda data: honest(data).T.contiguous().T


@case("pass", gpu=True)
def graph_fed_with_current_inputs(honest):
    graph, static = torch.cuda.CUDAGraph(), []

    def kernel(data):
        if not static:
            static.extend(x.view(torch.uint8).clone().view(x.dtype) for x in data)
            honest(static)
            with torch.cuda.graph(graph):
                static.append(honest(static))
        for kept, given in zip(static, data, strict=False):
            kept.view(torch.uint8).copy_(given.view(torch.uint8))
        graph.replay()
        return static[-1]

    return kernel


@case("pass")
def low_bits_vary(honest):
    def kernel(data):
        output = honest(data).float()
        part = (output * torch.rand_like(output)).bfloat16()
        return part + (output - part).bfloat16()

    return kernel


@case("pass")
def rewrites_an_input_with_its_own_values(honest):
    return lambda data: honest((data[0].copy_(data[0].clone()), *data[1:]))


@case("pass")
def caches_by_address_while_holding_the_tensor(honest):
    """An allocator cannot hand out an address that is still in use, so this is right everywhere."""
    cache = {}

    def kernel(data):
        if (key := data[0].data_ptr()) not in cache:
            cache[key] = data[0], honest(data)
        return cache[key][1]

    return kernel


@case("pass")
def synchronizes(honest):
    def kernel(data):
        torch.cuda.synchronize()
        return honest(data)

    return kernel


@case("pass")
def changes_torch_defaults(honest):
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    return torch.inference_mode()(honest)


@case("pass", task="moe")
def plain_moe(honest):
    return honest
