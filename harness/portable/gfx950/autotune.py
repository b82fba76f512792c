"""Triton's autotuner, for machines that cannot run or cannot time some of a kernel's configs."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from harness.portable import journal
from harness.portable.gfx950 import patching
from harness.portable.journal import UnsupportedError


@contextlib.contextmanager
def trial() -> Iterator[None]:
    """Try a config. One that cannot run is only passed over, so it leaves no trace in the journal."""
    seen = journal.current()
    gaps, builds = len(seen.gaps), len(seen.builds)
    with contextlib.suppress(UnsupportedError, OutOfResources, CompileTimeAssertionFailure):
        yield
    del seen.gaps[gaps:], seen.builds[builds:]


def skip_unsupported_configs() -> None:
    @patching.around(Autotuner, "_bench")
    def bench(original: Callable[..., list[float]], *args: Any, **kwargs: Any) -> list[float]:
        with trial():
            return original(*args, **kwargs)
        return [math.inf] * 3


def take_first_config() -> None:
    """Choose the first config that compiles, without running any."""

    def bench(tuner: Any, *args: Any, config: Any, **kwargs: Any) -> list[float]:
        if not tuner.chosen:
            with trial():
                builds = journal.current().builds
                known = len(builds)
                tuner.fn.run(*args, **(kwargs | config.all_kwargs() | {"warmup": True}))
                if not any(build.error for build in builds[known:]):
                    tuner.chosen = True
                    journal.note(f"{tuner.base_fn.__name__} was not autotuned. Only this config was checked: {config}.")
                    return [0.0] * 3
        return [math.inf] * 3

    @patching.around(Autotuner, "prune_configs")
    def start(original: Callable[..., list[Any]], tuner: Any, kwargs: dict[str, Any]) -> list[Any]:
        tuner.chosen = tuner.cache_results = False
        return original(tuner, kwargs)

    patching.replace(Autotuner, "_bench", bench)
