"""The commands that run submissions: check, bench and compare."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from harness.cli import options

if TYPE_CHECKING:
    from harness.measure.settings import Settings

Files = Annotated[
    list[str] | None,
    Argument(metavar="FILE or DIR", help="Also path@revision, or a name under candidates/. [default: candidates/]"),
]
Shapes = Annotated[
    list[str] | None,
    Option(
        "--shape",
        metavar="SHAPE",
        help="Part of an official shape (bs=16), any whole one (m=8,n=256,k=512), all, tests or six.",
    ),
]
Device = Annotated[
    str, Option("--device", metavar="DEVICE", help="auto, cpu, cuda, rocm, all, or cards as in cuda:0,1.")
]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Measure on this Ray cluster's devices.")]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="For the import and for each call. [default: 300; 900 on ROCm]")
]
Budget = Annotated[float | None, Option(metavar="SECONDS", help="For sampling. [default: 30 on a GPU, 60 on a CPU]")]
Threshold = Annotated[str, Option(metavar="PERCENT", help="Times this close count as the same.")]
Seed = Annotated[int | None, Option(metavar="N", help="Replay a run's inputs. [default: random]")]
Reuse = Annotated[bool, Option("--reuse", help="Time one input repeatedly, as the leaderboard's benchmark mode does.")]
Profile = Annotated[bool, Option("--profile", help="Also record each kernel's time.")]
Thorough = Annotated[bool, Option("--thorough", help="Add the official test shapes and more seeds, as on a GPU.")]
Aiter = Annotated[Path | None, Option(metavar="PATH", help="Use this checkout of aiter.")]
NoSandbox = Annotated[bool, Option("--no-sandbox", help="Give submissions your access to files and the network.")]


def check(
    files: Files = None,
    task: options.Task = None,
    problem: options.Problem = None,
    shape: Shapes = None,
    device: Device = "auto",
    ray: Ray = None,
    timeout: Timeout = None,
    seed: Seed = None,
    seeds: Annotated[
        int | None, Option(metavar="N", help="Inputs per shape, besides the probes. [default: 3; 1 on a CPU]")
    ] = None,
    thorough: Thorough = False,
    aiter: Aiter = None,
    compile_for: Annotated[str | None, Option(metavar="gfx950", help="Also compile each Triton kernel for it.")] = None,
    store: Annotated[bool, Option("--store", help="Keep the verdicts and aiter's dispatch in --results.")] = False,
    results: options.Results = options.RESULTS,
    reports: Annotated[Path, Option(hidden=True)] = options.REPORTS,  # so that scripts can pass one set of options
    budget: Annotated[float | None, Option(hidden=True)] = None,
    no_sandbox: NoSandbox = False,
    json: options.Json = False,
) -> None:
    """Say whether submissions are correct."""
    from harness import api
    from harness.cli import verdicts
    from harness.cli.bars import Bars

    settings = _settings(locals())
    with Bars() as bars:
        kept = results if store else None
        runs = api.check(
            *files or (), task=task, problem=problem, shapes=shape or (), settings=settings, results=kept, progress=bars
        )
    verdicts.show_check(runs, json=json)
    raise Exit(verdicts.exit_code(runs, files))


def bench(
    files: Files = None,
    task: options.Task = None,
    problem: options.Problem = None,
    shape: Shapes = None,
    device: Device = "auto",
    against: Annotated[str | None, Option(metavar="best|NAME", help="Exit 1 if slower than this version.")] = None,
    threshold: Threshold = "1%",
    skip_measured: Annotated[bool, Option("--skip-measured", help="Reuse runs of the same content here.")] = False,
    processes: Annotated[
        int | None, Option(metavar="N", help="Per candidate. [default: 6 on a GPU, 3 on a CPU]")
    ] = None,
    budget: Budget = None,
    ray: Ray = None,
    timeout: Timeout = None,
    seed: Seed = None,
    reuse: Reuse = False,
    profile: Profile = False,
    thorough: Thorough = False,
    aiter: Aiter = None,
    results: options.Results = options.RESULTS,
    reports: options.Reports = options.REPORTS,
    no_sandbox: NoSandbox = False,
    json: options.Json = False,
) -> None:
    """Check, time, store and report."""
    from harness import api
    from harness.cli import verdicts
    from harness.cli.bars import Bars
    from harness.compare import gate

    settings = _settings(locals())
    with Bars() as bars:
        outcome = api.bench(
            *files or (),
            task=task,
            problem=problem,
            shapes=shape or (),
            settings=settings,
            against=against,
            skip_measured=skip_measured,
            results=results,
            reports=reports,
            progress=bars,
        )
    verdicts.show_bench(outcome, chose_shapes=bool(shape), json=json)
    raise Exit(1 if any(map(gate.failed, outcome.comparisons)) else verdicts.exit_code(outcome.runs, files))


def compare(
    old: Annotated[str, Argument(help="A file, path@revision, or a stored name.")],
    new: Annotated[str, Argument(help="Likewise.")],
    task: options.Task = None,
    problem: options.Problem = None,
    shape: Shapes = None,
    device: Annotated[
        str, Option(metavar="DEVICE", help="Where to measure files, or part of a stored device's name.")
    ] = "auto",
    threshold: Threshold = "1%",
    budget: Budget = None,
    ray: Ray = None,
    timeout: Timeout = None,
    seed: Seed = None,
    reuse: Reuse = False,
    profile: Profile = False,
    thorough: Thorough = False,
    aiter: Aiter = None,
    results: options.Results = options.RESULTS,
    reports: options.Reports = options.REPORTS,
    no_sandbox: NoSandbox = False,
    json: options.Json = False,
) -> None:
    """Say whether NEW is faster than OLD. Files are measured now, in turns; stored names are read back."""
    from harness import api
    from harness.cli import verdicts
    from harness.cli.bars import Bars

    settings = _settings(locals())
    with Bars() as bars:
        outcome = api.compare(
            old,
            new,
            task=task,
            problem=problem,
            shapes=shape or (),
            settings=settings,
            results=results,
            reports=reports,
            progress=bars,
        )
    verdicts.show_compare(outcome, json=json)
    raise Exit(outcome.comparisons[0].exit_code)


def _settings(given: dict[str, Any]) -> "Settings":
    """From a command's arguments, most of which are named as the settings are."""
    from harness.measure.settings import Settings

    chosen = {name: value for name, value in given.items() if name in Settings.__annotations__}
    if "threshold" in chosen:
        chosen["threshold"] = options.share(chosen["threshold"])
    return Settings(**chosen, sandbox=not given["no_sandbox"])
