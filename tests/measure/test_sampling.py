from collections import Counter, defaultdict
from unittest.mock import Mock

import pytest
import torch

from harness import api
from harness.measure import session
from harness.measure.ledger import Tally
from harness.measure.remote import Remote
from harness.store.record import ShapeResult
from harness.worker import clock
from harness.worker.process import Worker
from tests.conftest import ROOT


def test_a_pair_shares_its_luck_and_no_other_call_does(monkeypatch):
    lucks, begin = defaultdict(list), Remote.begin

    def spy(remote, call, *arguments):
        if remote.ledger.session:
            lucks[remote.round, remote.ledger].append(call.luck)
        begin(remote, call, *arguments)

    monkeypatch.setattr(Remote, "begin", spy)
    files = [ROOT / "candidates/mm" / name for name in ("torch_simple.py", "torch_fast.py")]
    settings = api.Settings(processes=2, reuse=True)
    api.bench(*files, shapes=["m=4,n=64,k=64"], settings=settings, results=None, reports=None)
    first, its_partner, second, other_partner = (lucks[key] for key in sorted(lucks, key=lambda key: key[0]))
    assert (first, second) == (its_partner, other_partner)
    assert len({*first, *second}) == len(first) + len(second) >= 8


def test_the_next_worker_wakes_early_yet_all_others_are_frozen_during_a_call(monkeypatch):
    awake, at_calls, at_pauses = set(), [], []
    tell, begin = Worker._tell, Remote.begin

    def keeper_spy(worker, command):
        tell(worker, command)
        if command == "pause":
            at_pauses.append(len(awake))
        (awake.add if command == "resume" else awake.discard)(worker)

    def call_spy(remote, *arguments):
        begin(remote, *arguments)
        at_calls.append(awake == {remote._worker})

    monkeypatch.setattr(Worker, "_tell", keeper_spy)
    monkeypatch.setattr(Remote, "begin", call_spy)
    file, settings = ROOT / "candidates/mm/torch_fast.py", api.Settings(processes=3)
    api.bench(file, shapes=["m=4,n=64,k=64"], settings=settings, results=None, reports=None)
    assert set(at_calls) == {True}
    assert max(at_pauses) == 2


@pytest.mark.parametrize("reuse", [False, True])
def test_a_gpus_second_warm_up_is_untimed_and_has_new_values(reuse, monkeypatch):
    inputs, begin = defaultdict(list), Remote.begin

    def spy(remote, call, inbox, *arguments):
        if remote.ledger.session:
            inputs[remote.round].append(tuple(inbox.bytes[:64].tolist()))
        begin(remote, call, inbox, *arguments)

    monkeypatch.setattr(Remote, "begin", spy)
    monkeypatch.setattr(session, "_ON_A_CPU", session._ON_A_GPU)
    file, shapes = ROOT / "candidates/mm/torch_fast.py", ["m=4,n=64,k=64", "m=8,n=64,k=64"]
    settings = api.Settings(processes=2, reuse=reuse)
    (run,) = api.bench(file, shapes=shapes, settings=settings, results=None, reports=None).runs
    assert (run.status, len(inputs)) == ("pass", 2)
    for round_, given in inputs.items():
        assert len(given) == 3 + sum(len(shape.processes[round_].us) for shape in run.shapes)
        assert len(set(given)) == (3 if reuse else len(given))


def test_luck_spreads_calls_evenly_over_the_cycle_of_launches(monkeypatch):
    monkeypatch.setattr(clock, "cuda_driver", Mock())
    monkeypatch.setattr(clock, "torch", gpu := Mock())
    timer, places = clock.DeviceClock(torch.device("cpu"), 0), Counter()
    for luck in range(1024):
        gpu._C._cuda_sleep.reset_mock()
        timer.hold(1000, luck)
        gpu._C._cuda_sleep.assert_called_with(1000)
        places[gpu._C._cuda_sleep.call_count % 4] += 1
    assert places == dict.fromkeys(range(4), 256)


@pytest.mark.parametrize(("exposed", "mean_us"), [(0, 5), (1, 5), (4, 25), (20, 105)])
def test_the_mean_leaves_out_only_rare_stalls_of_the_host(exposed, mean_us):
    tally = Tally(ShapeResult(shape={}, status="pass"))
    for index in range(20):
        tally.add_sample(index % 2, 105 if index < exposed else 5, 50, exposed=index < exposed)
    result = tally.summary(2)
    assert result.mean_us == mean_us
    assert sum(len(process.us) for process in result.processes) == 20
