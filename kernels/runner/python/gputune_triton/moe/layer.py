"""A whole layer as kernel calls: gate and up product, activation, down product, sum.

It works alike on torch's tensors and on fakes.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import triton

from gputune_triton.calls import KernelCall
from gputune_triton.fake_tensor import FakeTensor
from gputune_triton.moe import glue
from gputune_triton.moe.release import Release
from gputune_triton.moe.shape import Shape
from gputune_triton.protocol import Fields

Allocate = Callable[[Sequence[int], str], Any]


class Matrix(NamedTuple):
    values: Any
    scales: Any = None  # for fp8


@dataclass
class Operands:
    x: Matrix  # [tokens, hidden]
    gate_up: Matrix  # [experts, 2 * intermediate, hidden]
    down: Matrix  # [experts, hidden, intermediate]
    weights: Any  # [tokens, topk]
    out: Any  # [tokens, hidden]
    activation_scale: Any = None  # for fp8 without blocks


class Assignment(NamedTuple):
    """A routing, cut into tiles of one expert's slots."""

    ids: Any  # [tokens, topk]
    sorted_slots: Any  # None if each slot has a tile of its own
    tile_experts: Any
    padded_count: Any


class Scratch(NamedTuple):
    projected: Any
    activations: Matrix


def row_scale_sizes(shape: Shape, rows: int, width: int) -> tuple[int, ...]:
    return (rows, width // shape.block_k) if shape.block_k else (1,)


def weight_scale_sizes(shape: Shape, rows: int, width: int) -> tuple[int, ...]:
    if not shape.block_k:
        return (shape.experts,)
    return shape.experts, triton.cdiv(rows, shape.block_n), width // shape.block_k


class Layer:
    def __init__(self, release: Release, shape: Shape, operands: Operands, empty: Allocate) -> None:
        self.release, self.shape, self.operands = release, shape, operands
        self._empty = empty
        self._results = empty((shape.tokens, shape.topk, shape.hidden), shape.result_dtype)
        self._scratch: dict[int, Scratch] = {}

    def with_weights(self, gate_up: Matrix, down: Matrix) -> "Layer":
        """It shares every other tensor with this layer."""
        twin = copy.copy(self)
        twin.operands = replace(self.operands, gate_up=gate_up, down=down)
        return twin

    def outputs(self) -> list[Any]:
        """Every tensor that the calls made so far write."""
        scratch = [(s.projected, s.activations.values) for s in self._scratch.values()]
        return [self.operands.out, self._results, *(tensor for pair in scratch for tensor in pair)]

    def _scratch_with(self, padding: int) -> Scratch:
        if padding not in self._scratch:
            shape, width, rows = self.shape, self.shape.intermediate, self.shape.slots + padding
            leading = (rows,) if padding else (shape.tokens, shape.topk)
            scales = self.operands.activation_scale
            if shape.block_k:
                scales = self._empty(row_scale_sizes(shape, rows, width), "float32")
            self._scratch[padding] = Scratch(
                self._empty((*leading, 2 * width), shape.result_dtype),
                Matrix(self._empty((rows, width), shape.operand_dtype), scales),
            )
        return self._scratch[padding]

    def _product(
        self, rows: Matrix, experts: Matrix, assignment: Assignment, **arguments: Any
    ) -> list[KernelCall]:
        operands = {
            "A": rows.values,
            "A_scale": rows.scales,
            "B": experts.values,
            "B_scale": experts.scales,
            "topk_weights": self.operands.weights,
            "topk_ids": assignment.ids,
            "sorted_token_ids": assignment.sorted_slots,
            "expert_ids": assignment.tile_experts,
            "num_tokens_post_padded": assignment.padded_count,
            "filter_expert": False,
        }
        return self.release.product(self.shape, operands | arguments)

    def calls(self, config: Fields, assignment: Assignment) -> list[KernelCall]:
        shape, operands = self.shape, self.operands
        config = dict(config)
        # With TMA, SGLang keeps the activations in tile order, padding included.
        tma = self.release.layer_reads_tma and bool(config.pop("USE_TMA", False))
        padding = min(shape.slots, shape.experts + 1) * (config["BLOCK_SIZE_M"] - 1) if tma else 0
        projected, activations = self._scratch_with(padding)
        both = {"config": config, "b_use_tma": tma}
        up = {"C": projected, "mul_routed_weight": False, "top_k": shape.topk, "c_sorted": tma}
        down = {"C": self._results, "mul_routed_weight": True, "top_k": 1, "a_use_tma": tma}
        return [
            *self._product(operands.x, operands.gate_up, assignment, **both, **up),
            glue.activate(shape, projected, *activations),
            *self._product(activations, operands.down, assignment, **both, **down),
            glue.combine(shape, self._results, operands.out),
        ]


def _phantom_operands(shape: Shape) -> Operands:
    def matrix(sizes: tuple[int, ...], scale_sizes: tuple[int, ...]) -> Matrix:
        scales = FakeTensor(scale_sizes, "float32") if shape.is_fp8 else None
        return Matrix(FakeTensor(sizes, shape.operand_dtype), scales)

    def weights(rows: int, width: int) -> Matrix:
        return matrix((shape.experts, rows, width), weight_scale_sizes(shape, rows, width))

    tokens, hidden = shape.tokens, shape.hidden
    return Operands(
        x=matrix((tokens, hidden), row_scale_sizes(shape, tokens, hidden)),
        gate_up=weights(2 * shape.intermediate, hidden),
        down=weights(hidden, shape.intermediate),
        weights=FakeTensor((tokens, shape.topk), "float32"),
        out=FakeTensor((tokens, hidden), shape.result_dtype),
        activation_scale=FakeTensor((1,), "float32") if shape.is_fp8 else None,
    )


def fake_calls(release: Release, shape: Shape, config: Fields) -> list[KernelCall]:
    """Calls that compile to the same code as those of a real layer."""
    block_m = config["BLOCK_SIZE_M"]
    length = release.aligned_length(shape, block_m)
    assignment = Assignment(
        ids=FakeTensor((shape.tokens, shape.topk), "int32"),
        sorted_slots=None if release.skips_alignment(shape) else FakeTensor((length,), "int32"),
        tile_experts=FakeTensor((triton.cdiv(length, block_m),), "int32"),
        padded_count=FakeTensor((1,), "int32"),
    )
    return Layer(release, shape, _phantom_operands(shape), FakeTensor).calls(config, assignment)
