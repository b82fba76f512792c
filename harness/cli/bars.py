"""Progress on stderr: a bar in a terminal, and one line per stage in a log."""

import sys
from functools import cached_property
from typing import TYPE_CHECKING, Self

from harness.cli import terminal
from harness.measure.progress import Progress
from harness.report.text import printable

if TYPE_CHECKING:
    import rich.progress


class Bars(Progress):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_display" in vars(self):
            self._display.stop()

    @cached_property
    def _display(self) -> "rich.progress.Progress":
        from rich import console, progress

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            refresh_per_second=1,  # drawing takes a core from whatever is being timed
            transient=True,
            redirect_stdout=False,
        )
        self._bar = display.add_task("")
        display.start()
        return display

    def stage(self, title: str, steps: int) -> None:
        if sys.stderr.isatty():
            self._display.update(self._bar, description=printable(title), total=steps, completed=0)
        else:
            print(printable(title), file=sys.stderr, flush=True)

    def step(self) -> None:
        if sys.stderr.isatty():
            self._display.advance(self._bar)

    def warn(self, message: str) -> None:
        terminal.warn(message)
