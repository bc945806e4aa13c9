"""Launches of Triton kernels as values, which can be compiled in one place and run in another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class KernelCall:
    kernel: Any
    grid: Any
    args: Sequence[Any]
    kwargs: dict[str, Any] = field(default_factory=dict)

    def __call__(self) -> None:
        self.kernel[self.grid](*self.args, **self.kwargs)

    def compile(self) -> Any:
        return self.kernel.run(*self.args, grid=self.grid, warmup=True, **self.kwargs)

    def identity(self) -> str:
        """Calls with one identity run the same machine code."""
        values = dict(zip(self.kernel.arg_names, self.args, strict=False)) | self.kwargs
        for parameter in self.kernel.params:
            if parameter.do_not_specialize:
                values.pop(parameter.name, None)
            elif not parameter.is_constexpr and type(values.get(parameter.name)) is int:
                values[parameter.name] = _integer_class(values[parameter.name])
        listed = ",".join(f"{name}={_summary(values[name])}" for name in sorted(values))
        return f"{self.kernel.cache_key}({listed})"


def _integer_class(value: int) -> tuple[bool, ...]:
    """All that Triton lets the compiler know of an integer argument."""
    return value == 1, value % 16 == 0, -(2**31) <= value < 2**31


def _summary(value: Any) -> str:
    if hasattr(value, "data_ptr"):
        return str(value.dtype)
    if hasattr(value, "block_shape"):
        return f"{value.base.dtype}{value.block_shape}"
    return repr(value)


class Recorder:
    """Takes a kernel's place in someone's launch code, and keeps the calls instead."""

    def __init__(self, kernel: Any) -> None:
        self._heuristics: dict[str, Callable[[dict[str, Any]], Any]] = {}
        while hasattr(kernel, "values"):  # @triton.heuristics
            self._heuristics |= kernel.values
            kernel = kernel.fn
        self.kernel = kernel
        self.name: str = kernel.__name__
        self._calls: list[KernelCall] = []

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def keep(*args: Any, **kwargs: Any) -> None:
            for name, rule in self._heuristics.items():
                kwargs[name] = rule(dict(zip(self.kernel.arg_names, args, strict=False)) | kwargs)
            self._calls.append(KernelCall(self.kernel, grid, args, kwargs))

        return keep

    def take(self) -> list[KernelCall]:
        calls, self._calls = self._calls, []
        return calls


def run_all(calls: Sequence[KernelCall]) -> None:
    for call in calls:
        call()
