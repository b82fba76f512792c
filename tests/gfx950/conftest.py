import pytest

from harness.portable import gfx950, journal
from harness.portable.gfx950 import patching


@pytest.fixture
def install(supported_triton):
    """gfx950.install, undone after the test. Kernels are defined inside tests, since Triton keeps what it compiled."""
    journal.drain()
    with patching.temporarily():
        yield gfx950.install
    journal.drain()


@pytest.fixture
def cpu(install):
    install("cpu")
