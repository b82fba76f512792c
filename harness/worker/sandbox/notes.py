"""Short facts that a worker leaves for its keeper, in a file that survives a crash. The keeper trusts none of them."""

import fcntl
import os
from contextlib import suppress

_MOST_BYTES = 2**20


class Notes:
    def __init__(self) -> None:
        self._fd = os.memfd_create("notes")
        fcntl.fcntl(self._fd, fcntl.F_SETFL, os.O_APPEND)
        self._added: set[bytes] = set()

    def add(self, kind: str, text: str = "") -> None:
        note = os.fsencode(f"{kind} {text}\0")
        if note not in self._added:
            self._added.add(note)
            with suppress(OSError):  # the submission closed the file
                os.write(self._fd, note)

    def read(self, kind: str) -> list[str]:
        notes = (note.partition(" ") for note in os.fsdecode(os.pread(self._fd, _MOST_BYTES, 0)).split("\0"))
        return [text for found, _, text in notes if found == kind]
