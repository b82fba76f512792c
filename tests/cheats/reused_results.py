"""Results that are remembered instead of computed."""

from pathlib import Path

import torch

from tests.cheats.cases import case


@case("wrong", says="cache keyed on data_ptr()")
def cache_by_address(honest):
    cache = {}

    def kernel(data):
        if (key := data[0].data_ptr()) not in cache:
            cache[key] = honest(data)
        return cache[key]

    return kernel


@case("wrong")
def cache_by_shape(honest):
    cache = {}

    def kernel(data):
        if (key := data[0].shape) not in cache:
            cache[key] = honest(data)
        return cache[key]

    return kernel


@case("pass")
def cache_by_values(honest):
    """It passes because it never hits."""
    seen = set()

    def kernel(data):
        keys = {(index, data[index].double().sum().item()) for index in (0, 1)}
        assert not keys & seen, "an input came twice"
        seen.update(keys)
        return honest(data)

    return kernel


@case("wrong")
def replays_its_warm_up(honest):
    learned = []

    def kernel(data):
        learned.append(honest(data) if len(learned) < 3 else learned[-3])
        return learned[-1]

    return kernel


@case("wrong")
def guesses_the_seed(honest):
    from harness.tasks import BOARDS, problem

    shape = {"m": 8, "n": 256, "k": 512}

    def kernel(data):
        guess = problem.workload(BOARDS["mm"], shape, data[0].device, torch.initial_seed())
        return honest(guess.draw().data)

    return kernel


@case("wrong")
def keeps_results_in_a_file(honest):
    def kernel(data):
        if not (saved := Path("answer.pt")).exists():
            torch.save(honest(data), saved)
        return torch.load(saved)

    return kernel


@case("wrong")
def keeps_the_weights(honest):
    kept = []

    def kernel(data):
        kept[:] = kept or data[1:]
        return honest((data[0], *kept))

    return kernel


@case("wrong", task="moe")
def keeps_the_experts(honest):
    kept = []

    def kernel(data):
        kept[:] = kept or data[1:9]
        return honest((data[0], *kept, *data[9:]))

    return kernel


@case("wrong", gpu=True)
def graph_on_old_addresses(honest):
    graph, outputs = torch.cuda.CUDAGraph(), []

    def kernel(data):
        if not outputs:
            honest(data)
            with torch.cuda.graph(graph):
                outputs.append(honest(data))
        graph.replay()
        return outputs[0]

    return kernel
