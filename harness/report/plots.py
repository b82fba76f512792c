"""The plots, as PNG bytes. Backgrounds are clear and colours mid-tone, so one image suits light and dark pages."""

import io
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from harness.compare import Comparison
from harness.compare.standings import Entry, Standings
from harness.report import comparison_tables, text

INK, BLUE, ORANGE, GREEN, PURPLE, RED = "#747c86", "#2f81f7", "#cc6d14", "#1f9d6b", "#a371f7", "#e5534b"
_VERDICTS = {"faster": (GREEN, "<"), "slower": (RED, ">"), "same": (BLUE, "o")}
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
_MOST_NAMES = 16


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


def _log_ticks(axis: Axis, low: float, high: float, label: Callable[[float], str], offset: float = 0) -> None:
    """Round numbers on a log axis, however narrow its range. Narrow ones are round about `offset`."""
    if high / low < 4:
        ticks = [tick + offset for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low - offset, high - offset)]
        axis.set_major_locator(FixedLocator([tick for tick in ticks if tick > 0]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 500 else (1,)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: label(value)))


def _legend(axes: Axes) -> None:
    axes.figure.legend(loc="outside lower center", ncols=4)


def history(standings: Standings) -> bytes:
    entries = standings.history
    scores = [entry.score or 0 for entry in entries]
    few = len(entries) <= _MOST_NAMES
    with _canvas(3.8, png := io.BytesIO()) as axes:
        best_so_far = list(itertools.accumulate(scores, min))
        axes.plot(best_so_far, drawstyle="steps-post", color=ORANGE, linewidth=1.5, label="best so far")
        for portable, label in ((False, "version"), (True, "through portable aiter")):
            if places := [place for place, entry in enumerate(entries) if entry.portable == portable]:
                style = {"color": BLUE, "markersize": 7 if few else 3, "fillstyle": "none" if portable else "full"}
                axes.plot(places, [scores[place] for place in places], "o", label=label, **style)  # type: ignore[arg-type]
        for place in range(len(entries)) if few else ():
            note = text.micros(scores[place])
            axes.annotate(note, (place, scores[place]), (0, 7), textcoords="offset points", ha="center", fontsize=9)

        pad = max(1.02, (max(scores) / min(scores)) ** 0.12)
        low, high = min(scores) / pad, max(scores) * pad
        axes.set(
            yscale="log", ylim=(low, high), ylabel="geometric mean, µs", title="Score by version (lower is faster)"
        )
        _log_ticks(axes.yaxis, low, high, lambda us: f"{us:,.10g}")
        named = sorted({round(step * (len(entries) - 1) / (_MOST_NAMES - 1)) for step in range(_MOST_NAMES)})
        names = [_label(entries[place].name) for place in named]
        crowded = len(names) * max(map(len, names)) > 70
        axes.set_xticks(named, names, rotation=30 * crowded, ha="right" if crowded else "center")
        margin = max(0.5, len(entries) / 60)
        axes.set_xlim(-margin, len(entries) - 1 + margin)
        axes.grid(axis="y")
        _legend(axes)
    return png.getvalue()


def ratios(comparison: Comparison) -> bytes:
    rows = comparison_tables.findings(comparison)
    band = math.log1p(comparison.threshold)
    centres = [0, *(math.log(finding.ratio) for _, finding in rows if finding.ratio)]
    ends = [math.log(end) for _, finding in rows for end in (finding.low, finding.high) if end]
    # An interval from two noisy pairs runs off the edge, so that it does not flatten the rest.
    left, right = max(min(*ends, -band, 0), min(centres) - 1), min(max(*ends, band, 0), max(centres) + 1)
    pad = max(0.005, (right - left) / 20)
    low, high = math.exp(left - pad), math.exp(right + pad)

    old, new = map(_label, comparison_tables.names(comparison))
    with _canvas(min(1.3 + 0.33 * len(rows), 40), png := io.BytesIO()) as axes:
        axes.axvspan(math.exp(-band), math.exp(band), color=INK, alpha=0.18, linewidth=0)
        axes.axvline(1, color=INK, linewidth=0.8)
        for place, (_, finding) in enumerate(rows):
            colour, marker = _VERDICTS.get(finding.verdict, (INK, "o"))
            if finding.ratio and finding.low and finding.high:
                axes.plot([finding.low, finding.high], [place, place], color=colour, linewidth=2)
                axes.plot(finding.ratio, place, marker, color=colour, markersize=7)
            axes.text(1.02, place, finding.verdict, color=colour, va="center", transform=axes.get_yaxis_transform())
        axes.set_yticks(range(len(rows)), [label + text.PORTABLE * finding.portable for label, finding in rows])
        axes.get_yticklabels()[-1].set_fontweight("bold")
        axes.set(xscale="log", xlim=(low, high), ylim=(len(rows) - 0.5, -0.5), title=f"{new} against {old}")
        axes.set_xlabel(f"time, new / old (left is faster; the band is ±{100 * comparison.threshold:g}%)")
        narrow = high / low < 4 and low > 0.25 and high < 2.5
        _log_ticks(axes.xaxis, low, high, lambda r: f"{round(100 * r - 100, 2):+zg}%" if narrow else f"{r:g}×", narrow)
        axes.grid(axis="x")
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
