"""What the portable layers saw a submission do. The worker reports it with each call."""

import msgspec

from harness.store.record import Dispatch, KernelBuild


class Observations(msgspec.Struct, omit_defaults=True):
    gaps: list[str] = []  # things asked for that this machine lacks, each with its remedy
    lost_patches: list[str] = []  # what went on without an error, yet perhaps not as on an MI355X
    notes: list[str] = []
    dispatch: Dispatch = {}  # what aiter chose
    portable_ops: bool = False  # a torch stand-in for one of aiter's kernels ran
    builds: list[KernelBuild] = []


class UnsupportedError(RuntimeError):
    """This machine lacks something. Making one records it, because submissions often swallow exceptions."""

    def __init__(self, cause_and_remedy: str) -> None:
        super().__init__(cause_and_remedy)
        current().gaps.append(cause_and_remedy)


_observations = Observations()


def current() -> Observations:
    return _observations


def note(text: str) -> None:
    _add(_observations.notes, text)


def doubt(cause_and_remedy: str) -> None:
    """From now on a failure proves nothing, although a right output still passes."""
    _add(_observations.lost_patches, cause_and_remedy)


def _add(texts: list[str], text: str) -> None:
    if text not in texts:
        texts.append(text)


def drain() -> Observations:
    """Everything seen since the last drain."""
    global _observations
    seen, _observations = _observations, Observations()
    return seen
