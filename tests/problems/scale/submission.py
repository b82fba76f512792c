import torch


def custom_kernel(data):
    matrix, options, output = data
    assert matrix.stride(0) == 1
    torch.mul(matrix, options["factors"].to(matrix.device), out=output).add_(options["offset"])
    return output, output.sum(1)
