"""Findings that are made once, often on import, but bear on every later call."""

from harness.portable import journal

_notes: list[str] = []
_lost_patches: list[str] = []


def note(text: str) -> None:
    _notes.append(text)
    repeat()


def lost_patch(text: str) -> None:
    _lost_patches.append(text)
    repeat()


def repeat() -> None:
    """Enter them in the journal, which is drained after each call."""
    seen = journal.current()
    seen.notes[:] = dict.fromkeys(seen.notes + _notes)
    seen.lost_patches[:] = dict.fromkeys(seen.lost_patches + _lost_patches)
