"""Tables, plots and markdown. Importing this is instant: pandas and matplotlib load when a device's page is written."""

from harness.report.comparison_page import write_comparison
from harness.report.device_page import write_reports
from harness.report.export import frame

__all__ = ["frame", "write_comparison", "write_reports"]
