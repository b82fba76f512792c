"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Task = Annotated[
    str | None, Option("--task", metavar="moe|mm", help="Otherwise from the directive, the folder or the file's text.")
]
StoredDevice = Annotated[str | None, Option("--device", help="Part of a stored device's name, such as h100 or cpu.")]
Results = Annotated[Path, Option("--results", metavar="DIR", help="Where runs are stored.")]
Reports = Annotated[Path, Option("--reports", metavar="DIR", help="Where reports are written.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]

RESULTS = Path("results")
REPORTS = Path("reports")
