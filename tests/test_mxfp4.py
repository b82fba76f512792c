import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from harness import mxfp4

QUANTIZERS = {"weight": mxfp4.WEIGHT, "mm": mxfp4.MM, "moe_act": mxfp4.MOE_ACT}
EXACT = [(name, kind) for name in ("normal", "wide", "ties", "elements", "amax", "zeros") for kind in QUANTIZERS]
GRID = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


@pytest.mark.parametrize(("name", "kind"), [*EXACT, ("tiny", "weight"), ("huge", "weight")])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_quantizers_match_aiter_bit_for_bit(shared, name, kind, dtype):
    vectors = load_file(shared / "vectors/quantizers.safetensors")
    packed, scales = mxfp4.quantize(vectors[f"{name}.x"].to(dtype), QUANTIZERS[kind])
    assert torch.equal(scales, vectors[f"{name}.{kind}.s"])
    assert torch.equal(packed, vectors[f"{name}.{kind}.q"])


def test_non_finite_blocks_get_the_nan_scale(shared):
    vectors = load_file(shared / "vectors/quantizers.safetensors")
    assert torch.equal(mxfp4.block_scales(vectors["nonfinite.x"], mxfp4.WEIGHT), vectors["nonfinite.weight.s"])


def test_decoding_matches_aiter(shared):
    vectors = load_file(shared / "vectors/decode.safetensors")
    values = mxfp4.decode_e2m1(vectors["bytes"].view(256, 1))
    assert torch.equal(values.view(torch.int32), vectors["e2m1_values"].view(torch.int32))
    scales = mxfp4.decode_e8m0(vectors["bytes"])
    torch.testing.assert_close(scales, vectors["e8m0_values"], rtol=0, atol=0, equal_nan=True)


def test_shuffles_match_aiter(shared):
    vectors = load_file(shared / "vectors/shuffles.safetensors")
    cases = [key.removesuffix(".in") for key in vectors if key.endswith(".in")]
    assert len(cases) == 11
    for case in cases:
        shuffle = mxfp4.shuffle_weight if case.startswith("weight") else mxfp4.shuffle_scales
        assert torch.equal(shuffle(vectors[f"{case}.in"]), vectors[f"{case}.out"]), case


@given(st.integers(1, 300), st.integers(1, 20))
def test_unshuffling_restores_scales(rows, columns):
    scales = (torch.arange(rows * columns) % 251).to(torch.uint8).view(rows, columns)
    assert torch.equal(mxfp4.unshuffle_scales(mxfp4.shuffle_scales(scales), rows, columns), scales)


@given(st.integers(1, 3), st.integers(1, 4), st.integers(1, 5))
def test_unshuffling_restores_weights(experts, tiles_down, tiles_across):
    shape = (experts, 16 * tiles_down, 32 * tiles_across)
    packed = torch.randint(0, 256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    shuffled = mxfp4.shuffle_weight(packed)
    assert not torch.equal(shuffled, packed)
    assert torch.equal(mxfp4.unshuffle_weight(shuffled), packed)


@given(st.integers(0, 2**32), st.integers(-100, 100), st.sampled_from(list(QUANTIZERS.values())))
def test_every_value_goes_to_its_nearest_code(seed, exponent, quantizer):
    x = torch.randn(4, 64, generator=torch.Generator().manual_seed(seed)) * 2.0**exponent
    packed, scales = mxfp4.quantize(x, quantizer)
    scaled = x / mxfp4.decode_e8m0(scales).repeat_interleave(32, -1)
    nearest = (scaled.abs().unsqueeze(-1) - GRID).abs().amin(-1)
    assert torch.equal((scaled - mxfp4.decode_e2m1(packed)).abs(), nearest)
    assert 3 <= scaled.view(-1, 32).abs().amax(-1).min() <= scaled.abs().max() < 7


def test_a_float32_just_past_a_tie_is_not_a_tie():
    x = torch.zeros(32)
    x[:3] = torch.tensor([4, 2.5, 2.5 + 2**-22])
    assert mxfp4.round_trip(x, mxfp4.MM)[:3].tolist() == [4, 2, 3]
    assert mxfp4.round_trip(x, mxfp4.MOE_ACT)[:3].tolist() == [4, 3, 3]
