import pytest
from rich.cells import cell_len

from harness.report.console import render
from harness.report.table import Best, Table

SHAPES = [f"{bs}/256/2048" for bs in range(100, 112)]
TABLE = Table(
    ["Version", *SHAPES, "Hash"],
    [["漢字", *(f"{n},001" for n in range(12)), "abcdef"], ["v2", *(Best(f"{n}.02") for n in range(12)), "fedcba"]],
)


@pytest.mark.parametrize("width", [40, 80, 120, 1000])
def test_a_table_fits_and_keeps_every_time_beside_its_name(width):
    lines = render(TABLE, width).splitlines()
    assert max(map(cell_len, lines)) <= width
    times = [word for line in lines if line.startswith("v2") for word in line.split() if word[0] == "*"]
    assert times == [f"*{n}.02" for n in range(12)]
    assert ("abcdef" in "".join(lines)) == (width >= 120)


def test_wide_letters_keep_the_columns_aligned():
    assert len({cell_len(line) for line in render(TABLE, 1000).splitlines()[1:]}) == 1
