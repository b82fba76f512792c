import pytest

from harness.store.files import Store
from harness.store.logs import import_logs


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Store("results")


@pytest.fixture
def import_text(store, tmp_path):
    def run(text, file="v1.log", **options):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes(text.encode() if isinstance(text, str) else text)
        return import_logs([file], store, **options)

    return run
