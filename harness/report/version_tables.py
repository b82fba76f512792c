"""The tables that set versions side by side."""

from collections.abc import Iterable, Sequence

from harness.compare.causes import gist
from harness.compare.standings import SHORT_HASH, Entry, Key, Standings
from harness.compare.unpaired import identity
from harness.report import text
from harness.report.table import Best, Table, table
from harness.store.record import KernelTime, Run

_NAME_WIDTH = 60
_MESSAGE_WIDTH = 240
_MOST_KERNELS = 8
PUBLISHED_NOTE = (
    "The task does not say how its aiter times were measured. "
    "Final places are as competitors recorded them, and some of the leading scores may not be valid."
)


def name(entry: Entry) -> str:
    return text.shorten(entry.name, _NAME_WIDTH)


def _ratio(entry: Entry, other: Entry | None, as_factor: bool = False) -> str:
    if not (other and entry.score):
        return ""
    ratio = entry.ratio_to(other)
    return "n/c" if ratio is None else text.times(ratio) if as_factor else text.change(ratio)


def _against_baseline(standings: Standings, entry: Entry) -> str:
    return _ratio(entry, standings.baseline, as_factor=True) if len(standings.history) > 1 else ""


def leaderboard(standings: Standings, entries: Iterable[Entry]) -> Table:
    places = {entry: place for place, entry in enumerate(standings.ranking, 1)}
    repeated = any(entry.runs[1:] for entry in standings.entries)
    rows = [
        [
            str(places.get(entry, "")),
            name(entry),
            _score(standings, entry),
            _ratio(entry, standings.previous.get(entry)),
            "" if entry is standings.best else _ratio(entry, standings.best),
            _against_baseline(standings, entry),
            _why_no_score(standings, entry),
            str(len(entry.runs)) if repeated else "",
            entry.runs[-1].created[:10],
            (entry.runs[-1].version.sha256 or "")[:SHORT_HASH],
        ]
        for entry in entries
    ]
    return table(
        ["Place", "Version", "Score µs", "vs previous", "vs best", "vs baseline", "Status", "Runs", "Date", "Hash"],
        rows,
    )


def _why_no_score(standings: Standings, entry: Entry) -> str:
    if entry.score:
        return ""
    if entry.failure or standings.conditions.mode == "test":
        return entry.status
    if not entry.results:
        return "no times"
    return f"{sum(shape in entry.results for shape in standings.scored)} of {len(standings.scored)} shapes"


def _score(standings: Standings, entry: Entry) -> str:
    cell = text.micros(entry.score, entry.portable)
    return Best(cell) if entry is standings.best and len(standings.ranking) > 1 else cell


def _time(standings: Standings, entry: Entry, shape: Key) -> str:
    if shape not in entry.results:
        return ""
    result = entry.results[shape]
    cell = text.micros(result.us, result.portable)
    return Best(cell) if result.us == standings.winners[shape].us and len(standings.entries) > 1 else cell


def shape_times(standings: Standings, entries: Iterable[Entry]) -> Table:
    rows = [
        [
            name(entry),
            *(_time(standings, entry, shape) for shape in standings.shapes),
            _score(standings, entry),
            _against_baseline(standings, entry),
            "" if entry.status == "pass" else entry.status,
        ]
        for entry in entries
    ]
    shapes, score = text.columns(standings.board, standings.shapes), standings.board.score_name.capitalize()
    return table(["Version", *shapes, score, "vs baseline", "Status"], rows)


def dispatching(standings: Standings) -> str:
    """What a submission would score that sent each shape to the version best at it."""
    score, best = standings.dispatched_score, standings.best
    if not (score and best and best.score) or len(standings.scored) < 2 or len(standings.entries) < 2:
        return ""
    if score >= best.score:
        return f"No mix of versions beats {name(best)}, so dispatching each shape to its best version gains nothing."
    winners = {shape: standings.winners[shape].entry for shape in standings.scored}
    portable = any(entry.results[shape].portable for shape, entry in winners.items())
    won: dict[Entry, list[Key]] = {}
    for shape, entry in winners.items():
        won.setdefault(entry, []).append(shape)
    choices = (f"{name(entry)} on {', '.join(text.columns(standings.board, shapes))}" for entry, shapes in won.items())
    return (
        f"Dispatching each shape to its best version would score {text.micros(score, portable)} µs, "
        f"{text.change(score / best.score)} against {name(best)}, though lucky runs may be part of that gain: "
        f"{'; '.join(choices)}."
    )


def footnotes(standings: Standings) -> list[str]:
    notes = []
    if standings.scored and not standings.official:
        shapes = ", ".join(text.columns(standings.board, standings.scored))
        notes.append(f"These are not leaderboard scores: they cover only {shapes}.")
    if standings.baseline and len(standings.history) > 1:
        notes.append(f"The baseline is {name(standings.baseline)}. Lower is faster.")
    if portable := sum(entry.portable for entry in standings.entries):
        clash = " Two such versions that dispatch differently are not comparable (n/c)."
        notes.append(text.PORTABLE_NOTE + clash * (portable > 1))
    return notes


def details(standings: Standings, entry: Entry) -> Table:
    """All that is known about one version's times."""
    rows = [
        [
            text.column(standings.board, shape),
            text.micros(result.us, result.portable),
            text.micros(result.mean_us) if result.processes else "",
            text.micros(result.host_us),
            text.micros(result.first_call_us and result.first_call_us / 1000),
            text.micros(result.floor_us),
            f"{result.floor_us / result.us:.1%}" if result.floor_us and result.us else "",
            result.recipe or "",
        ]
        for shape, result in entry.results.items()
    ]
    header = ["µs", "Mean µs", "Host µs", "First call ms", "Floor µs", "Share of floor", "Recipe"]
    return table(["Shape", *header], rows)


def kernels(standings: Standings, entry: Entry) -> Table:
    rows = [
        [
            text.column(standings.board, shape),
            text.micros(kernel.us),
            str(kernel.launches),
            text.shorten(kernel.name, 80),
        ]
        for shape, result in entry.results.items()
        for kernel in _longest(result.kernels)
    ]
    return table(["Shape", "µs", "Launches", "Kernel"], rows)


def _longest(kernels: Sequence[KernelTime]) -> list[KernelTime]:
    ordered = sorted(kernels, key=lambda kernel: -kernel.us)
    if len(ordered) <= _MOST_KERNELS:
        return ordered
    rest = ordered[_MOST_KERNELS - 1 :]
    launches, us = sum(kernel.launches for kernel in rest), sum(kernel.us for kernel in rest)
    return [*ordered[: _MOST_KERNELS - 1], KernelTime(name=f"{len(rest)} others", launches=launches, us=us)]


def mode_gap(ranked: Standings, reused: Standings) -> Table:
    """What each version pays for getting new tensors on every call."""
    others = {identity(entry.runs[0]): entry for entry in reused.entries}
    rows = []
    for entry in dict.fromkeys(ranked.ranking + ranked.entries):
        if (other := others.get(identity(entry.runs[0]))) is None:
            continue
        gaps = {shape: us / less for shape in ranked.shapes if (us := entry.us(shape)) and (less := other.us(shape))}
        if (slow := entry.score_over(list(gaps))) and (fast := other.score_over(list(gaps))):
            worst = max(gaps, key=lambda shape: gaps[shape])
            scores = text.micros(slow, entry.portable), text.micros(fast, other.portable)
            widest = f"{text.change(gaps[worst])} on {text.column(ranked.board, worst)}"
            rows.append([name(entry), *scores, text.change(slow / fast), widest, str(len(gaps))])
    return table(["Version", "Ranked µs", "Reused µs", "Gap", "Widest", "Shapes"], rows)


def failures(entries: Sequence[Entry]) -> Table:
    runs = {entry.failure.id: (entry, entry.failure) for entry in entries if entry.failure}
    rows = [[name(entry), run.mode, run.status, _cause(run)] for entry, run in runs.values()]
    return table(["Version", "Mode", "Status", "Cause"], rows)


def _cause(run: Run) -> str:
    messages = (run.message, *(result.message for result in run.shapes + run.checks if result.status != "pass"))
    return text.shorten(gist(next(filter(None, messages), "")), _MESSAGE_WIDTH)


def published(standings: Standings) -> tuple[Table, Table]:
    """The task's aiter times and the final standings, each beside the best version. Only a ranked score has a place."""
    board, best = standings.board, standings.best
    assert best and best.score
    aiter = dict(zip(standings.scored, board.published_us, strict=True))
    rows = [
        ["aiter, as published", *map(text.micros, aiter.values()), text.micros(board.score(board.published_us))],
        [name(best), *(text.micros(best.us(shape)) for shape in aiter), text.micros(best.score)],
    ]
    places = [
        ["Score µs", *map(text.micros, board.standings_us.values())],
        [f"{name(best)} against it", *(text.change(best.score / us) for us in board.standings_us.values())],
    ]
    return (
        table(["Version", *text.columns(board, aiter), "Geomean"], rows),
        table(["Final place", *map(str, board.standings_us)], places if standings.conditions.mode == "ranked" else []),
    )
