import torch

from harness.tasks import BOARDS
from harness.tasks.problem import workload

CPU = torch.device("cpu")
MOE = dict(zip(BOARDS["moe"].keys, (8, 1024, 256, 16, 4, 1), strict=True))


def moe_workload(seed=0, **changes):
    return workload(BOARDS["moe"], MOE | changes, CPU, seed)


def mm_workload(seed=0):
    return workload(BOARDS["mm"], {"m": 8, "n": 256, "k": 512}, CPU, seed)
