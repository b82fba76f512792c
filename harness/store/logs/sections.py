"""The rows under a report's headings."""

import re
from collections.abc import Collection

from harness.store.logs.job import Stage, add_detail, printed, shape_in
from harness.store.logs.times import extremes_in, mean_in
from harness.store.record import ShapeResult

_FAILED = re.compile(r"❌|:x:|failed testing")
_PASSED = re.compile(r"✅|:white_check_mark:")


class Rows:
    """Builds rows from lines. Chatter between a row's lines is passed over, as a Discord message can end anywhere."""

    def __init__(self) -> None:
        self._row: ShapeResult | None = None
        self._awaits_mean = False

    def read(self, line: str, stage: Stage | None, keys: Collection[str]) -> tuple[ShapeResult, bool] | None:
        """The row that `line` completes, if any, and whether it is a test's."""
        if line == "None":
            self._row, self._awaits_mean = None, False
            if stage and stage.mode != "test":
                stage.never_ran += 1
            return None
        if shape := shape_in(line, keys):
            failed = _FAILED.search(line)
            self._row = ShapeResult(shape=shape, status="wrong" if failed else "pass")
            self._awaits_mean = not failed and (not _PASSED.search(line) or mean_in(line) is not None)
            if not self._awaits_mean:
                return self._row, "failed testing" not in line
        if self._row is None:
            return None
        row, completed = self._row, None
        if self._awaits_mean and (mean := mean_in(line)) and mean[0]:
            row.us = row.mean_us = mean[0]
            printed(row).error_us = mean[1]
            self._awaits_mean, completed = False, (row, False)
        elif mean_in(line):
            self._row = None  # a row whose shape is missing; its best and worst are not this row's
            return None
        if row.us is None:
            add_detail(row, line)
        elif any(extremes := extremes_in(line)):
            printed(row).best_us, printed(row).worst_us = extremes
            self._row = None
        return completed
