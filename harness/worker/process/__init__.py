"""Starting, watching and ending the processes that submissions run in.

harness ── fork server ── keeper ── worker ── whatever the submission starts

The fork server imports torch once. Each worker has a keeper, which runs no code of the submission's: it
collects the output, watches memory, and kills the worker's process group when told to or when the harness is gone.
"""

from harness.worker.process.launcher import Launcher
from harness.worker.process.messages import Ending, Workspace
from harness.worker.process.worker import Worker

__all__ = ["Ending", "Launcher", "Worker", "Workspace"]
