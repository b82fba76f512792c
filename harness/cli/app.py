"""The mxbench command. Each command imports what it needs when it runs, so that --help is instant."""

import atexit
import gc
import sys

import typer

from harness.cli.doctor import doctor
from harness.cli.history import history
from harness.cli.importing import import_
from harness.cli.lint import lint
from harness.cli.measuring import bench, check, compare
from harness.cli.report import report
from harness.errors import UsageError

app = typer.Typer(
    help="Check, time and compare MXFP4 kernels.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(check)
app.command()(bench)
app.command()(compare)
app.command()(history)
app.command()(report)
app.command("import")(import_)
app.command()(lint)
app.command()(doctor)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    atexit.register(gc.freeze)  # spares the last collection, which walks all of torch's and scipy's objects
    try:
        app(prog_name="mxbench")
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
