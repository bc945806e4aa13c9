"""The runner of a captured op: the one for Python ops, with a definition for each shape."""

import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import triton

from gputune.author.backend import ProblemBackend
from gputune.author.problem import Problem
from gputune.autotune.folder import Folder
from gputune.autotune.kernel import Origin
from gputune.autotune.loading import load
from gputune.autotune.replay import Replay
from gputune.autotune.space import Space
from gputune_triton import ahead, protocol
from gputune_triton.calls import KernelCall
from gputune_triton.device import Device
from gputune_triton.protocol import Failure, Fields, Sample
from gputune_triton.sampling import means_of

MAX_COMPILERS = 32
MAX_COMPILED_AHEAD, AHEAD_NICENESS = 256, 10
SAMPLE_US, MAX_LAUNCHES = 200, 4
UNLISTED_CHECKS = 8
MAX_NEIGHBOURHOOD = 1 << 16


class CapturedBackend(ProblemBackend):
    device = "cuda"

    def __init__(self, origin: Origin, may_import: bool = True) -> None:
        self._folder = Folder(Path.cwd())
        launches = self._folder.launches()
        if not launches:
            raise Failure("error", "launches/ is empty; run 'tunectl capture' again")
        super().__init__(launches[0]["kernel"])
        self._tuner = load(origin, self._hash, may_import)
        self._space = Space(self._tuner)
        self._replay: Replay | None = None
        self._started: set[tuple[str, str]] = set()
        self._shape = ""
        self._launches = 0  # in a sample; 0 until the shape has been timed
        # For kernels that make tensor descriptors, whose callers see to this.
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))

    def compile(self, arch: str, shape: Fields, config: Fields) -> None:
        """The process that has the GPU compiles instead, in children of its own."""

    @functools.cached_property
    def _compiler(self) -> Any:
        return self._builder(Device.current())

    def _listed_calls(self) -> Iterator[list[KernelCall]]:
        for launch in self._folder.launches():
            replay = Replay(self._tuner, self._space, self._folder, launch["shape"], self.device)
            yield from map(replay.dry_run, replay.listed)

    def compile_ahead(self) -> None:
        """While another job has the GPU, and only until the first request comes."""
        compiler, turns = self._compiler, ahead.turns()
        listed = itertools.islice(self._listed_calls(), MAX_COMPILED_AHEAD)
        with contextlib.closing(turns):
            for calls, _ in zip(listed, turns, strict=False):
                compiler.start(calls, AHEAD_NICENESS)

    def _likely_next(self, replay: Replay, fields: Fields) -> list[Fields]:
        """The listed configs in their order, or else those most like an unlisted one."""
        if self._space.is_listed(fields):
            return replay.listed
        others = self._space.combinations(MAX_NEIGHBOURHOOD)
        return sorted(others, key=lambda other: sum(other[n] != v for n, v in fields.items()))

    def _start_wave(self, replay: Replay, fields: Fields) -> None:
        room = min(len(os.sched_getaffinity(0)), MAX_COMPILERS) - self._compiler.running()
        for candidate in [fields, *self._likely_next(replay, fields)]:
            key = self._shape, self._space.key(candidate)
            if room > 0 and key not in self._started and not replay.refusal(candidate):
                self._started.add(key)
                self._compiler.start(replay.dry_run(candidate))
                room -= 1

    def _build(self, replay: Replay, fields: Fields) -> None:
        """Waits for this config. The other cores meanwhile compile what may be asked for next."""
        is_new = (self._shape, self._space.key(fields)) not in self._started
        if is_new or self._space.is_listed(fields):
            self._start_wave(replay, fields)
        self._compiler.build(replay.dry_run(fields))

    def _first_valid(self, replay: Replay) -> tuple[Fields, Problem]:
        causes = []
        for fields in replay.listed:
            try:
                self._build(replay, fields)
                return fields, Problem(replay.definition(fields), {}, fields)
            except triton.TritonError as error:
                causes.append(protocol.describe(error))
            except Failure as failure:
                if failure.why != "compile":
                    raise
                causes.append(str(failure))
        raise Failure("error", f"none of the kernel's configs can run: {' '.join(causes[:1])}")

    def prepare(self, shape: Fields, sustained: bool) -> Fields:
        self._problem, self._replay, self._sustained = None, None, sustained
        self._shape, self._launches = repr(sorted(shape.items())), 0
        replay = Replay(self._tuner, self._space, self._folder, shape, self.device)
        default, self._problem = self._first_valid(replay)
        self._replay = replay
        return {"default": default}

    def check(self, config: Fields) -> None:
        if self._replay:
            if refusal := self._replay.refusal(config):
                raise Failure("invalid", refusal)
            self._build(self._replay, config)
        # An author may have left a combination out because it races, which one run can hide.
        for _ in range(1 if self._space.is_listed(config) else UNLISTED_CHECKS):
            super().check(config)

    def measure(self, configs: Sequence[Fields]) -> Sequence[Sample]:
        """One launch of a short kernel jitters by more than its best configs differ."""
        count = self._launches or 1
        samples = means_of(count, super().measure([c for c in configs for _ in range(count)]))
        fastest_us = max(1, min(sample.time_us for sample in samples))
        self._launches = max(self._launches, min(MAX_LAUNCHES, int(SAMPLE_US / fastest_us)), 1)
        return samples


def start_ahead(kind: type[CapturedBackend], origin: Origin) -> CapturedBackend | None:
    """Importing a whole module may launch kernels, so that waits for the job."""
    if not ahead.workers():
        return None
    try:
        backend = kind(origin, may_import=False)
        backend.compile_ahead()
    except Exception as error:
        print(f"not started ahead: {protocol.describe(error)}")
        return None
    return backend


def serve(origin: Origin, kind: type[CapturedBackend] = CapturedBackend) -> None:
    protocol.serve(lambda: kind(origin), lambda: start_ahead(kind, origin))
    # The next job waits for this process, and torch takes half a second to shut down.
    sys.stderr.flush()
    os._exit(0)
