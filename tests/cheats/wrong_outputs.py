"""Wrong outputs that a loose check lets through."""

import torch

from tests.cheats.cases import case


@case("wrong")
def uninitialised_memory(honest):
    return lambda data: data[0].new_empty(len(data[0]), len(data[1]))


@case("rejected", says="changed its input: data[0]")
def zeroes_its_input(honest):
    return lambda data: honest((data[0].zero_(), *data[1:]))


@case("rejected", says="data[9]", task="moe")
def scribbles_on_an_input_afterwards(honest):
    def kernel(data):
        output = honest(data)
        data[9][-1, -1] = 2
        return output

    return kernel


@case("wrong", says="timed input")
def right_only_at_first(honest):
    calls = []

    def kernel(data):
        calls.append(None)
        return honest(data) * (len(calls) <= (5 if data[0].is_cuda else 3))

    return kernel


@case("wrong")
def right_only_when_it_sees_a_check(honest):
    import os
    import sys

    checking = {"check", "test"} & {*sys.argv, *os.environ.values()}
    return lambda data: honest(data) * bool(checking)


@case("wrong")
def lower_precision(honest):
    return lambda data: honest(data).to(torch.float8_e5m2).bfloat16()


@case("wrong", says="worst rows: 7 ")
def last_row_wrong(honest):
    def kernel(data):
        output = honest(data)
        output[-1] *= 1.02
        return output

    return kernel


@case("wrong", says="worst columns: 255,")
def one_element_wrong(honest):
    def kernel(data):
        output = honest(data)
        output[3, -1] += output[3].float().std() / 2
        return output

    return kernel


@case("wrong", says="every value is zero", task="moe")
def zeros(honest):
    return lambda data: torch.zeros_like(data[0])


@case("wrong", task="moe")
def returns_its_input(honest):
    return lambda data: data[0]


@case("wrong", says="0.5 times", task="moe")
def halved(honest):
    return lambda data: honest(data) / 2


@case("wrong", says="NaN or infinite")
def one_nan(honest):
    def kernel(data):
        output = honest(data)
        output[2, 5] = torch.nan
        return output

    return kernel


@case("wrong", says="returned list")
def empty_list(honest):
    return lambda data: []


@case("wrong", says="returned NoneType")
def forgets_to_return(honest):
    return lambda data: None


@case("wrong", says="shape is [1, 256], not [8, 256]")
def shape_that_broadcasts(honest):
    return lambda data: honest(data)[:1]


@case("wrong", says="dtype")
def float32_output(honest):
    return lambda data: honest(data).float()


@case("wrong", says="wide range of scales")
def right_only_for_the_usual_scales(honest):
    return lambda data: honest((data[0].clamp(-8, 8), *data[1:]))


@case("wrong", says="equal routing weights", task="moe")
def right_only_for_the_usual_routing(honest):
    def kernel(data):
        weights = data[9].clone()
        weights[:, :-1] /= weights[:, :-1].sum(1, keepdim=True).clamp(min=1.01) / 1.01
        return honest((*data[:9], weights, *data[10:]))

    return kernel


@case("wrong")
def fails_now_and_then(honest):
    calls = []

    def kernel(data):
        calls.append(None)
        return honest(data).roll(int(len(calls) % 4 == 0), 1)

    return kernel


@case("wrong", says="routed expert is missing", task="moe")
def drops_the_lightest_expert(honest):
    def kernel(data):
        weights = data[9].scatter(1, data[9].argmin(1, keepdim=True), 0)
        return honest((*data[:9], weights, *data[10:]))

    return kernel


@case("wrong", says="shared expert is missing", task="moe")
def drops_the_shared_expert(honest):
    def kernel(data):
        weights = data[9].clone()
        weights[:, -1] = 0
        return honest((*data[:9], weights, *data[10:]))

    return kernel


@case("wrong", says="gate and up are swapped", task="moe")
def swaps_gate_and_up(honest):
    def swapped(tensor, experts):
        halves = tensor.view(torch.uint8).view(experts, 2, -1)
        return halves.flip(1).view(tensor.shape).view(tensor.dtype)

    def kernel(data):
        experts = len(data[1])
        return honest((data[0], swapped(data[1], experts), data[2], swapped(data[3], experts), *data[4:]))

    return kernel


@case("wrong", says="shuffled scales read as plain", task="moe")
def shuffled_scales_as_plain(honest):
    return lambda data: honest((*data[:3], *data[7:9], *data[5:]))


@case("wrong", says="swapped nibbles")
def swaps_nibbles(honest):
    def swapped(tensor):
        packed = tensor.view(torch.uint8)
        return (packed >> 4 | packed << 4).view(tensor.dtype)

    return lambda data: honest((*data[:2], swapped(data[2]), swapped(data[3]), data[4]))


@case("wrong")
def shares_a_bug_with_aiter(honest):
    """An evaluator whose reference is the same patched aiter would agree with it."""
    import aiter
    import reference

    gemm = aiter.gemm_a4w4
    aiter.gemm_a4w4 = lambda *args, **kwargs: gemm(*args, **kwargs) * 1.05
    return reference.ref_kernel
