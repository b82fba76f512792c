"""Makes a function a `torch.ops.aiter` op, which checks the types of its arguments and is opaque to torch.compile."""

import functools
from collections.abc import Callable
from typing import Any

import torch

Function = Callable[..., Any]
aiter_lib = torch.library.Library("aiter", "FRAGMENT")


def torch_compile_guard(*, gen_fake: Function | None = None, **placement: Any) -> Callable[..., Function]:
    def register(function: Function, name: str | None = None) -> Function:
        if gen_fake is None:
            return function
        name = name or function.__name__
        if not hasattr(torch.ops.aiter, name):
            aiter_lib.define(name + torch.library.infer_schema(function, mutates_args="unknown"))
            for key, implementation in {"CPU": function, "CUDA": function, "Meta": gen_fake}.items():
                aiter_lib.impl(name, implementation, key)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return getattr(torch.ops.aiter, name)(*args, **kwargs)

        return call

    return register
