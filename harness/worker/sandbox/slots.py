"""Folders in the cache."""

from pathlib import Path


def sweep(cache: Path) -> None:
    """Nothing is kept in the cache yet."""
