"""Answers the daemon for one engine. A compile worker never gets as far as importing torch."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import triton

from gputune_triton.builder import Builder
from gputune_triton.device import Device, context_is_poisoned
from gputune_triton.moe import space
from gputune_triton.moe.engines import Engine
from gputune_triton.moe.layer import fake_calls
from gputune_triton.moe.release import KERNEL, TRITON_DEFAULTS, Release
from gputune_triton.moe.shape import Shape
from gputune_triton.protocol import Failure, Fields, Sample

if TYPE_CHECKING:
    from gputune_triton.moe.session import Case, Session

PROBE = Shape(tokens=64, experts=8, topk=2, hidden=256, intermediate=256)
DOWN_TABLE_NOTE = (
    "the engine also has a _down table for this model's second product, which gputune neither "
    "times nor replaces: these times use one config for both products, so the real gain may be "
    "smaller"
)


def work(device: Device, shape: Shape) -> Fields:
    expert_weights = 3 * shape.hidden * shape.intermediate
    chosen = shape.experts * (1 - (1 - shape.topk / shape.experts) ** shape.tokens)
    token_bytes = shape.tokens * shape.hidden * (shape.operand_bytes + 2)
    flops = 2 * expert_weights * shape.slots
    moved_bytes = round(chosen * expert_weights * shape.operand_bytes + token_bytes)
    floor_us = device.floor_us(flops, moved_bytes, shape.is_fp8)
    return {"flops": flops, "bytes": moved_bytes} | ({"floor_us": floor_us} if floor_us else {})


class MoeBackend:
    def __init__(self, engine: Engine, package: Path) -> None:
        self._engine, self._package = engine, package
        self._builder = functools.cache(Builder)
        self._phantom_release = functools.cache(
            lambda device: Release(engine, package, device, without_torch=True)
        )

    @functools.cached_property
    def _release(self) -> Release:
        return Release(self._engine, self._package, Device.current())

    @functools.cached_property
    def _session(self) -> "Session":
        from gputune_triton.moe.session import Session

        return Session(self._release, self._builder(self._release.device))

    def _case(self) -> "Case":
        if self._session.case is None:
            raise Failure("error", "no shape is prepared")
        return self._session.case

    def hello(self) -> Fields:
        import torch

        release = self._release
        # A release that cannot be driven is refused here, before any shape or config is blamed.
        fake_calls(release, PROBE, release.installed_config(PROBE))
        versions = f"Triton {triton.__version__}, CUDA {torch.version.cuda}"
        return {
            "target": release.device.name,
            "arch": release.device.arch,
            "kernel": release.kernel_hash,
            "toolchain": f"{release.title}, {versions}",
        }

    def compile(self, arch: str, shape: Fields, config: Fields) -> None:
        device, sizes, config = Device.from_arch(arch), Shape.parse(shape), TRITON_DEFAULTS | config
        space.refuse_unfit(device, sizes, config)
        release = self._phantom_release(device)
        self._builder(device).build(
            call
            for tokens in space.token_counts_suited(sizes, config)
            for call in fake_calls(release, sizes.with_tokens(tokens), config)
            if call.kernel.__name__ == KERNEL
        )

    def prepare(self, shape: Fields, sustained: bool) -> Fields:
        sizes, release = Shape.parse(shape), self._release
        default = release.installed_config(sizes)
        # The layer's own kernels compile while the operands are made.
        calls = fake_calls(release, sizes, default)
        self._builder(release.device).start(c for c in calls if c.kernel.__name__ != KERNEL)
        self._session.prepare(sizes, sustained)
        notes = {"note": DOWN_TABLE_NOTE} if release.has_down_table(sizes) else {}
        seeds = [release.config_with_tables(sizes, None), release.heuristic_config(sizes)]
        seeds += space.starting_points(sizes)
        return {"default": default, "seeds": seeds, **work(release.device, sizes), **notes}

    def check(self, config: Fields) -> None:
        self._session.check(self._case(), TRITON_DEFAULTS | config)

    def measure(self, configs: Sequence[Fields]) -> Sequence[Sample]:
        return self._session.measure(self._case(), [TRITON_DEFAULTS | c for c in configs])

    def is_poisoned(self) -> bool:
        return context_is_poisoned()
