import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from harness.cli.app import app
from harness.submissions import find_candidates
from harness.submissions.lint import MAX_BYTES, lint, lint_file
from harness.submissions.origin import SourceFile

CODE = "def custom_kernel(data): ...\n"
BOARD = "#!POPCORN leaderboard amd-mxfp4-mm\n"
GPU = "#!POPCORN gpu MI355X\n"


def findings(text, name="a.py"):
    source = text.encode() if isinstance(text, str) else text
    return [(found.line, found.rule, found.severity) for found in lint_file(SourceFile(Path(name), source), "mm")]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CODE, []),
        (BOARD + "# note\n#!POPCORN GPUs MI355X\n" + CODE, []),
        (CODE + "\f\n# from UpStream\n", [(3, "stream", "error")]),
        (BOARD + BOARD + CODE, [(2, "directive", "error")]),
        (GPU + "#!POPCORN gpus MI355X\n" + CODE, [(2, "directive", "error")]),
        ("#!POPCORN mode test\n" + CODE, [(1, "directive", "error")]),
        ("#!POPCORN gpu\n" + CODE, [(1, "directive", "error")]),
        ("#!POPCORN gpu MI355X H100\n" + CODE, [(1, "directive", "error")]),
        ("#!POPCORN gpu H100\n" + CODE, [(1, "directive", "error")]),
        ("#!POPCORN leaderboard amd-moe-mxfp4\n" + CODE, [(1, "directive", "error")]),
        (BOARD + CODE + "#!POPCORN leaderboard amd-moe-mxfp4\n", [(3, "directive", "error")]),
        ('"""Doc."""\n' + BOARD + CODE, [(2, "directive", "warning")]),
        ("\n#!POPCORN mode test\n" + CODE, [(2, "directive", "warning")]),
        ("\ufeff" + BOARD + CODE, [(1, "directive", "warning")]),
        (CODE + "x = )\n", [(2, "syntax", "error")]),
        ("def kernel(data): ...\n", [(None, "entry", "error")]),
        ("from kernels import *\n", []),
        ("globals()['custom_kernel'] = print\n", [(None, "entry", "warning")]),
        ("", [(None, "size", "error")]),
    ],
)
def test_findings_and_their_lines(text, expected, newline):
    assert findings(text.replace("\n", newline)) == expected


def test_size_name_and_encoding():
    assert findings(CODE.ljust(MAX_BYTES, "#")) == []
    assert findings(CODE.ljust(MAX_BYTES + 1, "#")) == [(None, "size", "error")]
    assert findings(CODE, "a.hip") == [(None, "name", "error")]
    assert findings("//!POPCORN gpu MI355X\nint x;", "a.cu") == []
    assert (2, "encoding", "error") in findings(f"{CODE}# 5 µs\n".encode("latin-1"))


def test_a_flood_of_findings_is_counted():
    found = lint_file(SourceFile(Path("a.py"), (CODE + "# stream\n" * 1000).encode()))
    assert len(found) == 51
    assert "949 more" in found[-1].message


@given(st.binary(max_size=40), st.binary(max_size=40))
def test_the_forbidden_word_is_found_among_any_bytes(before, after):
    assert "stream" in [rule for _, rule, _ in findings(before + b"sTrEaM" + after)]


def test_submissions_that_the_leaderboard_took_have_no_findings(shared):
    assert [lint(candidate) for candidate in find_candidates([shared / "submissions"])] == [[]] * 5


def test_the_command_never_imports_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.py").write_text(f"open('ran', 'w')\n{CODE}")
    assert CliRunner().invoke(app, ["lint", "a.py"]).exit_code == 0
    Path("b.py").write_text(f"#!POPCORN leaderboard typo\n{CODE}stream = 0\n")
    result = CliRunner().invoke(app, ["lint", "."])
    assert result.exit_code == 1
    assert "b.py:3: error: " in result.stdout
    files = json.loads(CliRunner().invoke(app, ["lint", ".", "--json"]).stdout)["files"]
    assert [[finding["line"] for finding in file["findings"]] for file in files] == [[], [1, 3]]
    assert not Path("ran").exists()
