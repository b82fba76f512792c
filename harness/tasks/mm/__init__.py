"""amd-mxfp4-mm: quantize bf16 A to MXFP4 and multiply it by MXFP4 B."""

from harness.tasks.board import Board, Shape, Work, shapes

_KEYS = ("m", "n", "k")
_BENCHMARKS = shapes(
    _KEYS, (4, 2880, 512), (16, 2112, 7168), (32, 4096, 512), (32, 2880, 512), (64, 7168, 2048), (256, 3072, 1536)
)
_MAX_ELEMENTS = 2**30


def _objection(shape: Shape) -> str | None:
    m, n, k = (shape[key] for key in _KEYS)
    if k % 64:
        return "k must be a multiple of 64"
    if n % 16:
        return "n must be a multiple of 16"
    if max(m * k, n * k, m * n) > _MAX_ELEMENTS:
        return f"A, B and the output may each have at most {_MAX_ELEMENTS:,} elements"
    return None


def _work(shape: Shape) -> Work:
    m, n, k = (shape[key] for key in _KEYS)
    return Work(bytes=2 * m * k + n * k * 17 / 32, operations=2 * m * n * k)


BOARD = Board(
    name="mm",
    leaderboard="amd-mxfp4-mm",
    keys=_KEYS,
    label_keys=_KEYS,
    benchmarks=_BENCHMARKS,
    tests=shapes(_KEYS, (8, 2112, 7168), (16, 3072, 1536), (64, 3072, 1536), (256, 2880, 512)),
    shape_sets={},
    cpu_shapes=_BENCHMARKS,
    tolerance=1e-2,
    telltales=("B_shuffle", "B_scale_sh", "B_q", "gemm_a4w4", "gemm_a16wfp4", "gemm_afp4wfp4"),
    published_us=(8.198, 20.873, 9.462, 9.173, 12.738, 12.219),
    standings_us={1: 4.354, 2: 7.590, 3: 7.699, 4: 7.879, 5: 7.888, 6: 7.908, 8: 7.934, 10: 7.994, 16: 8.094},
    objection=_objection,
    work=_work,
    input_bytes=lambda shape: (2 * shape["m"] + 3 * shape["n"]) * shape["k"],
)
