"""Made-up runs, for testing the statistics and the reports."""

import hashlib
import itertools
from datetime import UTC, datetime, timedelta
from statistics import geometric_mean

import numpy as np

from harness.compare.estimate import typical_us
from harness.store.record import Environment, Process, Run, ShapeResult, Version
from harness.tasks import BOARDS

GPU = Environment(device="Test GPU", kind="cuda")
CPU = Environment(device="Test CPU", kind="cpu")
LEADERBOARD = Environment(device="AMD Instinct MI355X", kind="rocm")
_serial = itertools.count()


def _run(name, task, results, source, **fields):
    serial = next(_serial)
    digest = source and hashlib.sha256(source.encode()).hexdigest()
    defaults = {
        "id": hashlib.sha256(str(serial).encode()).hexdigest()[:16],
        "created": (datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=serial)).isoformat(),
        "mode": "ranked",
        "status": "pass",
        "geomean_us": geometric_mean(result.us for result in results) if results else None,
    }
    version = Version(name=name, sha256=digest, source=source)
    return Run(task=task, version=version, shapes=results, **defaults | fields)


def from_samples(name, samples, task="mm", source=None, shapes=None, **fields):
    """A measured run from samples[shape][round][sample]."""
    results = []
    for shape, rounds in zip(shapes or BOARDS[task].benchmarks, np.asarray(samples).tolist(), strict=False):
        processes = [Process(round=index, us=us) for index, us in enumerate(rounds)]
        results.append(ShapeResult(shape=shape, status="pass", us=typical_us(processes), processes=processes))
    return _run(name, task, results, source or f"# {name}\n", **{"origin": "measured", "environment": GPU} | fields)


def measured(name, times, pairs=12, spread=0.002, **fields):
    """A measured run whose processes scatter around `times`, one per shape."""
    noise = np.random.default_rng(list(name.encode())).normal(0, spread, (len(times), pairs, 1))
    return from_samples(name, np.reshape(times, (-1, 1, 1)) * np.exp(noise).repeat(3, axis=2), **fields)


def imported(name, times, task="mm", source=None, **fields):
    shapes = zip(BOARDS[task].benchmarks, times, strict=False)
    results = [ShapeResult(shape=shape, status="pass", us=us, mean_us=us) for shape, us in shapes]
    return _run(name, task, results, source, **{"origin": "imported", "environment": LEADERBOARD} | fields)
