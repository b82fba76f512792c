"""Makes code written for an MI355X behave on another machine, or say why it cannot."""


def preload() -> None:
    """Do the slow imports, once, before workers are forked. Touches no GPU."""


def install(
    device: str, *, interpret: bool = True, interpreter_seconds: float = 120, compile_for: str | None = None
) -> None:
    """Prepare this process for a submission. `device` is "cpu", "cuda" (NVIDIA) or "rocm"."""


def begin_call() -> None:
    """Give the next call of the submission a whole `interpreter_seconds`."""
