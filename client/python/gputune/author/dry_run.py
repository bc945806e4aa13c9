"""Finds the Triton launches of a callable without a GPU, so that they can be compiled ahead."""

from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from triton.runtime.jit import JITFunction

from gputune.author.definition import Definition
from gputune.author.problem import make_arguments
from gputune_triton.calls import KernelCall
from gputune_triton.protocol import Fields


def _off_the_gpu(value: Any) -> Any:
    on_gpu = isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"
    return "meta" if on_gpu else value


class _WithoutMemory(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") == "cuda":
            return args[0].to("meta")
        keywords = {name: _off_the_gpu(value) for name, value in (kwargs or {}).items()}
        return func(*map(_off_the_gpu, args), **keywords)


def dry_run(definition: Definition, shape: Fields, config: Fields) -> list[KernelCall]:
    """Those before the first step that needs real data. The rest compile when they first run."""
    calls = []

    def record(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
        calls.append(KernelCall(kernel, grid, args, kwargs))

    try:
        with mock.patch.object(JITFunction, "run", record), _WithoutMemory():
            definition.run(*make_arguments(definition, shape), **config)
    except Exception as error:
        print(f"compiling ahead stopped after {len(calls)} kernels: {error!r}")
    return calls
