"""The plots of many versions, as PNG bytes with clear backgrounds."""

import io
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from harness.compare.standings import Entry, Standings
from harness.report import text
from harness.report.palette import BLUE, GREEN, INK, ORANGE, PURPLE

_SERIES = ((BLUE, "o"), (ORANGE, "s"), (GREEN, "^"), (PURPLE, "D"))
_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "grid.color": INK,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "text.parse_math": False,  # a version may be called $x$
}
_MOST_NAMES = 12


class _Mark(NamedTuple):
    label: str
    marker: str
    fill: Literal["full", "none"] = "full"


_VERSION = _Mark("version", "o")
_PORTABLE = _Mark("through portable aiter", "o", "none")
_OFF_THE_SCALE = _Mark("off the scale", "^")


@contextmanager
def _canvas(height: float, png: io.BytesIO) -> Iterator[Axes]:
    # The user's matplotlibrc must not change the bytes.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(8, height), dpi=110, layout="constrained")
        yield figure.subplots()
        figure.savefig(png, format="png", transparent=True, metadata={"Software": None})


def _label(name: str) -> str:
    return text.shorten(text.printable(name), 24)


def _log_ticks(axis: Axis, low: float, high: float, label: Callable[[float], str]) -> None:
    """Round numbers on a log axis, however narrow its range."""
    if high / low < 8:
        ticks = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high)
        axis.set_major_locator(FixedLocator([tick for tick in ticks if tick > 0]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 120 else (1,)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: label(value)))


def _legend(axes: Axes) -> None:
    axes.figure.legend(loc="outside lower center", ncols=4)


def history(standings: Standings) -> bytes:
    entries = standings.history
    scores = [entry.score or 0 for entry in entries]
    few = len(entries) <= _MOST_NAMES
    # A few failed experiments must not flatten the progress of hundreds.
    ceiling = max(scores) if few else max(scores[0], sorted(scores)[len(scores) * 9 // 10])
    pad = max(1.02, (ceiling / min(scores)) ** 0.12)
    low, high = min(scores) / pad, ceiling * pad
    kinds: dict[_Mark, list[int]] = {}
    for place, entry in enumerate(entries):
        kind = _OFF_THE_SCALE if scores[place] > high else _PORTABLE if entry.portable else _VERSION
        kinds.setdefault(kind, []).append(place)

    with _canvas(3.8 if few else 4.6, png := io.BytesIO()) as axes:
        for (label, marker, fill), places in kinds.items():
            heights = [min(scores[place], high) for place in places]
            size = 7 if few else 3.5
            axes.plot(places, heights, marker, color=BLUE, ms=size, fillstyle=fill, clip_on=False, label=label)
        best_so_far = list(itertools.accumulate(scores, min))
        axes.plot(best_so_far, drawstyle="steps-post", color=ORANGE, zorder=1 if few else 3, label="best so far")
        for place, score in enumerate(scores if few else ()):
            axes.annotate(text.micros(score), (place, score), (4, 5), textcoords="offset points", fontsize=9)

        axes.set(yscale="log", ylim=(low, high), ylabel=f"{standings.board.score_name}, µs")
        axes.set_title("Score by version (lower is faster)", pad=10)
        _log_ticks(axes.yaxis, low, high, lambda us: f"{us:,.10g}")
        named = range(len(entries)) if few else [round(step * (len(entries) - 1) / 10) for step in range(11)]
        names = [_label(entries[place].name) for place in named]
        crowded = len(names) * max(map(len, names)) > 70
        axes.set_xticks(named, names, rotation=30 * crowded, ha="right" if crowded else "center")
        margin = max(0.5, len(entries) / 60)
        axes.set_xlim(-margin, len(entries) - 1 + margin)
        axes.grid(axis="y")
        _legend(axes)
    return png.getvalue()


def floor(standings: Standings, entries: Sequence[Entry]) -> bytes:
    """How many times its hardware floor each shape takes."""
    shapes = standings.shapes
    with _canvas(min(1.7 + 0.36 * len(shapes), 40), png := io.BytesIO()) as axes:
        factors = [1.0]
        for index, (entry, (colour, marker)) in enumerate(zip(entries, _SERIES, strict=False)):
            nudge = 0.14 * (index - (min(len(entries), len(_SERIES)) - 1) / 2)
            points = {
                place + nudge: result.us / result.floor_us
                for place, shape in enumerate(shapes)
                if (result := entry.results.get(shape)) and result.us and result.floor_us
            }
            # Matplotlib leaves labels that start with an underscore out of the legend.
            label = f" {_label(entry.name)}{text.PORTABLE * entry.portable}"
            axes.plot(list(points.values()), list(points), marker, color=colour, markersize=6, label=label)
            factors += points.values()
        axes.axvline(1, color=INK, linewidth=1.5)
        low, high = min(factors) / 1.1, max(factors) * 1.25
        axes.set_yticks(range(len(shapes)), [standings.board.label(dict(shape)) for shape in shapes])
        axes.set(xscale="log", xlim=(low, high), ylim=(len(shapes) - 0.5, -0.5))
        axes.set(title="Distance from the hardware floor", xlabel="time / floor (1× is the device's limit)")
        _log_ticks(axes.xaxis, low, high, lambda factor: f"{factor:,g}×")
        axes.grid()
        _legend(axes)
    return png.getvalue()
