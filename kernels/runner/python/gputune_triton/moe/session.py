"""The process that holds the GPU: it prepares shapes, checks configs and times them."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from statistics import median

import torch

from gputune_triton.builder import Builder
from gputune_triton.calls import KernelCall, run_all
from gputune_triton.moe import space
from gputune_triton.moe.problem import MoeProblem, poison
from gputune_triton.moe.release import Release
from gputune_triton.moe.routing import Routings, timed_routings
from gputune_triton.moe.shape import Shape
from gputune_triton.protocol import Fields, Sample
from gputune_triton.sampling import config_key, launches_per_sample, means_of
from gputune_triton.timing import Timer

MAX_SPARE_BYTES = 4 << 30


class Case:
    """One shape, ready to run."""

    def __init__(self, release: Release, problem: MoeProblem, tokens: int) -> None:
        self.problem = problem
        self.layer = problem.layer(release, tokens)
        self._placements = [
            self.layer,
            *(self.layer.with_weights(*w) for w in problem.weight_copies),
        ]
        shape = self.layer.shape
        self.checked = Routings(release, shape, problem.ids[None, :tokens])
        ids, self.strata = timed_routings(shape, problem.device)
        self.timed = Routings(release, shape, ids)
        self.typical_us = math.inf

    def calls(self, config: Fields, routings: Routings, index: int = 0) -> list[KernelCall]:
        assignment = routings.assignment(index % len(routings), config["BLOCK_SIZE_M"])
        return self._placements[index % len(self._placements)].calls(config, assignment)

    def check(self, config: Fields) -> None:
        calls = self.calls(config, self.checked)
        poison(self.layer)
        run_all(calls)
        self.problem.verify(self.layer.operands.out)


def routing_numbers(configs: Sequence[Fields], first: int) -> list[int]:
    """The nth sample of every config in a request gets the same routing, and so do pairs."""
    seen: Counter[str] = Counter()
    numbers = []
    for key in map(config_key, configs):
        numbers.append(first + seen[key])
        seen[key] += 1
    return numbers


def _spare_bytes() -> int:
    """What may go to more than the layer needs: little of a GPU that a server shares."""
    torch.cuda.empty_cache()
    return min(MAX_SPARE_BYTES, int(torch.cuda.mem_get_info()[0]) // 16)


class Session:
    def __init__(self, release: Release, builder: Builder) -> None:
        self._release, self._builder = release, builder
        self._timer = Timer()
        self._problem: MoeProblem | None = None
        self._loaded: set[tuple[Shape, str]] = set()
        self._next_routing = 0
        self._sustained = False
        self.case: Case | None = None
        builder.start([self._timer.step()])

    def prepare(self, shape: Shape, sustained: bool) -> None:
        self.case, self._sustained = None, sustained
        if not (self._problem and self._problem.serves(shape)):
            self._problem = None  # frees its memory first
            self._problem = MoeProblem(shape, "cuda", _spare_bytes())
        self.case = Case(self._release, self._problem, shape.tokens)

    def check(self, case: Case, config: Fields) -> None:
        space.refuse_unfit(self._release.device, case.layer.shape, config)
        self._builder.build([self._timer.step(), *case.calls(config, case.checked)])
        case.check(config)
        self._loaded.add((case.layer.shape, config_key(config)))

    def measure(self, case: Case, configs: Sequence[Fields]) -> list[Sample]:
        for config in configs:
            # A process that replaces a lost one is asked to time what that one had checked.
            if (case.layer.shape, config_key(config)) not in self._loaded:
                self.check(case, config)
        count = launches_per_sample(len(configs), case.typical_us, case.strata)
        parts = self._time_each(case, [config for config in configs for _ in range(count)])
        return means_of(count, parts)

    def _time_each(self, case: Case, configs: Sequence[Fields]) -> list[Sample]:
        numbers = routing_numbers(configs, self._next_routing)
        self._next_routing = max(numbers) + 1
        launches = [
            functools.partial(run_all, case.calls(config, case.timed, number))
            for config, number in zip(configs, numbers, strict=True)
        ]
        samples = self._timer.sample(launches, self._sustained)
        case.typical_us = median(sample.time_us for sample in samples)
        return samples
