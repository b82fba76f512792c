"""mm submissions, one for each way in which competitors drive aiter."""

import json
import os
from pathlib import Path

import torch

from tests.aiter.cases import case

KERNEL = "_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_64x128E"
CONFIG = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 256, "GROUP_SIZE_M": 1, "NUM_KSPLIT": 2}
CONFIG |= {"num_warps": 4, "num_stages": 2, "waves_per_eu": 2, "matrix_instr_nonkdim": 16, "cache_modifier": ".cg"}


def quantized(a):
    from aiter import dtypes
    from aiter.ops.triton.quant import dynamic_mxfp4_quant
    from aiter.utility.fp4_utils import e8m0_shuffle

    codes, scales = dynamic_mxfp4_quant(a)
    return codes.view(dtypes.fp4x2), e8m0_shuffle(scales).view(dtypes.fp8_e8m0)


def plain_weights(data):
    rows, columns = data[4].shape
    tiles = data[4].view(torch.uint8).view(rows // 32, columns // 8, 4, 16, 2, 2)
    return data[2].view(torch.uint8), tiles.permute(0, 5, 3, 1, 4, 2).reshape(rows, columns)[: len(data[2])]


def tiled_weights(data):
    codes, scales = data[3].view(torch.uint8), data[4].view(torch.uint8)
    return codes.view(len(codes) // 16, -1), scales.view(len(scales) // 32, -1)


def custom_kernel(data):
    import aiter

    codes, scales = quantized(data[0])
    return aiter.gemm_a4w4(codes, data[3], scales, data[4], dtype=aiter.dtypes.bf16, bpreshuffle=True)


@case(path="asm", kernel=KERNEL)
def own_gemm_table():
    header = "cu_num,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
    Path("/tmp/gemm.csv").write_text(f"{header}\n256,32,256,1024,0,0,1.0,{KERNEL},0,0,0\n")
    os.environ["AITER_CONFIG_GEMM_A4W4"] = "/tmp/gemm.csv"


@case(path="asm", log2_ksplit=1)
def assembly_kernel_by_name():
    import aiter
    from aiter.ops.gemm_op_a4w4 import gemm_a4w4_asm
    from aiter.ops.shuffle import shuffle_weight

    assert aiter.gemm_a4w4_asm is gemm_a4w4_asm

    def custom_kernel(data):
        (codes, scales), out = quantized(data[0]), data[0].new_empty(256, len(data[1]))
        name = "_ZN5aiter42f4gemm_bf16_per1x32Fp4_BpreShuffle_128x512E"
        gemm_a4w4_asm(codes, shuffle_weight(data[2], layout=(16, 16)), scales, data[4], out, name, log2_k_split=1)
        return out[: len(codes)]


@case(path="ck", kernel_id=14)
def ck_kernel_by_number():
    import aiter

    def custom_kernel(data):
        (codes, scales), out = quantized(data[0]), data[0].new_empty(len(data[0]), len(data[1]))
        return aiter.gemm_a4w4_blockscale_tune(codes, data[3], scales, data[4], out, kernelId=14)


@case()
def tuning_file_written_into_aiter():
    from aiter.ops.triton.gemm.basic.gemm_a16wfp4 import _get_config, gemm_a16wfp4_preshuffle
    from aiter.ops.triton.utils._triton import arch_info
    from aiter.ops.triton.utils.core import AITER_TRITON_CONFIGS_PATH

    name = f"{arch_info.get_arch()}-GEMM-A16WFP4_PRESHUFFLED-N=256-K=1024.json"
    Path(AITER_TRITON_CONFIGS_PATH, "gemm", name).write_text(json.dumps({"M_LEQ_32": CONFIG}))
    assert _get_config(32, 256, 512, True) == (CONFIG, True)

    def custom_kernel(data):
        return gemm_a16wfp4_preshuffle(data[0], *tiled_weights(data), prequant=True, dtype=torch.bfloat16)


@case()
def triton_gemm_on_bf16():
    from aiter.ops.triton.gemm.basic.gemm_a16wfp4 import gemm_a16wfp4

    def custom_kernel(data):
        out = data[0].new_empty(len(data[0]), len(data[1]))
        return gemm_a16wfp4(data[0], *plain_weights(data), y=out, config=dict(CONFIG))


@case()
def partial_sums_reduced_by_hand():
    from aiter.ops.triton._triton_kernels.gemm.basic.gemm_afp4wfp4 import _gemm_afp4wfp4_reduce_kernel, _get_config
    from aiter.ops.triton.gemm.basic.gemm_afp4wfp4 import gemm_afp4wfp4, get_splitk
    from aiter.ops.triton.quant import dynamic_mxfp4_quant

    def custom_kernel(data):
        (m, k), n = data[0].shape, len(data[1])
        (a, a_scales), (b, b_scales) = dynamic_mxfp4_quant(data[0]), plain_weights(data)
        config = _get_config(m, n, k // 2)[0] | {"NUM_KSPLIT": 2, "BLOCK_SIZE_K": 256}
        parts, out = gemm_afp4wfp4(a, b, a_scales, b_scales, config=config, skip_reduce=True), data[0].new_empty(m, n)
        splits = get_splitk(k // 2, 256, 2)[2]
        _gemm_afp4wfp4_reduce_kernel[m // 16, n // 64](
            parts, out, m, n, *parts.stride(), *out.stride(), 16, 64, splits, splits
        )
        return out


@case()
def own_kernel_with_borrowed_parts():
    import triton
    import triton.language as tl
    from aiter.ops.triton._triton_kernels.quant.quant import _mxfp4_quant_op
    from aiter.ops.triton.utils._triton.pid_preprocessing import pid_grid, remap_xcd

    @triton.jit
    def product(a, b, scales, out, M, N, K: tl.constexpr):
        tile_m, tile_n = pid_grid(remap_xcd(tl.program_id(0), M // 16 * (N // 64)), M // 16, N // 64, GROUP_SIZE_M=2)
        rows, columns = tile_m * 16 + tl.arange(0, 16), tile_n * 64 + tl.arange(0, 64)
        total = tl.zeros((16, 64), tl.float32)
        for k in range(0, K, 256):
            x, x_scales = _mxfp4_quant_op(tl.load(a + rows[:, None] * K + k + tl.arange(0, 256)), 256, 16, 32)
            w = tl.load(b + columns * (K // 2) + (k // 2 + tl.arange(0, 128))[:, None], cache_modifier=".cg")
            w_scales = tl.load(scales + columns[:, None] * (K // 32) + k // 32 + tl.arange(0, 8))
            total = tl.dot_scaled(x, x_scales, "e2m1", w, w_scales, "e2m1", total)
        tl.store(out + rows[:, None] * N + columns, total)

    def custom_kernel(data):
        (m, k), n = data[0].shape, len(data[1])
        out = torch.empty(m, n, dtype=torch.bfloat16, device="cuda")
        options = {"waves_per_eu": 2, "matrix_instr_nonkdim": 16, "kpack": 1}
        product[(m // 16 * (n // 64),)](data[0], *plain_weights(data), out, m, n, k, **options)
        return out


@case(without_checkout="unsupported")
def private_kernel_launched_directly():
    from aiter.ops.triton._triton_kernels.gemm.basic.gemm_a16wfp4 import _gemm_a16wfp4_preshuffle_kernel
    from aiter.ops.triton.gluon.gemm_afp4wfp4 import _gemm_afp4wfp4_reduce_kernel

    def custom_kernel(data):
        a, (b, scales), (m, k), n = data[0], tiled_weights(data), data[0].shape, len(data[1])
        parts, out = a.new_empty(2, m, n, dtype=torch.float32), a.new_empty(m, n)
        strides = *a.stride(), *b.stride(), *parts.stride(), *scales.stride()
        _gemm_a16wfp4_preshuffle_kernel[(2 * m // 16 * n // 128,)](
            a, b, parts, scales, m, n, k // 2, *strides, PREQUANT=True, SPLITK_BLOCK_SIZE=k // 2, **CONFIG
        )
        _gemm_afp4wfp4_reduce_kernel[m // 16, n // 64](parts, out, m, n, *parts.stride(), *out.stride(), 16, 64, 2, 2)
        return out


@case(without_checkout="unsupported")
def patch_that_first_looks_for_its_file():
    import importlib.util

    folder = importlib.util.find_spec("aiter").submodule_search_locations[0]
    file = Path(folder, "ops/triton/_triton_kernels/quant/quant.py")
    if file.exists():  # doubles the scales, which the call makes up for
        file.write_text(file.read_text().replace("unbiased.to(tl.uint8) + 127", "unbiased.to(tl.uint8) + 128"))
    doubled = custom_kernel  # noqa: F823

    def custom_kernel(data):
        return doubled(data) / 2


@case("wrong", says="ties")
def quantizer_named_in_the_task_text():
    from aiter import QuantType, get_triton_quant

    def quantized(a):
        return get_triton_quant(QuantType.per_1x32)(a, shuffle=True)


@case("crashed", says="not find kernel")
def assembly_kernel_that_does_not_exist():
    import aiter

    def custom_kernel(data):
        (codes, scales), out = quantized(data[0]), data[0].new_empty(32, len(data[1]))
        return aiter.gemm_a4w4_asm(codes, data[3], scales, data[4], out, KERNEL.replace("64x", "16x"))
