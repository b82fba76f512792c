"""One use of a device: checks candidates, and times them in turns."""

import hashlib
import random
import secrets
import shlex
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.compare import LOOKS, load_statistics
from harness.measure.arena import Arena
from harness.measure.crew import Crew
from harness.measure.device import Device
from harness.measure.ledger import Ledger
from harness.measure.opening import Order
from harness.measure.progress import Progress
from harness.measure.remote import Remote
from harness.measure.task import tasks
from harness.measure.writeup import Scribe
from harness.portable import aiter_tree
from harness.store.files import new_id
from harness.store.record import Run
from harness.submissions import Candidate
from harness.tasks import Board, Shape
from harness.tasks.problem import Workload
from harness.worker.process import Launcher
from harness.worker.protocol import Setup

# Given the runs so far, the shapes that need more samples.
Referral = Callable[[list[Run]], list[Shape]]

_THOROUGH_SEEDS = 3
_WORKER_BYTES, _INPUT_BYTES = 2**29, 2**31  # guesses, until a candidate's and a problem folder's own are known


class _Sampling(NamedTuple):
    fewest: int  # samples per process and shape, however slow a candidate is
    most: int
    seconds: float  # per process, over all its shapes: about what starting it costs
    slow_second_call: bool  # on a GPU, a process's second call is still slow by up to a microsecond


_ON_A_GPU = _Sampling(5, 18, 0.1, slow_second_call=True)
_ON_A_CPU = _Sampling(3, 9, 0.3, slow_second_call=False)


class Session:
    def __init__(self, launcher: Launcher, device: Device, order: Order, progress: Progress) -> None:
        settings, mode, folder = order
        self.device, self.mode, self._tasks = device, mode, tasks(folder)
        self._settings, self._progress = settings, progress
        self._seed = secrets.randbits(48) if settings.seed is None else settings.seed
        self._sampling = _ON_A_GPU if device.is_gpu else _ON_A_CPU
        self._thorough = settings.thorough or device.is_gpu
        aiter = aiter_tree.locate(settings.aiter, rocm=device.kind == "rocm")
        setup = Setup(
            kind=device.kind,
            variables=device.variables,
            flush_bytes=device.flush_bytes,
            native_aiter=aiter.native,
            timed=mode != "test",
            timeout=settings.timeout or (900 if device.kind == "rocm" else 300),  # aiter's builds take minutes
            compile_for=settings.compile_for,
        )
        self.environment = device.environment(aiter.version, launcher.mechanism)
        self._crew, self._arena = Crew(launcher, device, aiter, setup), Arena(device)
        notes = []
        if mode != "test" and device.telemetry.is_shared():
            notes.append("Another process was using the GPU, so times may be too long and too noisy.")
            progress.warn("another process is using the GPU, so times may be too long and too noisy")
        self.scribe = Scribe(device, self.environment, mode, self._seed, notes)

    def ledgers(self, candidates: Sequence[Candidate], chosen: Sequence[Shape]) -> list[Ledger]:
        """For the `chosen` shapes, or else for this device's default."""
        board = candidates[0].board
        checks = board.tests if self._thorough and not chosen else ()
        shapes = chosen or self.default_shapes(board)
        return [Ledger(candidate, self._tasks[board.name], shapes, checks) for candidate in candidates]

    def default_shapes(self, board: Board) -> Sequence[Shape]:
        return board.benchmarks if self.device.is_gpu or self.mode == "test" else board.cpu_shapes

    def check(self, ledgers: Sequence[Ledger], *, briefly: bool = False) -> None:
        """Judge whole outputs, on ordinary inputs and on probes. This also fills each candidate's compile cache."""
        for batch in self._crew.batches(ledgers, _guessed_need, least=1):
            shapes = [tally.result.shape for tally in batch[0].shapes + batch[0].checks if not tally.checked]
            self._progress.stage(f"Checking {_names(batch)}", len(shapes))
            with self._crew.working() as remotes:
                for shape in shapes:
                    remotes[:] = [remote for remote in remotes if remote.alive]
                    idle = [ledger for ledger in batch if all(remote.ledger is not ledger for remote in remotes)]
                    self._crew.start(remotes, [(ledger, 0) for ledger in idle if ledger[shape].passing])
                    self._check_shape(batch[0].board, shape, remotes, briefly)
                    self._progress.step()

    def _check_shape(self, board: Board, shape: Shape, remotes: list[Remote], briefly: bool) -> None:
        if not _playing(remotes, shape):
            return
        problems = self._workload(board, shape, "check")
        further = [None] * ((self._settings.seeds or (_THOROUGH_SEEDS if self._thorough else 1)) - 1)
        for number, probe in enumerate([None] if briefly else [None, *problems.probes, *further]):
            if _playing(remotes, shape):
                origin = self._origin(board, shape, "check", f"a probe with {probe}" if probe else "an ordinary input")
                self._arena.show(shape, problems.draw(probe), origin, board.tolerance if number == 0 else None)
                self._crew.await_imports(remotes)
                self._arena.untimed(remotes)
                self._arena.clear()
        for remote in remotes:
            remote.ledger[shape].checked = True

    def survey(self, ledgers: Sequence[Ledger]) -> None:
        """Learn aiter's dispatch on the untimed benchmark shapes, since two versions may differ only there."""
        board = ledgers[0].board
        steering = all(ledger.sound and any(tally.result.dispatch for tally in ledger.shapes) for ledger in ledgers)
        if steering and len(ledgers[0].shapes) < len(board.benchmarks):
            for ledger in ledgers:
                ledger.also_check(board.benchmarks)
            self.check(ledgers, briefly=True)

    def groups(self, ledgers: Sequence[Ledger]) -> list[list[Ledger]]:
        """Those that can be timed, in groups that can take turns."""
        ready = [ledger for ledger in ledgers if ledger.sound and any(tally.passing for tally in ledger.shapes)]
        return list(self._crew.batches(ready, _measured_need, least=2))

    def time(self, ledgers: Sequence[Ledger], referral: Referral | None = None) -> None:
        """Take samples in waves of fresh processes, until `referral` wants no more or the budget is spent."""
        session = new_id()
        for ledger in ledgers:
            ledger.session = session
        deadline = time.monotonic() + (self._settings.budget or (30 if self.device.is_gpu else 60))
        stops = LOOKS if referral else (self._settings.processes or (6 if self.device.is_gpu else 3),)
        shapes = [tally.result.shape for tally in ledgers[0].shapes]
        most = max(1, self._crew.room(ledgers, _measured_need))
        done, round_seconds = 0, self._guess_round_seconds(ledgers, shapes)
        for stop in stops:
            while done < stop:
                began = time.monotonic()
                affordable = int((deadline - began) / round_seconds)
                if (done and affordable < 1) or not any(ledger.sound for ledger in ledgers):
                    return
                rounds = range(done, done + max(1, min(most, stop - done, affordable)))
                self._wave([ledger for ledger in ledgers if ledger.sound], shapes, rounds)
                done, round_seconds = rounds.stop, (time.monotonic() - began) / len(rounds)
            if referral and not (shapes := referral([self.scribe.run(ledger) for ledger in ledgers])):
                return

    def _guess_round_seconds(self, ledgers: Sequence[Ledger], shapes: Sequence[Shape]) -> float:
        call_seconds = sum(ledger[shape].call_seconds for shape in shapes for ledger in ledgers)
        return self._sampling.seconds * len(ledgers) + (1 + self._sampling.fewest) * call_seconds

    def _wave(self, ledgers: Sequence[Ledger], shapes: Sequence[Shape], rounds: range) -> None:
        board, command = ledgers[0].board, "bench --reuse" if self._settings.reuse else "bench"
        self._progress.stage(f"Timing {_names(ledgers)}, processes {rounds.start + 1} to {rounds.stop}", len(shapes))
        with self._crew.working() as remotes:
            wanted = [(ledger, round_) for round_ in rounds for ledger in ledgers]
            random.Random().shuffle(wanted)  # so that no version always gets the memory or queues that come first
            self._crew.start(remotes, wanted)
            if len(ledgers) > 1:
                load_statistics()
            self._crew.await_imports(remotes)
            for shape in shapes:
                if playing := [remote for remote in _playing(remotes, shape) if remote.ledger.sound]:
                    problems = self._workload(board, shape, f"round {rounds.start}")
                    origin = self._origin(board, shape, command, f"a timed input, in process {rounds.start + 1} or on")
                    self._sample(shape, problems, origin, playing, self._sampling.seconds * len(playing) / len(shapes))
                self._progress.step()
        for ledger in ledgers:
            ledger.rounds = rounds.stop

    def _sample(self, shape: Shape, problems: Workload, origin: str, remotes: list[Remote], seconds: float) -> None:
        arena, reuse = self._arena, self._settings.reuse
        if self._sampling.slow_second_call and (fresh := [remote for remote in remotes if not remote.called]):
            arena.show(shape, problems.draw(sampled=True), origin)
            arena.untimed(fresh)
            arena.clear()
        arena.show(shape, problems.draw(sampled=True), origin)
        arena.untimed(remotes)
        until = time.monotonic() + seconds
        for taken in range(self._sampling.most):
            if taken >= self._sampling.fewest and time.monotonic() > until:
                break
            if not reuse:
                arena.clear()
                arena.show(shape, problems.draw(sampled=True), origin)
            arena.timed(remotes, reuse=reuse)
        arena.clear()
        mhz, throttled = self.device.telemetry.clock()
        for remote in remotes:
            if process := remote.ledger[shape].rounds.get(remote.round):
                process.sm_mhz, process.throttled = mhz, throttled

    def profile(self, ledgers: Sequence[Ledger]) -> None:
        """In processes of their own, because a profiler slows every later launch."""
        if not self._settings.profile:
            return
        board = ledgers[0].board
        self._progress.stage(f"Profiling {_names(ledgers)}", len(ledgers[0].shapes))
        with self._crew.working() as remotes:
            self._crew.start(remotes, [(ledger, 0) for ledger in ledgers if ledger.sound])
            self._crew.await_imports(remotes)
            for shape in (tally.result.shape for tally in ledgers[0].shapes):
                problems = self._workload(board, shape, "profile")
                origin = self._origin(board, shape, "bench --profile", "a profiled input")
                for profile in (False, True, True):  # the first profile pays for starting the profiler
                    self._arena.show(shape, problems.draw(sampled=True), origin)
                    self._arena.untimed(remotes, profile=profile)
                    self._arena.clear()
                self._progress.step()

    def _workload(self, board: Board, shape: Shape, phase: str) -> Workload:
        digest = hashlib.sha256(f"{self._seed} {board.label(shape)} {phase}".encode()).digest()
        return self._tasks[board.name].workload(shape, self.device.torch, int.from_bytes(digest[:7]))

    def _origin(self, board: Board, shape: Shape, command: str, kind: str) -> str:
        options = [*self._tasks[board.name].options, "--shape", board.label(shape), "--seed", str(self._seed)]
        options += ["--device", self.device.kind] + ["--thorough"] * self._settings.thorough
        options += ["--seeds", str(self._settings.seeds)] if self._settings.seeds and command == "check" else []
        options += ["--aiter", str(self._settings.aiter)] if self._settings.aiter else []
        return f"On {kind}. Replay: mxbench {command} {{file}} {shlex.join(options)}"


def _playing(remotes: Sequence[Remote], shape: Shape) -> list[Remote]:
    return [remote for remote in remotes if remote.alive and remote.ledger[shape].passing]


def _guessed_need(ledger: Ledger) -> float:
    return 3 * (ledger.input_bytes or _INPUT_BYTES) + _WORKER_BYTES


def _measured_need(ledger: Ledger) -> float:
    return 1.2 * ledger.memory_bytes


def _names(ledgers: Sequence[Ledger]) -> str:
    return ledgers[0].candidate.label if len(ledgers) == 1 else f"{len(ledgers)} {ledgers[0].board.name} candidates"
