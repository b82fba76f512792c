"""Leaderboard logs: text -> jobs (`read_jobs`) -> stored runs (`import_logs`)."""

from harness.store.logs.importer import Imported, import_logs
from harness.store.logs.reader import read_jobs

__all__ = ["Imported", "import_logs", "read_jobs"]
