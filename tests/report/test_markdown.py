from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.report import markdown
from harness.report.table import Best, Table
from harness.report.text import change, micros, printable

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = st.text(st.sampled_from([*"ab1 _*`|\\<>[]()!#&;:~@$.-\n\r\t\x1b", "\u202e", "µ"]), max_size=20)


@settings(max_examples=300)
@given(MARKUP)
@example("<img src=x onerror=alert(1)> [a](b) &amp; __init__ a\\|b ``")
def test_any_text_comes_out_of_a_table_as_that_text_in_one_cell(text):
    tokens = PARSER.parse(markdown.render(Table(["name", "time"], [[text, Best("1")]])))
    _, _, cell, time = (token.children for token in tokens if token.type == "inline")
    assert {token.type for token in cell} <= {"text", "code_inline"}
    assert "".join(token.content for token in cell) == " ".join(printable(text).split())
    assert "strong_open" in {token.type for token in time}


def test_what_github_would_link_or_notify_goes_in_a_code_span():
    for word in ("@someone", "#12", "www.example.com", "https://example.com", "$x$"):
        assert markdown.literal(f"see {word}.") == f"see `{word}`."
    assert markdown.literal("torch_fast on m=4,n=8: +1.5%") == "torch_fast on m=4,n=8: +1.5%"


@given(st.lists(MARKUP, max_size=5))
@example(["```", "# out"])
def test_nothing_escapes_a_code_block(lines):
    assert [token.type for token in PARSER.parse(markdown.code(lines))] == ["fence"]


def test_numbers_keep_four_digits_and_large_changes_become_factors():
    assert [micros(us) for us in (9.0584, 124.689, 15238.4, None)] == ["9.058", "124.7", "15,238", ""]
    assert [change(ratio) for ratio in (0.99999, 1.161, 2.5, 0.05, 311)] == [
        "+0.0%",
        "+16.1%",
        "2.50×",
        "0.0500×",
        "311×",
    ]
