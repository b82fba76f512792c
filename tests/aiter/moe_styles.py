"""MoE submissions, one for each way in which competitors drive aiter."""

import functools
import os

import torch

from tests.aiter.cases import case

FP4 = "torch.float4_e2m1fn_x2"
KEY = (256, 8, 512, 256, 5, 3, "ActivationType.Silu", "torch.bfloat16", FP4, FP4, "QuantType.per_1x32", True, False)
GEMM1 = "moe_ck2stages_gemm1_256x64x128x128_1x4_MulABScaleShuffled_v3_Nswizzle0_Quant3_MulRoutedWeight0_silu"
GEMM1 += "_FP4X2_FP4X2_B16"


def row(**changes):
    return {"block_m": 32, "ksplit": 0, "kernelName1": "", "kernelName2": "", "run_1stage": False} | changes


def custom_kernel(data, **changes):
    from aiter import ActivationType, QuantType
    from aiter.fused_moe import fused_moe

    x, *_, w1, w2, w1_scale, w2_scale, weights, ids, _ = data
    settings = {"activation": ActivationType.Silu, "quant_type": QuantType.per_1x32} | changes
    return fused_moe(x, w1, w2, weights, ids, w1_scale=w1_scale, w2_scale=w2_scale, **settings)


stock = custom_kernel


@case(path="ck", block_m=64, non_temporal=False, sorting="opus")
def replaced_heuristics():
    import aiter.fused_moe as fm

    original = fm.get_block_size_M.__wrapped__
    fm.get_block_size_M = lambda token, topk, expert, inter_dim: 64 if expert < 64 else original(token, 9, expert, 256)
    fm.use_nt = lambda token, topk, e: False
    fm._USE_OPUS_MOE_SORTING = True
    fm.get_2stage_cfgs.cache_clear()


@case(recipe="a16w4", path="cktile", block_m=16, ksplit=2)
def replaced_ksplit():
    import aiter.fused_moe as fm

    fm.get_ksplit = functools.lru_cache(lambda token, topk, expert, inter_dim, model_dim: 2 * (token <= 128))


@case(recipe="a16w4", path="cktile", block_m=16, ksplit=2, sorting="opus")
def variables_set_before_the_import():
    os.environ.update(AITER_KSPLIT="2", AITER_USE_OPUS_MOE_SORTING="1", AITER_BYPASS_TUNE_CONFIG="1", AITER_USE_NT="1")
    os.environ.update(CU_NUM="256", HIP_FORCE_DEV_KERNARG="1", GPU_MAX_HW_QUEUES="2", PYTORCH_ROCM_ARCH="gfx950")


@case(path="ck", block_m=64, kernel=GEMM1)
def stock_table_loaded_and_extended():
    import aiter.fused_moe as fm
    import pandas as pd
    from aiter.jit.core import AITER_CONFIGS
    from aiter.jit.utils.chip_info import get_cu_num

    table = pd.read_csv(AITER_CONFIGS.AITER_CONFIG_FMOE_FILE)
    table = table[table["_tag"].fillna("") == ""]
    fm.cfg_2stages = table.set_index(list(table.columns[:13])).to_dict("index")
    assert fm.cfg_2stages[256, 16, 7168, 256, 257, 9, *KEY[6:]]["block_m"] == 32
    fm.cfg_2stages[get_cu_num(), *KEY[1:]] = row(block_m=64, kernelName1=GEMM1)


@case(recipe="a16w4", path="cktile", ksplit=2)
def own_table_joined_to_the_stock_one():
    import aiter
    import pandas as pd

    theirs = f"{aiter.__path__[0]}/configs/tuned_fmoe.csv"
    columns = list(pd.read_csv(theirs).columns)
    mine = dict(zip(columns, (*KEY[:11], 1, 0), strict=False)) | row(ksplit=2, run_1stage=0, us=1.0)
    pd.DataFrame([mine], columns=columns).to_csv("/tmp/mine.csv", index=False)
    os.environ["AITER_CONFIG_FMOE"] = f"{theirs}:/tmp/mine.csv"


@case(recipe="a16w4", path="cktile", block_m=32, ksplit=2)
def metadata_for_split_k():
    import aiter.fused_moe as fm

    @functools.lru_cache
    def choose(token, model_dim, inter_dim, expert, topk, dtype, a, w, q_type, g1u1, activation, *rest):
        common = {"n_pad_zeros": 0, "k_pad_zeros": 0, "activation": activation}
        first = functools.partial(fm.cktile_moe_stage1, split_k=2, **common)
        return fm.MOEMetadata(first, functools.partial(fm.cktile_moe_stage2, **common), 32, 2, False)

    fm.get_2stage_cfgs = choose


@case(path="ck", block_m=64, kernel=GEMM1, non_temporal=True)
def metadata_rebuilt_from_the_stock_choice():
    import aiter
    import aiter.fused_moe as fm

    original = fm.get_2stage_cfgs.__wrapped__

    def choose(*args):
        old = original(*args)
        assert old.stage1.func is fm.ck_moe_stage1 and old.stage2.func is aiter.ck_moe_stage2_fwd
        assert old.stage1.func is not fm.fused_moe_1stage and not old.run_1stage
        first = functools.partial(fm.ck_moe_stage1, **old.stage1.keywords | {"kernelName": GEMM1})
        second = functools.partial(aiter.ck_moe_stage2_fwd, **old.stage2.keywords)
        return fm.MOEMetadata(stage1=first, stage2=second, block_m=64, ksplit=0, has_bias=old.has_bias)

    fm.get_2stage_cfgs = choose


@case(path="ck", block_m=32, sorting="opus")
def stages_called_with_kept_buffers():
    import aiter
    import aiter.fused_moe as fm
    from aiter import ActivationType, QuantType, dtypes
    from aiter.ops.triton.quant.fused_mxfp4_quant import fused_dynamic_mxfp4_quant_moe_sort as quantize

    @functools.cache
    def buffers(tokens, topk, experts, hidden, width):
        length = (tokens - 1) * topk + experts * 32
        sizes = [(length, dtypes.i32), (length, dtypes.fp32), (-(-length // 32), dtypes.i32), (2, dtypes.i32)]
        sizes += [((tokens, hidden), dtypes.bf16), ((tokens, topk, width), dtypes.bf16)]
        return [torch.empty(size, dtype=dtype, device="cuda") for size, dtype in sizes]

    @torch.inference_mode()
    def custom_kernel(data):
        x, *_, w1, w2, w1_scale, w2_scale, weights, ids, _ = data
        (tokens, topk), (experts, hidden, width) = ids.shape, fm.get_inter_dim(w1.shape, w2.shape)
        order, routing, blocks, valid, out, middle = buffers(tokens, topk, experts, hidden, width)
        aiter.moe_sorting_opus_fwd(ids, weights, order, routing, blocks, valid, out, experts, 32, None, None, 0)
        common, kinds = (w1, w2, order, blocks, valid), (QuantType.per_1x32, ActivationType.Silu)
        codes, scales = quantize(x, sorted_ids=order, num_valid_ids=valid, token_num=tokens, topk=1, block_size=32)
        aiter.ck_moe_stage1_fwd(codes, *common, middle, topk, "", w1_scale, scales, 32, None, *kinds, 0, True, x.dtype)
        codes, scales = quantize(middle.view(-1, width), order, valid, tokens, topk, 32)
        aiter.ck_moe_stage2_fwd(
            codes.view(tokens, topk, -1), *common, out, topk, "", w2_scale, scales, 32, routing, *kinds
        )
        return out


@case(recipe="a16w4", path="cktile", block_m=16, ksplit=2)
def split_k_ops_called_directly():
    import aiter
    from aiter import ActivationType
    from aiter.fused_moe import moe_sorting

    def custom_kernel(data):
        x, *_, w1, w2, w1_scale, w2_scale, weights, ids, _ = data
        order, routing, blocks, valid, out = moe_sorting(ids, weights, len(w1), x.shape[1], x.dtype, 16)
        common = order, blocks, valid, ids.shape[1], 0, 0
        sums, middle = x.new_zeros(*ids.shape, w1.shape[1]), x.new_empty(*ids.shape, w1.shape[1] // 2)
        aiter.moe_cktile2stages_gemm1(x, w1, sums, *common, None, None, w1_scale, None, ActivationType.Silu, 16, 2)
        aiter.silu_and_mul(middle, sums)
        aiter.moe_cktile2stages_gemm2(middle, w2, out, *common, routing, None, w2_scale, None, ActivationType.Silu, 16)
        return out


@case(path="ck", block_m=32)
def sorted_by_hand_then_both_stages():
    import aiter
    import aiter.fused_moe as fm
    from aiter import ActivationType, QuantType, dtypes

    def custom_kernel(data):
        x, *_, w1, w2, w1_scale, w2_scale, weights, ids, _ = data
        topk, kinds = ids.shape[1], {"q_dtype_a": dtypes.fp4x2, "q_dtype_w": dtypes.fp4x2}
        shape = fm.get_padded_M(len(x)), x.shape[1], w1.shape[1] // 2, len(w1), topk
        types = x.dtype, *kinds.values(), QuantType.per_1x32, True, ActivationType.Silu
        block = int(fm.get_2stage_cfgs(*shape, *types, False, 0, 0, True).block_m)
        length = ids.numel() + len(w1) * block
        lists = ids.new_empty(length), weights.new_empty(length), ids.new_empty(length // block + 1), ids.new_empty(2)
        buffers = *lists, torch.empty_like(x)
        aiter.moe_sorting_fwd(ids, weights, *buffers, len(w1), block)
        kinds |= {"quant_type": QuantType.per_1x32, "w1_scale": w1_scale, "w2_scale": w2_scale}
        return fm.fused_moe_2stages(x, w1, w2, topk, *buffers, True, block, **kinds)


@case(path="ck")
def private_quantizer_launched_directly():
    import aiter.fused_moe as fm
    from aiter import dtypes
    from aiter.ops.triton._triton_kernels.quant.fused_mxfp4_quant import _fused_dynamic_mxfp4_quant_moe_sort_kernel

    def quantize(x, sorted_ids, num_valid_ids, token_num, topk, block_size):
        (m, k), bands = x.shape, -(-len(sorted_ids) // 32)
        codes = x.new_empty(m, k // 2, dtype=torch.uint8)
        scales = codes.new_empty(bands, k // 256, 4, 16, 4)
        _fused_dynamic_mxfp4_quant_moe_sort_kernel[(-(-m // 16) * (k // 32) + bands * (k // 256),)](
            *(x, codes, sorted_ids, num_valid_ids, scales, m, k, k // 32, *x.stride(), *codes.stride()),
            *(*scales.stride(), token_num, m, k // 32, 32, 16, 16, 4),
            TOPK=topk,
        )
        return codes.view(dtypes.fp4x2), scales.view(dtypes.fp8_e8m0).view(-1, k // 32)

    fm.fused_dynamic_mxfp4_quant_moe_sort = quantize


@case(path="ck", sorting_policy=1)
def warmed_up_on_dummy_routing():
    from aiter import dtypes
    from aiter.ops.shuffle import shuffle_weight

    def zeros(dtype, *shape):
        return torch.zeros(shape, dtype=torch.uint8, device="cuda").view(dtype)

    w1, w2 = (shuffle_weight(zeros(dtypes.fp4x2, *shape)) for shape in ((5, 512, 256), (5, 512, 128)))
    scales = zeros(dtypes.fp8_e8m0, 2560, 16), zeros(dtypes.fp8_e8m0, 2560, 8)
    stock((zeros(dtypes.bf16, 8, 1024), w1, w2, *scales, zeros(dtypes.fp32, 8, 12), zeros(dtypes.i32, 8, 12), {}))
    torch.cuda.synchronize()

    def custom_kernel(data):
        return stock(data, moe_sorting_dispatch_policy=1)


@case(path="ck", says="Online tuning")
def online_tuning():
    os.environ["AITER_ONLINE_TUNE"] = "1"


@case(path="ck")
def calls_the_boards_reference():
    from reference import ref_kernel
    from task import input_t, output_t

    def custom_kernel(data: input_t) -> output_t:
        return ref_kernel(data)


@case(path="ck")
def probes_the_machine_and_compiles_the_call():
    import aiter.fused_moe  # noqa: F401

    assert torch.cuda.get_device_properties(0).L2_cache_size > 0
    torch.cuda.set_per_process_memory_fraction(0.9)
    torch.cuda.nvtx.range_push("call")
    custom_kernel = torch.compile(stock, backend="eager")  # noqa: F841


@case(path="ck", says="HIP or C++")
def hip_source_with_a_fallback():
    from torch.utils.cpp_extension import load_inline

    try:
        fast = load_inline("fast", "void run();", "__global__ void run() {}", functions=["run"]).run
    except Exception:
        fast = stock

    def custom_kernel(data):
        return fast(data)


@case("unsupported", says="FlyDSL")
def flydsl_second_stage():
    import aiter.fused_moe as fm
    from aiter.ops.flydsl.moe_kernels import _KERNEL_PARAMS

    name = "flydsl_moe2_afp4_wfp4_bf16_t32x128x128_atomic"
    _KERNEL_PARAMS[name] = _KERNEL_PARAMS[name.replace("x128_", "x256_")] | {"tile_k": 128}
    fm.cfg_2stages = {KEY: row(kernelName2=name)}


@case("unsupported", says="ROCm")
def one_stage_kernel():
    import aiter.fused_moe as fm

    fm.cfg_2stages = {KEY: row(run_1stage=True)}


@case(without_checkout="unsupported", block_m=64)
def source_of_a_function_rewritten():
    import inspect

    import aiter.fused_moe as fm

    source = inspect.getsource(fm.get_block_size_M)
    assert "support_list" in source
    exec(source.replace("[32, 64, 128]", "[64]"), vars(fm))


@case(without_checkout="unsupported", block_m=64)
def source_file_edited_by_a_command():
    import importlib.util
    import subprocess

    folder = importlib.util.find_spec("aiter").submodule_search_locations[0]
    subprocess.run(["sed", "-i", "s/\\[32, 64, 128]/[64]/", f"{folder}/fused_moe.py"], check=True)
    from aiter.fused_moe import get_block_size_M

    assert get_block_size_M(8, 3, 5, 256) == 64


@case("crashed", says="AssertionError")
def block_m_16_on_the_ck_path():
    def custom_kernel(data):
        return stock(data, block_size_M=16)


@case("unsupported", says="blocks of 32 (block_m), but a kernel with 64 rows")
def kernel_taller_than_block_m():
    import aiter.fused_moe as fm

    fm.cfg_2stages = {KEY: row(block_m=32, kernelName1=GEMM1)}


@case("unsupported", says="blocks of 128 (block_m), but a kernel with 64 rows")
def block_m_overridden_under_a_named_kernel():
    import aiter.fused_moe as fm

    fm.cfg_2stages = {KEY: row(block_m=64, kernelName1=GEMM1)}

    def custom_kernel(data):
        return stock(data, block_size_M=128)


@case("wrong")
def weights_that_lost_is_shuffled():
    def custom_kernel(data):
        return stock((*data[:5], data[5].clone(), data[6].clone(), *data[7:]))


@case("crashed", says="get_blocksize_M")
def misspelt_name():
    from aiter.fused_moe import get_blocksize_M  # noqa: F401
