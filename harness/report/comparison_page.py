"""The page for one comparison. It stays under the 65,536 characters that a pull request's comment may have."""

import difflib
from collections.abc import Iterator
from pathlib import Path

from harness.compare import Comparison
from harness.compare.unpaired import conditions
from harness.report import comparison_tables as tables
from harness.report import markdown, text
from harness.report.ratio_plot import ratios
from harness.store.files import slug
from harness.store.record import Run

_MOST_SOURCE_LINES = 5_000  # difflib's cost grows with the square of this
_MOST_DIFF_LINES = 250
_DIFF_WIDTH = 140


def write_comparison(comparison: Comparison, old: Run, new: Run, folder: Path | str) -> Path:
    """Write the page and its plot under `folder`, and return the page."""
    before, after = tables.names(comparison)
    stem = f"{comparison.task}-{slug(before)}-vs-{slug(after)}-{comparison.mode}"
    page = Path(folder, slug(comparison.device), "comparisons", f"{stem}.md")
    blocks = [
        f"# {markdown.literal(f'{new.board.leaderboard}: {after} against {before}')}",
        markdown.literal(f"{comparison.device}, {text.protocol(conditions(new))}."),
        *summary(comparison, page.with_suffix(".svg"), page.parent),
        *_causes(comparison),
        "## Source",
        _source_diff(old.version.source, new.version.source, before, after),
        markdown.literal(f"From the runs {old.id} ({old.created[:10]}) and {new.id} ({new.created[:10]})."),
    ]
    return markdown.save(page, markdown.document(blocks))


def summary(comparison: Comparison, plot: Path, page_folder: Path) -> Iterator[str]:
    """The verdict, the table and the plot, which is saved as `plot`."""
    yield f"**{comparison.verdict}**: {markdown.literal(tables.headline(comparison))}"
    yield markdown.render(tables.shapes(comparison))
    yield markdown.bullets(filter(None, [*tables.remarks(comparison), tables.method(comparison)]))
    if any(finding.ratio for _, finding in tables.findings(comparison)):
        markdown.save(plot, ratios(comparison))
        yield f"![Each shape's ratio, with its interval]({plot.relative_to(page_folder).as_posix()})"


def _causes(comparison: Comparison) -> Iterator[str]:
    for title, table in (("Dispatch", tables.dispatch(comparison)), ("Kernels", tables.kernels(comparison))):
        if table.rows:
            yield f"## {title}"
            yield markdown.render(table)


def _source_diff(old: str | None, new: str | None, old_name: str, new_name: str) -> str:
    if old is None or new is None:
        return "A run without its source has no diff."
    before, after = old.splitlines(), new.splitlines()
    if before == after:
        return "Both sides have the same lines."
    if max(len(before), len(after)) > _MOST_SOURCE_LINES:
        return f"Files of more than {_MOST_SOURCE_LINES:,} lines get no diff."
    diff = list(difflib.unified_diff(before, after, old_name, new_name, lineterm=""))
    added, removed = (sum(line.startswith(sign) for line in diff[2:]) for sign in "+-")
    shown = [text.shorten(text.printable(line.expandtabs(4)), _DIFF_WIDTH) for line in diff[:_MOST_DIFF_LINES]]
    body = markdown.code(shown, "diff")
    if len(diff) > len(shown):
        body += f"\n\nThe diff goes on for {text.count(len(diff) - len(shown), 'more line')}."
    size = f"{text.count(added, 'line')} added, {removed:,} removed"
    return markdown.folded(size, body) if len(diff) > 40 else f"{size}.\n\n{body}"
