import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.tasks import BOARDS
from harness.tasks.selection import select_shapes

MOE, MM = BOARDS["moe"], BOARDS["mm"]


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_every_label_reads_back(board):
    assert select_shapes(board, [board.label(shape) for shape in board.official]) == list(board.official)


@pytest.mark.parametrize("spec", ["bs=16,dexpert=512", " bs = 16, d_expert = 512 ", "BS: 16; dexpert: 512; seed: 9"])
def test_spellings_of_one_shape(spec):
    assert select_shapes(MOE, [spec]) == [MOE.benchmarks[3]]


def test_partial_shapes_and_sets_select_without_repeats():
    assert select_shapes(MOE, ["six", "bs=512"]) == list(MOE.benchmarks)


@given(st.integers(1, 999), st.integers(1, 99), st.integers(1, 99))
def test_any_valid_shape_can_be_named(m, n, k):
    shape = {"m": m, "n": 16 * n, "k": 64 * k}
    assert select_shapes(MM, [MM.label(shape)]) == [shape]


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ("m=5", "add n, k"),
        ("m=8,n=256,k=100", "multiple of 64"),
        ("m=0,n=256,k=512", "at least 1"),
        ("m=4.5", "whole number"),
        ("m=4,m=8", "twice"),
        ("bs=16", "has no bs"),
        ("4x2880x512", "cannot read"),
        ("m=999999,n=999984,k=64", "at most"),
    ],
)
def test_a_bad_shape_names_its_fault(spec, says):
    with pytest.raises(UsageError, match=says):
        select_shapes(MM, [spec])
