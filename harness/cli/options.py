"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from harness.errors import UsageError

Task = Annotated[
    str | None, Option("--task", metavar="moe|mm", help="Otherwise from the directive, the folder or the file's text.")
]
Problem = Annotated[
    Path | None, Option("--problem", metavar="DIR", help="A problem folder from gpu-mode/reference-kernels.")
]
StoredDevice = Annotated[str | None, Option("--device", help="Part of a stored device's name, such as h100 or cpu.")]
Results = Annotated[Path, Option("--results", metavar="DIR", help="Where runs are stored.")]
Reports = Annotated[Path, Option("--reports", metavar="DIR", help="Where reports are written.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]

RESULTS = Path("results")
REPORTS = Path("reports")
_LARGEST_FRACTION = 0.2


def share(text: str) -> float:
    """Reads --threshold. Without a percent sign, 3 and 0.03 both mean 3%; what could mean either is refused."""
    number = text.strip().removesuffix("%")
    try:
        value = float(number)
    except ValueError:
        raise UsageError(f"cannot read --threshold {text!r}; write a percentage, such as 3%") from None
    if number != text.strip() or value >= 1:
        return value / 100
    if value > _LARGEST_FRACTION:
        raise UsageError(f"--threshold {text} is ambiguous; write {value:g}% or {100 * value:g}%")
    return value
