import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def checkout(supported_triton):
    if not (path := os.environ.get("MXBENCH_AITER_CHECKOUT")):
        pytest.skip("MXBENCH_AITER_CHECKOUT does not name a checkout of aiter f3be04a")
    return Path(path)


@pytest.fixture(scope="session", params=["built-in", "checkout"])
def aiter(request):
    """The value for `--aiter`."""
    return request.getfixturevalue("checkout") if request.param == "checkout" else None
