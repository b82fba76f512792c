"""What a run tells its caller while it works."""

import logging

_log = logging.getLogger("mxbench")


class Progress:
    """Logs warnings and ignores the rest. Subclass it to show more."""

    def stage(self, title: str, steps: int) -> None:
        pass

    def step(self) -> None:
        pass

    def warn(self, message: str) -> None:
        _log.warning(message)
