"""Answers the daemon for one family."""

import functools
import math
from collections.abc import Callable, Sequence
from statistics import median

from gputune_triton.builder import Builder, toolchain
from gputune_triton.calls import KernelCall, run_all
from gputune_triton.device import Device, context_is_poisoned
from gputune_triton.families.family import Family, FamilyProblem
from gputune_triton.protocol import Failure, Fields, Sample
from gputune_triton.sampling import config_key, launches_per_sample, means_of
from gputune_triton.timing import Timer


class FamilyBackend:
    def __init__(self, open_family: Callable[[Device], Family]) -> None:
        self._open = functools.cache(open_family)
        self._builder = functools.cache(Builder)
        self._problem: FamilyProblem | None = None
        self._checked: dict[str, list[KernelCall]] = {}
        self._typical_us = math.inf
        self._sustained = False

    @functools.cached_property
    def _family(self) -> Family:
        return self._open(Device.current())

    @functools.cached_property
    def _timer(self) -> Timer:
        return Timer()

    def hello(self) -> Fields:
        family = self._family
        # A release or a toolchain that does not work is refused before any config is blamed.
        with family.tables_in(None):
            config = family.installed_config(family.smallest)
        calls = family.calls(family.problem(family.smallest, "meta"), config)
        self._builder(family.device).require(
            [*calls, self._timer.step()], f"{family.title}'s default config"
        )
        return {
            "target": family.device.name,
            "arch": family.device.arch,
            "kernel": family.kernel_hash,
            "toolchain": f"{family.title}, {toolchain()}",
        }

    def compile(self, arch: str, shape: Fields, config: Fields) -> None:
        family = self._open(Device.from_arch(arch))
        problem = family.problem(family.parse(shape), "meta")
        self._builder(family.device).build(family.calls(problem, config))

    def prepare(self, shape: Fields, sustained: bool) -> Fields:
        family = self._family
        # The last shape's memory is freed first.
        self._problem, self._checked = None, {}
        self._typical_us, self._sustained = math.inf, sustained
        shape = family.parse(shape)
        default = family.installed_config(shape)
        with family.tables_in(None):
            seeds = [family.installed_config(shape), *family.starting_points(shape)]
        self._problem = problem = family.problem(shape, "cuda")
        reply = {"default": default, "seeds": seeds, "flops": problem.flops, "bytes": problem.bytes}
        floor_us = family.device.floor_us(problem.flops, problem.bytes, eight_bit=False)
        return reply | ({"floor_us": floor_us} if floor_us else {})

    def check(self, config: Fields) -> None:
        if self._problem is None:
            raise Failure("error", "no shape is prepared")
        calls = self._family.calls(self._problem, config)
        self._builder(self._family.device).build(calls)
        self._problem.reset()
        run_all(calls)
        self._problem.verify()
        self._checked[config_key(config)] = calls

    def measure(self, configs: Sequence[Fields]) -> Sequence[Sample]:
        for config in configs:
            # A process that replaces a lost one is asked to time what that one had checked.
            if config_key(config) not in self._checked:
                self.check(config)
        count = launches_per_sample(len(configs), self._typical_us, strata=1)
        launches = [
            functools.partial(run_all, self._checked[config_key(config)]) for config in configs
        ]
        parts = self._timer.sample(
            [launch for launch in launches for _ in range(count)], self._sustained
        )
        self._typical_us = median(part.time_us for part in parts)
        return means_of(count, parts)

    def is_poisoned(self) -> bool:
        return context_is_poisoned()
