"""Every case in this folder, through `check`, with both packages."""

import pytest
import torch

from tests.aiter import mm_styles, moe_styles  # noqa: F401
from tests.aiter.cases import CASES, check

pytestmark = [
    pytest.mark.usefixtures("supported_triton"),
    pytest.mark.skipif(bool(torch.version.hip), reason="these are the outcomes without ROCm"),
]


@pytest.fixture(scope="module")
def runs(aiter, tmp_path_factory):
    return check(CASES, tmp_path_factory.mktemp("styles"), aiter)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_outcome(case, runs, aiter):
    run = runs[case.name]
    assert run.status == ((not aiter and case.without_checkout) or case.status), run.message
    assert case.says in " ".join([run.message or "", *run.notes])
    if run.status == "pass":
        assert run.shapes[0].recipe == case.recipe
        assert case.dispatch.items() <= run.shapes[0].dispatch.items()
    elif run.status != case.status:
        assert "--aiter PATH" in run.message
