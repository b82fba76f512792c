"""Runs the compiler in a child process, because LLVM ends the process on some errors and prints the rest."""

import faulthandler
import os
import pickle
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import TypeVar, cast

T = TypeVar("T")
DIAGNOSTIC = re.compile(r"^.*(?:\berror\b|\bERROR\b|Assertion).*$", re.MULTILINE)


class CompilerError(Exception):
    def __init__(self, message: str, *, fatal: bool) -> None:
        super().__init__(message)
        self.fatal = fatal  # it ended the process


def isolated(work: Callable[[], T]) -> T:
    with tempfile.TemporaryFile(buffering=0) as outcome, tempfile.TemporaryFile("w+", errors="replace") as printed:
        sys.stdout.flush()
        sys.stderr.flush()
        with warnings.catch_warnings(action="ignore"):  # about threads, whose locks the compiler does not take
            child = os.fork()
        if not child:
            try:
                faulthandler.disable()
                os.dup2(printed.fileno(), 1)
                os.dup2(printed.fileno(), 2)
                pickle.dump((True, work()), outcome)
            except Exception as error:
                pickle.dump((False, explain(error)), outcome)
            finally:
                os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        outcome.seek(0)
        printed.seek(0)
        succeeded, result = (False, f"The compiler died with status {code}.") if code else pickle.load(outcome)
        if succeeded:
            return cast(T, result)
        diagnostic = DIAGNOSTIC.search(printed.read())
        raise CompilerError(diagnostic[0][:500] if diagnostic else result, fatal=bool(code))


def explain(error: BaseException) -> str:
    """An error inside a called function is wrapped once for each caller, and the innermost message says most."""
    while isinstance(error.__cause__, type(error)):
        error = error.__cause__
    return f"{type(error).__name__}: {error}"
