import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def generate_input(rows, kind, seed):
    draw = torch.randn if kind == "normal" else torch.rand
    matrix = draw(32, rows, generator=torch.Generator().manual_seed(seed)).to(DEVICE).T
    return matrix, {"factors": torch.rand(rows, 1), "offset": 0.5}, torch.empty(rows, 32, device=DEVICE)


def ref_kernel(data):
    matrix, options, output = data
    output[...] = matrix * options["factors"].to(matrix.device) + options["offset"]
    return output, output.sum(1)


def check_implementation(data, output):
    scaled, sums = output
    good = all(map(torch.allclose, (scaled, sums), ref_kernel(data), (1e-4, 1e-4), (1e-4, 1e-4)))
    return good, "" if good else "the values differ"
