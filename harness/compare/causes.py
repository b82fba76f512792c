"""What differs between two runs besides their times."""

from collections.abc import Sequence

from harness.compare.result import DispatchDiff, KernelMove
from harness.store.record import Dispatch, Run, ShapeResult
from harness.tasks import Shape


def obstacle(old: Run, new: Run) -> str | None:
    """Why no time of one run may be held against the other's."""
    for run in (new, old):
        if run.status != "pass":
            cause = f": {gist(run.message)}" if run.message else ""
            return f"{run.version.name} has status {run.status}, so it has no speed{cause}"
    if old.id == new.id:
        return f"{new.version.name} has only the one run, and a run says nothing against itself"
    for what, before, after in (
        ("tasks", old.task, new.task),
        ("devices", old.environment.device, new.environment.device),
        ("modes", old.mode, new.mode),
        ("harnesses", old.origin, new.origin),
        ("thread counts", old.environment.threads, new.environment.threads),
    ):
        if before != after:
            return f"the runs are from different {what} ({before} and {after}); run both versions the same way"
    return "the runs were checked but not timed" if new.mode == "test" else None


def gist(message: str) -> str:
    """One line of a message: a traceback's last, otherwise the first."""
    lines = message.strip().splitlines() or [""]
    return lines[-1 if lines[0].startswith("Traceback") else 0].strip()


def caveats(old: Run, new: Run, history: Sequence[Run]) -> list[str]:
    notes, linked = [], old.version.sha256 and new.version.sha256
    if linked and old.version.sha256 == new.version.sha256:
        notes.append("Both sides are the same code.")
    elif linked and not new.problem and not all(dispatch_sources(run, history) for run in (old, new)):
        notes.append("To see which shapes aiter dispatches differently, check both source files with --store.")
    if old.problem != new.problem:
        notes.append("The problem's files changed between the runs. This holds only if its inputs did not.")
    if new.mode == "unknown":
        notes.append("Neither log says whether it is a benchmark or a ranked run. This holds only if both are alike.")
    for field in ("driver", "torch", "triton", "aiter", "flush_bytes"):
        before, after = getattr(old.environment, field), getattr(new.environment, field)
        if before and after and before != after:
            notes.append(f"The runs also differ in {field}: {before} and {after}.")
    if any(process.throttled for run in (old, new) for result in run.shapes for process in result.processes):
        notes.append("The device throttled during some of the samples.")
    return notes


def dispatch_sources(run: Run, history: Sequence[Run]) -> list[Run]:
    """Runs that know what this version makes aiter choose. A log does not, but a check of its source does."""
    if run.origin == "measured" or not run.version.sha256:
        return [run]
    same_code = [other for other in history if other.version.sha256 == run.version.sha256 and other.task == run.task]
    return sorted((other for other in same_code if other.origin == "measured"), key=lambda r: r.created, reverse=True)


def dispatch(sources: Sequence[Run], shape: Shape) -> Dispatch:
    results = (result for run in sources for result in (*run.shapes, *run.checks))
    return next((result.dispatch for result in results if result.shape == shape and result.dispatch), {})


def dispatch_diff(old: Dispatch, new: Dispatch) -> DispatchDiff:
    return {key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}


def portable_clash(old: ShapeResult, new: ShapeResult) -> bool:
    """Whether portable aiter stood in for two different dispatches, whose real costs it knows nothing of."""
    return old.portable and new.portable and bool(old.dispatch and new.dispatch) and old.dispatch != new.dispatch


def kernel_moves(old: ShapeResult, new: ShapeResult) -> list[KernelMove]:
    if not (old.kernels and new.kernels):
        return []
    before, after = ({kernel.name: kernel.us for kernel in result.kernels} for result in (old, new))
    moves = [KernelMove(name=name, old_us=before.get(name, 0), new_us=after.get(name, 0)) for name in before | after]
    return sorted(moves, key=lambda move: -abs(move.new_us - move.old_us))
