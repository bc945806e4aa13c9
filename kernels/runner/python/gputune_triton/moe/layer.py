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
from gputune_triton.moe import glue, pair
from gputune_triton.moe.release import Release
from gputune_triton.moe.shape import Shape
from gputune_triton.protocol import Fields

Allocate = Callable[[Sequence[int], str], Any]
Block = list[int] | None


class Matrix(NamedTuple):
    values: Any
    scales: Any = None  # for fp8


@dataclass
class Operands:
    x: Matrix  # [tokens, hidden]
    gate_up: Matrix  # [experts, 2 * intermediate, hidden], or half as many rows without a gate
    down: Matrix  # [experts, hidden, intermediate]
    weights: Any  # [tokens, topk]
    out: Any  # [tokens, hidden]
    activation_scale: Any = None  # for fp8 with one scale a tensor


class Assignment(NamedTuple):
    """A routing, cut into tiles of one expert's slots."""

    ids: Any  # [tokens, topk], with -1 for an expert on another GPU
    sorted_slots: Any  # None if each slot has a tile of its own
    tile_experts: Any
    padded_count: Any


class Scratch(NamedTuple):
    projected: Any
    activations: Matrix


class Products(NamedTuple):
    """The launcher's arguments that a config decides."""

    up: Fields
    down: Fields
    sorted_rows: bool  # the activations are kept in tile order, padding included, for TMA


def row_scale_sizes(shape: Shape, rows: int, width: int, block: Block) -> tuple[int, ...]:
    if block:
        return rows, width // block[1]
    return (rows, 1) if shape.per_channel_quant else (1,)


def weight_scale_sizes(shape: Shape, rows: int, width: int, block: Block) -> tuple[int, ...]:
    if block:
        return shape.experts, triton.cdiv(rows, block[0]), width // block[1]
    return (shape.experts, rows, 1) if shape.per_channel_quant else (shape.experts,)


def _sglang_products(shape: Shape, config: Fields, reads_tma: bool) -> Products:
    up, own = pair.split(config)
    down = own or dict(up)
    up_tma, down_tma = (reads_tma and bool(row.pop(pair.TMA, False)) for row in (up, down))
    if (block := shape.down_block_shape) and block != shape.block_shape:
        down["BLOCK_SIZE_K"] = min(down["BLOCK_SIZE_K"], block[1])
    return Products(
        {"config": up, "b_use_tma": up_tma, "c_sorted": down_tma},
        {"config": down, "a_use_tma": down_tma, "b_use_tma": down_tma},
        down_tma,
    )


def _vllm_products(shape: Shape, config: Fields, aligned: bool) -> Products:
    """vLLM takes a _down row only where it can use TMA for both operands."""
    up, down = pair.split(config)
    tma = bool(
        down and down.pop(pair.TMA, False) and aligned and shape.hidden % down["BLOCK_SIZE_N"] == 0
    )
    return Products(
        {"config": up, "C_is_sorted": tma}, {"config": down if tma else up, "A_is_sorted": tma}, tma
    )


class TritonLayer:
    def __init__(self, release: Release, shape: Shape, operands: Operands, empty: Allocate) -> None:
        self.release, self.shape, self.operands = release, shape, operands
        self._empty = empty
        self._results = empty((shape.tokens, shape.topk, shape.hidden), shape.result_dtype)
        self._scratch: dict[int, Scratch] = {}

    def with_weights(self, gate_up: Matrix, down: Matrix) -> "TritonLayer":
        """It shares every other tensor with this layer."""
        twin = copy.copy(self)
        twin.operands = replace(self.operands, gate_up=gate_up, down=down)
        return twin

    def outputs(self) -> list[Any]:
        """Every tensor that the calls made so far write."""
        scratch = [(s.projected, s.activations.values) for s in self._scratch.values()]
        return [self.operands.out, self._results, *(tensor for pair in scratch for tensor in pair)]

    def _scratch_with(self, sorted_rows: int) -> Scratch:
        if sorted_rows not in self._scratch:
            shape, width, rows = (
                self.shape,
                self.shape.intermediate,
                sorted_rows or self.shape.slots,
            )
            leading = (rows, 1) if sorted_rows else (shape.tokens, shape.topk)
            scales = self.operands.activation_scale
            if shape.block_k or shape.per_channel_quant:
                scales = self._empty(
                    row_scale_sizes(shape, rows, width, shape.down_block_shape), "float32"
                )
            self._scratch[sorted_rows] = Scratch(
                self._empty((*leading, shape.up_rows), shape.result_dtype),
                Matrix(self._empty((rows, width), shape.operand_dtype), scales),
            )
        return self._scratch[sorted_rows]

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
            "filter_expert": self.shape.is_split,
        }
        return self.release.product(self.shape, operands | arguments)

    def calls(self, config: Fields, assignment: Assignment) -> list[KernelCall]:
        shape, operands, release = self.shape, self.operands, self.release
        if release.engine.name == "sglang":
            up, down, in_tile_order = _sglang_products(shape, config, release.layer_reads_tma)
        else:
            up, down, in_tile_order = _vllm_products(
                shape, config, assignment.sorted_slots is not None
            )
        projected, activations = self._scratch_with(
            assignment.sorted_slots.shape[0] if in_tile_order else 0
        )
        up |= {"C": projected, "mul_routed_weight": False, "top_k": shape.topk}
        down |= {"C": self._results, "mul_routed_weight": True, "top_k": 1}
        rows = assignment.padded_count if in_tile_order else None
        dropped = shape.is_split and release.remote_slots == "dropped"
        return [
            *self._product(
                operands.x, operands.gate_up, assignment, block_shape=shape.block_shape, **up
            ),
            glue.activate(shape, projected, activations.values, activations.scales, rows),
            *self._product(
                activations, operands.down, assignment, block_shape=shape.down_block_shape, **down
            ),
            glue.combine(shape, self._results, assignment.ids if dropped else None, operands.out),
        ]


def _fake_operands(shape: Shape) -> Operands:
    def matrix(sizes: tuple[int, ...], scale_sizes: tuple[int, ...]) -> Matrix:
        scales = FakeTensor(scale_sizes, "float32") if shape.is_fp8 else None
        return Matrix(FakeTensor(sizes, shape.operand_dtype), scales)

    def weights(rows: int, width: int, block: Block) -> Matrix:
        return matrix((shape.experts, rows, width), weight_scale_sizes(shape, rows, width, block))

    tokens, hidden = shape.tokens, shape.hidden
    return Operands(
        x=matrix((tokens, hidden), row_scale_sizes(shape, tokens, hidden, shape.block_shape)),
        gate_up=weights(shape.up_rows, hidden, shape.block_shape),
        down=weights(hidden, shape.intermediate, shape.down_block_shape),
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
    return TritonLayer(release, shape, _fake_operands(shape), FakeTensor).calls(config, assignment)
