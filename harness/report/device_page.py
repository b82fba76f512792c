"""The report on one task on one device."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from harness.compare import compare_runs
from harness.compare.standings import Entry, Standings, key, standings
from harness.compare.unpaired import identity
from harness.report import export, markdown, text
from harness.report import version_tables as tables
from harness.report.comparison_page import summary
from harness.store.files import slug
from harness.store.record import Run
from harness.submissions.names import listing


def write_reports(runs: Iterable[Run], folder: Path | str, only: Collection[Run] | None = None) -> list[Path]:
    """Write a page for each task and device, or only for those of the runs in `only`, and return the pages."""
    pages: dict[Path, list[Run]] = defaultdict(list)
    for run in runs:
        pages[_page(run)].append(run)
    wanted = pages.keys() if only is None else pages.keys() & map(_page, only)
    return [_write(folder / page, pages[page]) for page in sorted(wanted)]


def _page(run: Run) -> Path:
    return Path(slug(run.environment.device), f"{run.task}.md")


def _write(page: Path, runs: Sequence[Run]) -> Path:
    groups = standings(runs)
    board = groups[0].board
    devices = " and ".join(sorted({group.conditions.device for group in groups}))
    blocks = [
        f"# {markdown.literal(f'{board.leaderboard} on {devices}')}",
        f"Written by `mxbench report` from {text.count(len(runs), 'stored run')}. Times are in microseconds, and the "
        f"score is the {board.score_name}. Every version is also in [{page.stem}.csv]({page.stem}.csv).",
    ]
    for group in groups:
        if any(entry.results or entry.score for entry in group.entries):
            blocks += _section(group, runs, page)
    blocks += _mode_gaps(groups)
    entries = [entry for group in groups for entry in group.entries]
    if (failures := tables.failures(entries)).rows:
        blocks += ["## Not passing", *markdown.render_long(failures)]
    known = {identity(entry.runs[0]) for entry in entries if entry.failure or entry.results or entry.score}
    if untimed := dict.fromkeys(tables.name(entry) for entry in entries if identity(entry.runs[0]) not in known):
        blocks += ["## Passing, without times", markdown.literal(f"Versions: {listing(untimed, markdown.SHOWN_ROWS)}.")]
    markdown.save(page.with_suffix(".csv"), export.as_csv(groups).encode())
    return markdown.save(page, markdown.document(blocks))


def _section(group: Standings, runs: Sequence[Run], page: Path) -> Iterator[str]:
    from harness.report import plots

    shared = group.conditions

    def plot_path(kind: str) -> Path:
        parts = (shared.task, shared.mode, shared.origin, shared.threads, kind)
        return page.parent / "plots" / f"{'-'.join(str(part) for part in parts if part)}"

    def image(kind: str, description: str, png: bytes) -> str:
        return f"![{description}](plots/{markdown.save(plot_path(f'{kind}.png'), png).name})"

    entries = group.ranking + [entry for entry in group.entries if entry.results and not entry.score]
    yield f"## {text.protocol(shared).capitalize()}"
    yield from markdown.render_long(tables.leaderboard(group, entries))
    yield markdown.bullets(tables.footnotes(group) + _software(entries))
    if len(group.history) > 1:
        yield "The changes in this table are not tested against noise. `mxbench compare OLD NEW` gives a verdict."
        yield image("history", "Each version's score, and the best so far", plots.history(group))

    if group.shapes:
        yield "### Per shape"
        yield f"Columns are {markdown.literal(text.legend(group.board))}. Each shape's best is in bold."
        winners = {winner.entry for winner in group.winners.values()}
        others = [entry for entry in entries if entry not in winners]
        leading = set(others[: max(0, markdown.SHOWN_ROWS - len(winners))]) | winners  # no shape's best is folded away
        timed = sorted((entry for entry in entries if entry.results), key=lambda entry: entry not in leading)
        yield from markdown.render_long(tables.shape_times(group, timed))
        yield markdown.literal(tables.dispatching(group))

    if pair := _latest_change(group):
        yield "### Latest change"
        yield from summary(compare_runs(*pair, history=runs), plot_path("ratios.svg"), page.parent)

    if group.best and group.best.runs[-1].origin == "measured":
        yield f"### {markdown.literal(tables.name(group.best))} in detail"
        yield markdown.render(tables.details(group, group.best))
        yield from markdown.render_long(tables.kernels(group, group.best))
    if floored := [entry for entry in entries if any(result.floor_us for result in entry.results.values())]:
        yield image("floor", "The leading versions' times over the hardware floor", plots.floor(group, floored))

    if group.like_the_leaderboard:
        yield "### For scale"
        yield from map(markdown.render, tables.published(group))
        yield tables.PUBLISHED_NOTE


def _software(entries: Sequence[Entry]) -> list[str]:
    parts = []
    for field in ("driver", "torch", "triton", "aiter"):
        if versions := {getattr(run.environment, field) for entry in entries for run in entry.runs} - {None}:
            parts.append(f"{field} {' or '.join(sorted(versions))}")
    return [f"Software: {', '.join(parts)}."] if parts else []


def _latest_change(group: Standings) -> tuple[Run, Run] | None:
    """Runs of the last two versions, passing over portable ones if possible, and from one session if possible."""
    native = [entry for entry in group.history if not entry.portable]
    last_two = (native if len(native) > 1 else group.history)[-2:]
    if len(last_two) < 2:
        return None

    def coverage(run: Run) -> int:
        return sum(key(result.shape) in group.scored for result in run.shapes if result.us)

    olds, news = ([run for run in reversed(entry.runs) if run.status == "pass"] for entry in last_two)
    new = max(news, key=coverage)
    return max(olds, key=lambda run: (coverage(run), bool(run.session) and run.session == new.session)), new


def _mode_gaps(groups: Sequence[Standings]) -> Iterator[str]:
    by_conditions = {group.conditions: group for group in groups}
    for ranked in (group for group in groups if group.conditions.mode == "ranked"):
        reused = by_conditions.get(ranked.conditions._replace(mode="benchmark"))
        if reused and (gaps := tables.mode_gap(ranked, reused)).rows:
            yield f"## Gap between reused inputs and {text.protocol(ranked.conditions)}"
            yield "A version that caches on its input tensors looks faster with `--reuse` than it will be ranked."
            yield from markdown.render_long(gaps)
