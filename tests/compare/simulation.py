"""A made-up machine, sampled and stopped the way `mxbench compare` does it.

`python -m tests.compare.simulation [TRIALS]` prints the figures in docs/statistics.md.
"""

import sys
from typing import NamedTuple

import msgspec
import numpy as np

from harness.compare import LOOKS, compare_runs
from harness.store.record import Environment, Process
from tests.synthetic import CPU, GPU, measured


class Machine(NamedTuple):
    """Standard deviations of log times, and chances."""

    process: tuple[float, ...]  # for each shape, between fresh processes
    shared: float = 0  # of one process, on all its shapes alike
    sample: float = 0.005
    drift: float = 0.005  # a random walk from round to round, and within each round
    stall: float = 0.002  # of a sample taking 2 to 100 times as long
    slow_process: float = 0  # of a process taking 1.5 to 2.5 times as long on a shape
    samples: int = 5
    environment: Environment = GPU


MACHINES = {
    "GPU, 0.6%": Machine((0.006,) * 6),
    "GPU, 1%": Machine((0.01,) * 6),
    "GPU, 1.5%": Machine((0.015,) * 6),
    "GPU, 0.6 to 1.5%": Machine(tuple(np.linspace(0.006, 0.015, 6))),
    "GPU, shapes move together": Machine((0.004,) * 6, shared=0.01),
    "GPU, two shapes at 5%": Machine((0.05, 0.05, 0.005, 0.005, 0.005, 0.005)),
    "GPU, brief calls": Machine((0.006,) * 6, shared=0.008, sample=0.03, samples=7),
    "CPU, six shapes": Machine((0.08,) * 6, 0.05, 0.1, 0.05, 0.03, 0.02, samples=3, environment=CPU),
    "CPU, one shape": Machine((0.08,), 0.05, 0.1, 0.05, 0.03, 0.02, samples=3, environment=CPU),
    "CPU, one short shape": Machine((0.005,), sample=0.06, stall=0.03, samples=9, environment=CPU),
}


def process_times(machine, ratios, rounds, rng):
    """times[side][shape][round][sample]. The sides take their turns in random order, while the machine drifts."""
    size = (2, len(machine.process), rounds)
    walk = np.cumsum(rng.normal(0, machine.drift / 2**0.5, 2 * rounds)).reshape(rounds, 2)
    logs = rng.permuted(walk, axis=1).T[:, None] + rng.normal(0, machine.shared, (2, 1, rounds))
    logs = logs + rng.normal(size=size) * np.reshape(machine.process, (-1, 1))
    logs += (rng.random(size) < machine.slow_process) * np.log(rng.uniform(1.5, 2.5, size))
    logs[1] += np.log(np.broadcast_to(ratios, size[1]))[:, None]
    size = (*size, machine.samples)
    stalls = np.where(rng.random(size) < machine.stall, rng.uniform(2, 100, size), 1)
    return 10 * np.exp(logs[..., None] + rng.normal(0, machine.sample, size)) * stalls


def experiments(machine, ratios, trials, budget, threshold=0.01, seed=0):
    """For each trial, its comparison at every look. `budget` is in pairs; settled shapes get no more processes."""
    rng = np.random.default_rng(seed)
    fields = {"session": "simulated", "environment": machine.environment}
    runs = [measured(name, [10] * len(machine.process), **fields) for name in ("old", "new")]
    for _ in range(trials):
        times = process_times(machine, ratios, budget, rng)
        sides = [msgspec.structs.replace(run, shapes=list(map(_unsampled, run.shapes))) for run in runs]
        wanted, looks = [result.shape for result in sides[0].shapes], []
        for pairs in [*(look for look in LOOKS if look < budget), budget]:
            for run, side in zip(sides, times, strict=True):
                for result, rounds in zip(run.shapes, side, strict=True):
                    if result.shape in wanted:
                        done = len(result.processes)
                        result.processes += [Process(round=i, us=rounds[i].tolist()) for i in range(done, pairs)]
            looks.append(compare_runs(*sides, threshold))
            wanted = looks[-1].unsettled
            if looks[-1].settled:
                break
        yield looks


def _unsampled(result):
    return msgspec.structs.replace(result, processes=[])


def alarmed(comparison):
    return any(finding.verdict in ("faster", "slower") for finding in (comparison, *comparison.shapes))


def blamed(comparison):
    return {index: row.verdict for index, row in enumerate(comparison.shapes) if row.verdict in ("faster", "slower")}


def missed(looks, ratio):
    """Whether any interval, at any look, leaves out the truth."""
    return any(not finding.low <= ratio <= finding.high for look in looks for finding in (look, *look.shapes))


def main(trials):
    def percent(outcomes):
        return f"{np.mean(list(outcomes)):.1%}"

    for name, machine in MACHINES.items():
        null = list(experiments(machine, 1, trials, budget=40))
        row = [percent(alarmed(looks[-1]) for looks in null), percent(not missed(looks, 1) for looks in null)]
        few = trials // 5
        if name.startswith("GPU"):
            stops = [len(looks) if looks[-1].settled else 99 for looks in experiments(machine, 1.05, few, 12)]
            row += [percent(stop <= look for stop in stops) for look in (1, 2)]
            found = [looks[-1] for looks in experiments(machine, [1, 1, 1.02, 1, 1, 1], few, 36)]
            alone = [blamed(comparison) == {2: "slower"} for comparison in found]
            row.append(percent(alone))
        else:
            for budget in (6, 12):
                row.append(percent(looks[-1].verdict == "slower" for looks in experiments(machine, 2, few, budget)))
        print(f"| {name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
