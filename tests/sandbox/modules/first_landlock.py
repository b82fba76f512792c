"""Preloaded to use only what Landlock offered in Linux 5.13, on any kernel."""

from harness.worker.sandbox import landlock

landlock.version = lambda: 1
