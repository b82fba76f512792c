"""What the harness, the fork server and the keepers tell each other."""

from dataclasses import dataclass, field
from pathlib import Path

ORDER, ORDER_WITH_REAL_AITER = b".", b"a"  # the byte that carries a new worker's descriptors to the fork server


@dataclass(frozen=True)
class Workspace:
    """What one worker starts with."""

    files: dict[str, bytes]  # put in its working folder, which is first on sys.path
    cache_key: str  # workers with the same key inherit each other's compiled kernels
    aiter: Path | None = None  # the folder that holds `aiter/`


@dataclass(frozen=True)
class Ending:
    """How a worker ended, and what it left behind."""

    cause: str | None = None  # None if it was stopped, or its entry function returned
    writes: list[str] = field(default_factory=list)  # written or deleted in its private layer
    denied: list[str] = field(default_factory=list)  # writes that the sandbox refused


@dataclass(frozen=True)
class Settings:
    """What all of a launcher's workers have in common."""

    entry: str
    preload: tuple[str, ...]
    mechanisms: tuple[str, ...]  # to try, in order
    cache: str
    memory: int  # bytes
