"""Results for other programs: a DataFrame of runs, and the standings as JSON or CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from harness.compare.standings import Standings
from harness.report.text import printable
from harness.store.record import Run

if TYPE_CHECKING:
    import pandas as pd

_RUN_COLUMNS = ("run", "created", "task", "name", "sha256", "device", "mode", "origin", "run_status", "geomean_us")
_TIMES = ("us", "mean_us", "host_us", "first_call_us", "floor_us")
_RESULT_COLUMNS = ("status", *_TIMES, "recipe", "portable", "message")
_VERSION_COLUMNS = (
    *("task", "device", "mode", "origin", "threads", "name", "sha256", "status", "runs", "created", "place"),
    *("geomean_us", "official", "portable", "ratio_to_previous", "ratio_to_best", "ratio_to_baseline"),
)


def frame(runs: Iterable[Run]) -> "pd.DataFrame":
    """One row per run and shape. A run without shapes, such as a crash, keeps one row whose shape is missing."""
    import pandas as pd

    runs = list(runs)
    boards = {run.task: run.board for run in runs}
    keys = list({_key_column(key): None for task in sorted(boards) for key in boards[task].keys})
    columns = [*_RUN_COLUMNS, "shape", *keys, *_RESULT_COLUMNS]
    table = pd.DataFrame([row for run in runs for row in _rows(run)], columns=columns)
    table[keys] = table[keys].convert_dtypes()
    return table.astype(dict.fromkeys(("geomean_us", *_TIMES), "float64") | {"portable": "bool"})


def _key_column(key: str) -> str:
    return f"shape_{key}" if key in (*_RUN_COLUMNS, "shape", *_RESULT_COLUMNS) else key


def _rows(run: Run) -> Iterator[dict[str, Any]]:
    what = run.id, run.created, run.task, run.version.name, run.version.sha256
    how = run.environment.device, run.mode, run.origin, run.status, run.geomean_us
    shared = dict(zip(_RUN_COLUMNS, what + how, strict=True))
    for result in run.shapes:
        fields = {column: getattr(result, column) for column in _RESULT_COLUMNS}
        values = {_key_column(key): value for key, value in result.shape.items()}
        yield {**shared, "shape": run.board.label(result.shape), **values, **fields}
    if not run.shapes:
        yield {**shared, "status": run.status, "portable": False, "message": run.message}


def versions(group: Standings) -> Iterator[dict[str, Any]]:
    places = {entry: place for place, entry in enumerate(group.ranking, 1)}
    for entry in group.entries:
        newest = entry.runs[-1]
        yield {
            **group.conditions._asdict(),
            "name": entry.name,
            "sha256": newest.version.sha256,
            "status": entry.status,
            "runs": len(entry.runs),
            "created": newest.created,
            "place": places.get(entry),
            "geomean_us": entry.score,
            "official": group.official,
            "portable": entry.portable,
            "ratio_to_previous": entry.ratio_to(group.previous.get(entry)),
            "ratio_to_best": entry.ratio_to(group.best),
            "ratio_to_baseline": entry.ratio_to(group.baseline),
            "shapes": [{"shape": result.shape, "us": result.us} for result in entry.results.values()],
        }


def as_csv(groups: Sequence[Standings]) -> str:
    """One row per version, with a column of microseconds for each shape."""
    labels = {shape: group.board.label(dict(shape)) for group in groups for shape in group.shapes}
    writer = csv.writer(output := io.StringIO(), lineterminator="\n")
    writer.writerow([*_VERSION_COLUMNS, *labels.values()])
    for group in groups:
        for entry, version in zip(group.entries, versions(group), strict=True):
            writer.writerow(map(_cell, [*(version[column] for column in _VERSION_COLUMNS), *map(entry.us, labels)]))
    return output.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        # A spreadsheet runs a cell that starts like a formula.
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
    return round(value, 6) if isinstance(value, float) else value
