"""Turns the body of a function into a submission file, after the helpers at the top of its module."""

import inspect
import textwrap
from dataclasses import dataclass

from harness import api

SHAPES = {
    "mm": "m=32,n=256,k=1024",
    "moe": "bs=8,dhidden=512,dexpert=256,nroutedexperts=4,nexpertspertoken=2,nsharedexperts=1",
}
CASES = []


@dataclass(frozen=True)
class Case:
    function: object
    status: str
    without_checkout: str | None  # the status, where it differs
    recipe: str
    says: str  # in the message or the notes
    dispatch: dict

    @property
    def name(self):
        return self.function.__name__

    @property
    def task(self):
        return self.function.__module__.rpartition(".")[2].partition("_")[0]

    def source(self):
        helpers = inspect.getsource(inspect.getmodule(self.function)).partition("\n@case")[0]
        body = inspect.getsource(self.function).partition(f"def {self.name}():\n")[2]
        return helpers.replace("from tests.aiter.cases import case\n", "") + textwrap.dedent(body)


def case(status="pass", *, without_checkout=None, recipe="a4w4", says="", **dispatch):
    def register(function):
        CASES.append(Case(function, status, without_checkout, recipe, says, dispatch))
        return function

    return register


def check(cases, folder, aiter):
    """Each case's run, by name."""
    for each in cases:
        (folder / each.task).mkdir(exist_ok=True)
        (folder / each.task / f"{each.name}.py").write_text(each.source())
    tasks = sorted({each.task for each in cases})
    runs = api.check(
        *(folder / task for task in tasks),
        shapes=[SHAPES[task] for task in tasks],
        settings=api.Settings(aiter=aiter, seed=0),
    )
    return {run.version.name: run for run in runs}
