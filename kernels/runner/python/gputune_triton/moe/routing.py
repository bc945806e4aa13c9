"""Which experts the tokens choose, and the tiles that the engines cut from that."""

from itertools import cycle
from typing import Any

import torch
import triton

from gputune_triton.moe.layer import Assignment
from gputune_triton.moe.release import Release
from gputune_triton.moe.shape import Shape

KEPT, DRAWN = 31, 192  # a prime, so that samples of several launches do not repeat soon
STRATA = 4
MAX_SCORES = 1 << 25
# Routers are trained to balance their experts and never quite do. This is the deviation of the
# logarithm of an expert's popularity, in the least balanced batch.
MAX_IMBALANCE = 0.4
ALIGNMENT = 4  # int32 values in 16 bytes: Triton compiles anew for a pointer that is not aligned


def choose(popularity: Any, tokens: int, topk: int, generator: Any) -> Any:
    """From [routings, experts] to [routings, tokens, topk], without repeats within a token."""
    waits = popularity.new_empty(len(popularity), tokens, popularity.shape[1])
    waits.exponential_(generator=generator)
    return (popularity[:, None, :] / waits).topk(topk).indices


def _slots_per_expert(slots: Any, experts: int) -> Any:
    counts = slots.new_zeros(len(slots), experts)
    return counts.scatter_add_(1, slots, torch.ones_like(slots))


def timed_routings(shape: Shape, device: str) -> tuple[Any, int]:
    """Routings, and how many consecutive ones make a fair sample.

    With few tokens, time follows the number of experts that happen to be chosen, and a config
    that suits one such number can be slow at the next. So a sample takes a routing from the
    middle of each quarter of that distribution, which is representative and leaves out the luck.
    """
    generator = torch.Generator(device).manual_seed(shape.tokens)
    count = max(STRATA, min(DRAWN, MAX_SCORES // (shape.tokens * shape.routed_experts)))
    imbalance = MAX_IMBALANCE * torch.rand(count, 1, generator=generator, device=device)
    favour = torch.randn(count, shape.routed_experts, generator=generator, device=device)
    ids = choose((imbalance * favour).exp(), shape.tokens, shape.topk, generator)
    loads = _slots_per_expert(ids.flatten(1), shape.routed_experts)[:, : shape.experts]
    idle = [row.count(0) for row in loads.tolist()]
    middles = [sorted(idle)[(2 * part + 1) * count // (2 * STRATA)] for part in range(STRATA)]
    if middles[0] == middles[-1]:
        middles = middles[:1]
    alike = {middle: cycle([i for i in range(count) if idle[i] == middle]) for middle in middles}
    return ids[[next(alike[middle]) for _ in range(KEPT) for middle in middles]], len(middles)


def _aligned_rows(table: Any) -> Any:
    rows, width = table.shape
    room = table.new_empty(rows, ALIGNMENT * triton.cdiv(width, ALIGNMENT), dtype=torch.int32)
    return room[:, :width].copy_(table)


class Routings:
    """Several routings of one shape, [routings, tokens, topk], aligned all at once.

    With expert parallelism, this GPU has the first of the experts.
    """

    def __init__(self, release: Release, shape: Shape, ids: Any) -> None:
        self._release, self._shape = release, shape
        self._experts = ids.flatten(1).long()
        self._ids = _aligned_rows(self._experts.where(self._experts < shape.experts, -1))
        self._tables: dict[int, tuple[Any, Any, Any]] = {}

    def __len__(self) -> int:
        return len(self._ids)

    def assignment(self, index: int, block_m: int) -> Assignment:
        if block_m not in self._tables:
            self._tables[block_m] = self._align(block_m)
        rows = (None if table is None else table[index] for table in self._tables[block_m])
        return Assignment(self._ids[index].view(-1, self._shape.topk), *rows)

    def _align(self, block_m: int) -> tuple[Any, Any, Any]:
        shape, experts, routings = self._shape, self._experts, len(self)
        if self._release.skips_alignment(shape):
            padded_count = experts.new_full((routings, 1), shape.slots * block_m)
            return None, self._ids, _aligned_rows(padded_count)
        length = self._release.aligned_length(shape, block_m)
        # SGLang sorts all the remote slots first, as one more expert.
        first = int(self._release.remote_slots == "together")
        groups = self._ids.long() + 1 if first else experts
        counts = _slots_per_expert(groups, first + shape.routed_experts)
        padding = -counts % block_m
        ends = (counts + padding).cumsum(1)
        sorted_experts, slots = groups.sort(stable=True)
        padding_before = (padding.cumsum(1) - padding).gather(1, sorted_experts)
        places = padding_before + torch.arange(shape.slots, device=experts.device)
        # Padding holds the first number that is not a slot, which the kernel masks.
        sorted_slots = experts.new_full((routings, length), shape.slots).scatter_(1, places, slots)
        starts = torch.arange(0, length, block_m, device=experts.device).repeat(routings, 1)
        tile_experts = torch.searchsorted(ends, starts, right=True) - first
        tile_experts = tile_experts.where(tile_experts < shape.experts, -1)
        last = shape.experts - 1 if self._release.remote_slots == "dropped" else -1
        return (
            _aligned_rows(sorted_slots),
            _aligned_rows(tile_experts),
            _aligned_rows(ends[:, last, None]),
        )
