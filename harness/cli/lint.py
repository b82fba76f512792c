"""mxbench lint."""

from typing import Annotated

from typer import Argument, Exit

from harness.cli import options


def lint(
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE or DIR]...", help="Default: candidates/", show_default=False)
    ] = None,
    task: options.Task = None,
    as_json: options.Json = False,
) -> None:
    """Find what the leaderboard would refuse, without running anything."""
    from harness.cli.terminal import emit_json, warn
    from harness.report.text import printable
    from harness.submissions.find import find_files
    from harness.submissions.lint import lint_file

    linted = [(file, lint_file(file, own)) for file, own in find_files(files or [], task, warn)]
    severities = [finding.severity for _, findings in linted for finding in findings]
    if as_json:
        emit_json({"files": [{"path": str(file), "findings": [f._asdict() for f in found]} for file, found in linted]})
    else:
        for file, findings in linted:
            for line, rule, message, severity in findings:
                print(printable(f"{file}{f':{line}' if line else ''}: {severity}: {message} [{rule}]"))
        print(f"files: {len(linted)}, errors: {severities.count('error')}, warnings: {severities.count('warning')}")
    raise Exit(1 if "error" in severities else 0)
