"""mxbench report."""

from harness.cli import options
from harness.cli.history import stored_runs
from harness.cli.terminal import emit_json


def report(
    task: options.Task = None,
    device: options.StoredDevice = None,
    results: options.Results = options.RESULTS,
    reports: options.Reports = options.REPORTS,
    json: options.Json = False,
) -> None:
    """Regenerate the markdown reports and their plots from the stored runs."""
    from harness.report import write_reports

    pages = write_reports(stored_runs(results, task, device), reports)
    if json:
        emit_json({"reports": [str(page) for page in pages]})
    else:
        for page in pages:
            print(f"wrote {page}")
