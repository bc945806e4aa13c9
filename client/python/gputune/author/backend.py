"""The runner protocol for an author's op, on the Triton runner's timer."""

import functools
from collections.abc import Sequence

import torch
import triton

from gputune.author.definition import Definition
from gputune.author.dry_run import dry_run
from gputune.author.problem import Problem, as_keywords
from gputune_triton.builder import Builder, use_daemon_cache
from gputune_triton.device import Device, context_is_poisoned
from gputune_triton.protocol import Failure, Fields, Sample, describe
from gputune_triton.timing import Timer


class ProblemBackend:
    """Checks and times the problem that a subclass prepares."""

    def __init__(self, kernel_hash: str) -> None:
        use_daemon_cache()
        torch.set_grad_enabled(False)
        self._hash = kernel_hash
        self._builder = functools.cache(Builder)
        self._timer = functools.cache(Timer)
        self._problem: Problem | None = None
        self._sustained = False

    def hello(self) -> Fields:
        device = Device.current()
        return {
            "target": device.name,
            "arch": device.arch,
            "kernel": self._hash,
            "toolchain": f"torch {torch.__version__}, Triton {triton.__version__}",
        }

    def _prepared(self) -> Problem:
        if not self._problem:
            raise Failure("error", "this request needs a prepared shape")
        return self._problem

    def check(self, config: Fields) -> None:
        try:
            self._prepared().check(config)
        except triton.TritonError as error:
            raise Failure("compile", describe(error)) from error

    def measure(self, configs: Sequence[Fields]) -> Sequence[Sample]:
        problem = self._prepared()
        for config in configs:
            problem.load(config)
        launches = [functools.partial(problem.launch, config) for config in configs]
        return self._timer().sample(launches, self._sustained, problem.restore)

    def is_poisoned(self) -> bool:
        return context_is_poisoned()


class CallableBackend(ProblemBackend):
    def __init__(self, definition: Definition) -> None:
        # Before anything runs, and imports more.
        super().__init__(definition.kernel_hash())
        self._definition = definition

    def compile(self, arch: str, shape: Fields, config: Fields) -> None:
        if calls := dry_run(self._definition, shape, config):
            self._builder(Device.from_arch(arch)).build(calls)

    def prepare(self, shape: Fields, sustained: bool) -> Fields:
        self._problem, self._sustained = None, sustained
        default = self._definition.default_config(as_keywords(shape))
        self._problem = Problem(self._definition, shape, default)
        return {"default": default}
