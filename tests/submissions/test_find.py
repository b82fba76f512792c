import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.submissions import find_candidates, natural_key, origin
from harness.submissions.names import shortest_unique

MM = "def custom_kernel(data):\n    a, b, c, d, e = data\n"
MOE = "def custom_kernel(data):\n    return fused_moe(*data)\n"
PLAIN = "def custom_kernel(data): ...\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())
    return path


def labels(*arguments, **options):
    return [candidate.label for candidate in find_candidates(arguments, **options)]


@pytest.mark.parametrize(
    ("path", "text", "task"),
    [
        ("mm/a.py", "#!POPCORN leaderboard amd-moe-mxfp4\n" + MM, "moe"),
        ("a.py", "\ufeff#!POPCORN Leaderboard amd-mxfp4-mm\r\n" + PLAIN, "mm"),
        ("a.py", "#!POPCORN leaderboard amd-mxfp4-mm\r" + MOE, "mm"),
        ("moe-mxfp4/a.py", PLAIN, "moe"),
        ("mxfp4_mm/old/a.py", PLAIN, "mm"),
        ("a.py", MM, "mm"),
        ("a.py", MOE, "moe"),
    ],
)
def test_the_task_comes_from_the_directive_the_folder_or_the_text(path, text, task):
    assert labels(write(path, text)) == [f"{task}/a"]


def test_real_submissions(shared):
    assert labels(shared / "submissions") == ["moe/589134", "mm/634224", "moe/707719", "moe/728592", "moe/738630"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PLAIN, "pass --task"),
        ("#!POPCORN leaderboard amd-fp8-mm\n" + MM, "'amd-fp8-mm'"),
        (MM + "    qo_indptr, kv_indptr = c, d\n", "amd-mixed-mla"),
    ],
)
def test_a_file_that_is_not_clearly_ours_is_refused_alone_and_skipped_in_a_folder(text, words):
    with pytest.raises(UsageError, match=words):
        labels(write("work/odd.py", text))
    write("work/good.py", MM)
    warnings = []
    assert labels("work", warn=warnings.append) == ["mm/good"]
    assert words in warnings[0]


def test_a_folder_gives_its_submissions_once_in_natural_order():
    for name in ("v10.py", "v9.py", "a/submission.py", "b/submission.py", ".hidden/v1.py", "env/v2.py"):
        write(f"candidates/{name}", MM)
    write("candidates/env/pyvenv.cfg", "")
    write("candidates/eval.py", "from submission import custom_kernel\n")
    write("candidates/broken.py", MOE + "(\n")
    assert labels() == ["mm/a/submission", "mm/b/submission", "moe/broken", "mm/v9", "mm/v10"]
    assert labels("candidates", "candidates/broken.py", task="moe") == ["moe/broken"]


def test_names_under_candidates():
    write("candidates/mm/v39.py", MM)
    write("candidates/moe/v39.py", MOE)
    assert labels("moe/v39") == labels("v39", task="moe") == ["moe/v39"]
    with pytest.raises(UsageError, match="ambiguous"):
        labels("v39")
    with pytest.raises(UsageError, match="Did you mean v39"):
        labels("v93")
    with pytest.raises(UsageError, match=r"Did you mean candidates/mm/v39\.py"):
        labels("candidates/mm/v93.py")


def test_a_file_at_a_git_revision():
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t", *arguments], check=True, capture_output=True)

    path = write("mm/submission.py", MM)
    git("init")
    git("add", path)
    git("commit", "--no-gpg-sign", "-m", "first")
    write(path, MM + "# edited\n")
    old, new = find_candidates([f"{path}@HEAD", path])
    assert (old.source, old.name, new.name) == (MM.encode(), f"submission@{old.revision}", "submission")
    assert old.sha256 != new.sha256
    assert find_candidates([old.version.path])[0].sha256 == old.sha256
    for revision in ("nowhere", "--help", ""):
        with pytest.raises(UsageError, match="cannot read"):
            labels(f"{path}@{revision}")


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(origin, "MAX_SOURCE_BYTES", 10)
    with pytest.raises(UsageError, match="at most 10"):
        labels(write("a.py", MM))


@given(st.lists(st.integers(0, 10**6)))
def test_numbers_sort_as_numbers(numbers):
    assert sorted((f"v{n}b" for n in numbers), key=natural_key) == [f"v{n}b" for n in sorted(numbers)]


@given(st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map(tuple), unique=True))
def test_short_names_are_distinct(paths):
    assert len(set(shortest_unique(paths))) == len(paths)


def test_reading_files_and_results_needs_no_torch():
    modules = "harness.submissions.lint, harness.store.logs, harness.store.lookup"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True)
