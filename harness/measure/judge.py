"""MOVED (this untracked shim goes away): call `problem.assess(output)`, which gives `.fault`, `.recipe`, `.errors`."""

from harness.tasks import judge as _moved


def judge(problem, output, likely_recipe=None):  # type: ignore[no-untyped-def]
    got = (output if problem.rows is None else output[problem.rows]).float()
    return _moved.judge(problem.answers(likely_recipe), got)
