"""A problem folder in the format of gpu-mode/reference-kernels. Reading one runs none of its code."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
import yaml

from harness.errors import UsageError
from harness.tasks.board import KEY, VALUE, Board, Described, Ranking, Shape, read_value

Arguments = dict[str, Any]
_SUBMISSION = "@SUBMISSION@"
_T = TypeVar("_T")


class _File(msgspec.Struct):
    name: str
    source: str


class _Task(msgspec.Struct):
    """task.yml, with the defaults that the leaderboard's service gives it."""

    files: list[_File]
    benchmarks: Annotated[list[Arguments], msgspec.Meta(min_length=1)]
    tests: list[Arguments] = []
    lang: str = "py"
    config: dict[str, Any] = {}
    templates: dict[str, str] = {}
    ranking_by: Ranking = "last"
    multi_gpu: bool = False


class _Listed(msgspec.Struct):
    directory: str
    name: str


class _Competition(msgspec.Struct):
    problems: list[_Listed]


class Case(NamedTuple):
    shape: Shape  # has the seed only where nothing else tells it from another case
    arguments: Arguments  # as task.yml gives them


@dataclass(frozen=True)
class ProblemFolder:
    path: Path
    described: Described
    files: dict[str, bytes] = field(repr=False)  # by the names that they have beside the submission
    cases: list[Case]  # the benchmarks, then the tests
    evaluator: str  # one of `files`
    starter: Path | None  # the submission to start from

    @property
    def board(self) -> Board:
        return self.described.board

    def arguments(self, shape: Shape) -> Arguments:
        """What generate_input takes for `shape`. One that is not official borrows the first benchmark's seed."""
        if official := next((case for case in self.cases if case.shape == shape), None):
            return dict(official.arguments)
        seed = {key: value for key, value in self.cases[0].arguments.items() if key == "seed"}
        return seed | {key: yaml.safe_load(value) if str(value)[0] == "[" else value for key, value in shape.items()}


def read_problem(path: Path | str) -> ProblemFolder:
    """`path` is the folder, or its task.yml."""
    folder = Path(path).parent if Path(path).name == "task.yml" else Path(path)
    if not (listing := folder / "task.yml").is_file():
        inside = ", ".join(sorted(found.parent.name for found in folder.glob("*/task.yml")))
        hint = f". Name one of those inside it: {inside}" if inside else ""
        raise UsageError(f"{folder} is not a problem folder: it has no task.yml{hint}")
    task = _load(listing, _Task)
    if task.multi_gpu:
        raise UsageError(f"{folder} is a multi-GPU problem; only problems for one GPU are supported")
    if task.lang != "py":
        raise UsageError(f"{folder} is a problem in the language {task.lang!r}; only Python problems are supported")
    files = _files(listing, task.files)
    if (evaluator := str(task.config.get("main", "eval.py"))) not in files:
        raise UsageError(f"{listing} does not list its evaluator, {evaluator}, under `files`")
    benchmarks, tests = _cases(listing, task.benchmarks), _cases(listing, task.tests)
    described = Described(
        leaderboard=_leaderboard(folder.resolve()),
        keys=tuple({key: None for case in benchmarks + tests for key in case.shape}),
        benchmarks=tuple(case.shape for case in benchmarks),
        tests=tuple(case.shape for case in tests),
        ranking=task.ranking_by,
        sha256=hashlib.sha256(msgspec.json.encode(files, order="sorted")).hexdigest(),
    )
    starters = (folder / name for name in ("submission.py", task.templates.get("Python", "")))
    return ProblemFolder(
        folder, described, files, benchmarks + tests, evaluator, next(filter(Path.is_file, starters), None)
    )


def _load(path: Path, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()), kind)
    except (OSError, yaml.YAMLError, msgspec.ValidationError) as error:
        raise UsageError(f"cannot read {path}: {' '.join(str(error).split())}") from error


def _files(listing: Path, listed: Sequence[_File]) -> dict[str, bytes]:
    files = {}
    for file in (file for file in listed if file.source != _SUBMISSION):
        if not re.fullmatch(r"\w[\w.-]*", file.name):
            raise UsageError(f"{listing} lists a file called {file.name!r}, which is not a plain file name")
        if not (source := listing.parent / file.source).is_file():
            raise UsageError(
                f"{listing} lists {file.source}, which is missing. Keep the folder beside its shared files"
            )
        files[file.name] = source.read_bytes()
    return files


def _cases(listing: Path, listed: Sequence[Arguments]) -> list[Case]:
    for arguments in listed:
        if not arguments or not all(re.fullmatch(KEY, k) and re.fullmatch(VALUE, str(v)) for k, v in arguments.items()):
            raise UsageError(f"{listing} has the case {arguments}; it needs numbers, single words or lists of integers")
    distinct = [arguments for index, arguments in enumerate(listed) if arguments not in listed[index + 1 :]]
    seeded = [{key: read_value(str(value)) for key, value in arguments.items()} for arguments in distinct]
    bare = [{key: value for key, value in shape.items() if key != "seed"} for shape in seeded]
    return [
        Case(short if short and bare.count(short) == 1 else full, arguments)
        for short, full, arguments in zip(bare, seeded, distinct, strict=True)
    ]


def _leaderboard(folder: Path) -> str:
    """A competition's file, two folders up, names its problems. Without one, the folder's own name serves."""
    root = folder.parent.parent
    for path in sorted(root.glob("*.yaml")):
        with suppress(UsageError):  # any other YAML file
            for problem in _load(path, _Competition).problems:
                if root / problem.directory == folder:
                    return problem.name
    return folder.name
