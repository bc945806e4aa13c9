"""Answers the daemon for one engine. A compile worker never gets as far as importing torch."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gputune_triton.builder import Builder, toolchain
from gputune_triton.device import Device, context_is_poisoned
from gputune_triton.engines import Engine
from gputune_triton.moe import pair, space
from gputune_triton.moe.layer import fake_calls
from gputune_triton.moe.release import KERNEL, TRITON_DEFAULTS, Release
from gputune_triton.moe.shape import Shape
from gputune_triton.protocol import Failure, Fields, Sample

if TYPE_CHECKING:
    from gputune_triton.moe.session import Case, Session

PROBE = Shape(tokens=64, experts=8, topk=2, hidden=256, intermediate=256)
DOWN_TABLE_NOTE = (
    "the engine also has a _down table for this model's second product, and these times use one "
    "config for both, so the real gain may be smaller; {engine}_moe_pair tunes both tables"
)


def work(device: Device, shape: Shape) -> Fields:
    expert_weights = shape.hidden * (shape.up_rows + shape.intermediate)
    chosen = shape.experts * (1 - (1 - shape.topk / shape.routed_experts) ** shape.tokens)
    token_bytes = shape.tokens * shape.hidden * (shape.operand_bytes + 2)
    flops = 2 * expert_weights * shape.slots * shape.experts // shape.routed_experts
    moved_bytes = round(chosen * expert_weights * shape.operand_bytes + token_bytes)
    floor_us = device.floor_us(flops, moved_bytes, shape.is_fp8)
    return {"flops": flops, "bytes": moved_bytes} | ({"floor_us": floor_us} if floor_us else {})


class MoeBackend:
    """With `pairs`, a config also has the second product's row (pair.py)."""

    def __init__(self, engine: Engine, package: Path, pairs: bool = False) -> None:
        self._engine, self._package, self._pairs = engine, package, pairs
        self._toolchain_works = False
        self._builder = functools.cache(Builder)
        self._fake_release = functools.cache(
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

    def _shape(self, release: Release, fields: Fields) -> Shape:
        shape = Shape.parse(fields)
        if self._engine.name == "vllm" and shape.down_block_shape != shape.block_shape:
            raise Failure("invalid", "hidden and intermediate must be multiples of block_k")
        if self._pairs and self._engine.name == "vllm" and release.device.capability != 90:
            raise Failure("invalid", "vLLM reads _down tables on Hopper only; tune vllm_moe")
        return shape

    def hello(self) -> Fields:
        release = self._release
        if self._pairs and not release.reads_pairs:
            instead = f"{self._engine.name}_moe"
            raise Failure("error", f"{release.title} reads no pair of tables; tune {instead}")
        # A release that cannot be driven is refused here, before any shape or config is blamed.
        fake_calls(release, PROBE, release.installed_config(PROBE))
        return {
            "target": release.device.name,
            "arch": release.device.arch,
            "kernel": release.kernel_hash,
            "toolchain": f"{release.title}, {toolchain()}",
        }

    def compile(self, arch: str, shape: Fields, config: Fields) -> None:
        device, config = Device.from_arch(arch), TRITON_DEFAULTS | config
        release = self._fake_release(device)
        sizes = self._shape(release, shape)
        space.refuse_unfit(device, sizes, config)
        self._builder(device).build(
            call
            for tokens in space.token_counts_suited(sizes, config)
            for call in fake_calls(release, sizes.with_tokens(tokens), config)
            if call.kernel.__name__ == KERNEL
        )

    def prepare(self, shape: Fields, sustained: bool) -> Fields:
        release = self._release
        sizes, builder = self._shape(release, shape), self._builder(release.device)
        default = release.installed_config(sizes)
        shipped, heuristic = (
            release.config_with_tables(sizes, None),
            release.heuristic_config(sizes),
        )
        # Our own kernels compile while the operands are made. The first time, the engine's do too.
        calls = fake_calls(release, sizes, heuristic)
        builder.start(c for c in calls if c.kernel.__name__ != KERNEL or not self._toolchain_works)
        self._session.prepare(sizes, sustained)
        if not self._toolchain_works:
            builder.require(calls, f"{release.title}'s default config")
            self._toolchain_works = True
        seeds = [shipped, heuristic, *space.starting_points(sizes)]
        reply = work(release.device, sizes)
        if self._pairs:
            default = release.installed_pair(sizes)
            seeds = self._pair_seeds(sizes, default, seeds)
        elif release.has_down_table(sizes):
            reply["note"] = DOWN_TABLE_NOTE.format(engine=self._engine.name)
        return {"default": default, "seeds": seeds, **reply}

    def _pair_seeds(self, shape: Shape, default: Fields, rows: list[Fields]) -> list[Fields]:
        """The shipped pair, then each row for both products, with TMA and without."""
        with self._release.tables_in(None):
            seeds = [self._release.installed_pair(shape)]
        for row in (pair.split(default)[0], *rows):
            with_tma = row | {pair.TMA: True}
            seeds += [self._release.as_pair(row), self._release.as_pair(row, with_tma)]
        return [seed for index, seed in enumerate(seeds) if seed not in seeds[:index]]

    def check(self, config: Fields) -> None:
        self._session.check(self._case(), TRITON_DEFAULTS | config)

    def measure(self, configs: Sequence[Fields]) -> Sequence[Sample]:
        return self._session.measure(self._case(), [TRITON_DEFAULTS | c for c in configs])

    def is_poisoned(self) -> bool:
        return context_is_poisoned()
