"""What a family says of its kernel, and how the engine's own launcher is then driven."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch

from gputune_triton.calls import KernelCall, Recorder
from gputune_triton.device import Device
from gputune_triton.engines import Engine
from gputune_triton.installation import Installation
from gputune_triton.protocol import Failure, Fields

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


@dataclass
class FamilyProblem:
    """Operands for one shape. Workers make them on the meta device, and call neither function."""

    arguments: Fields  # the launcher's, by name
    reset: Callable[[], object]  # before a checked launch
    verify: Callable[[], None]  # after it
    flops: int
    bytes: int


def random(sizes: Sequence[int], dtype: Any, device: str, deviation: float = 1) -> Any:
    values = torch.empty(tuple(sizes), dtype=dtype, device=device)
    return values if values.is_meta else values.normal_(std=deviation)


def compare(name: str, actual: Any, expected: Any, allowed: float) -> None:
    """Row by row, so that one wrong row is not lost among many."""
    errors = (actual.float() - expected).norm(dim=-1) / expected.norm(dim=-1).clamp(min=1e-30)
    worst = errors.max().item()
    if not worst <= allowed:  # so that NaN fails
        raise Failure(
            "wrong", f"a row of {name} is off by {worst:.2%}, where {allowed:.2%} is allowed"
        )


class Family(Installation):
    module: ClassVar[str]  # has the next three names
    launcher: ClassVar[str]
    kernel: ClassVar[str]
    chooser: ClassVar[str]  # what the launcher calls for its config
    parameters: ClassVar[tuple[str, ...]]
    smallest: ClassVar[Fields]  # a shape, which names every axis
    replaced: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, engine: Engine, folder: Path, device: Device) -> None:
        super().__init__(engine, folder, device, self.replaced)
        with self.understanding():
            self._namespace, _ = self.package.find([self.module], [self.launcher])
            self._launch = self._namespace[self.launcher]
            self._recorder = Recorder(self.function([self.module], self.kernel))
            self._namespace[self.kernel] = self._recorder
            self.kernel_hash = self.code_hash()
            self._choose = self.function([self.module], self.chooser)

    def problem(self, shape: Fields, device: str) -> FamilyProblem:
        raise NotImplementedError

    def ask(self, choose: Callable[..., Any], shape: Fields) -> Fields:
        """Calls the engine's chooser for a shape, past its caches."""
        raise NotImplementedError

    def answer(self, config: Fields) -> Any:
        """A config as the chooser would return it."""
        raise NotImplementedError

    def starting_points(self, shape: Fields) -> list[Fields]:
        raise NotImplementedError

    def installed_config(self, shape: Fields) -> Fields:
        """What the engine would run in this environment."""
        return self.read_tables(lambda: self.ask(self._choose, shape))

    def calls(self, problem: FamilyProblem, config: Fields) -> list[KernelCall]:
        for name in self.parameters:
            if type(config.get(name)) is not int or config[name] < 1:
                raise Failure("invalid", f"{name} must be a positive integer")
        self._namespace[self.chooser] = lambda *args, **kwargs: self.answer(config)
        return self.record(self._launch, self._recorder, problem.arguments)

    def parse(self, shape: Fields) -> Fields:
        for name, example in self.smallest.items():
            value = shape.get(name)
            if isinstance(example, str) and value not in DTYPES:
                raise Failure("invalid", f"{name} must be one of {', '.join(DTYPES)}")
            if type(example) is int and (type(value) is not int or value < 1):
                raise Failure("invalid", f"tuning needs {name}, a positive integer")
        return self.smallest | shape
