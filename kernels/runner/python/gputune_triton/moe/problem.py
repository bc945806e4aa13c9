"""Random operands for a layer, and the output that they must give."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from gputune_triton.moe.layer import (
    Block,
    Matrix,
    Operands,
    TritonLayer,
    row_scale_sizes,
    weight_scale_sizes,
)
from gputune_triton.moe.release import Release
from gputune_triton.moe.routing import choose
from gputune_triton.moe.shape import Shape
from gputune_triton.protocol import Failure

ROUNDOFF = {"bfloat16": 2**-8, "float16": 2**-11, "float8_e4m3fn": 2**-4}
FP8_DEVIATION = 64.0  # of stored values, which end at 448
MAX_COPIES = 2
# For fp8 with one scale a tensor, as a calibrated checkpoint would hold: with a gate, and without.
ACTIVATION_SCALE = {True: 0.125, False: 0.5}


def empty_on(device: str, sizes: Sequence[int], dtype: str) -> Any:
    return torch.empty(sizes, dtype=getattr(torch, dtype), device=device)


def tolerance(shape: Shape) -> float:
    """For a row's relative error. The reference rounds nothing, while the layer rounds its three
    intermediate results and, in fp8, quantises the activations."""
    return 3 * ROUNDOFF[shape.result_dtype] + (ROUNDOFF[shape.operand_dtype] if shape.is_fp8 else 0)


def _dequantised(values: Any, scales: Any, block: Block) -> Any:
    if scales is None:
        return values.float()
    if block:
        scales = scales.repeat_interleave(block[0], 0)[: len(values)]
        scales = scales.repeat_interleave(block[1], 1)
    return values.float() * scales


def _activated(shape: Shape, projected: Any) -> Any:
    if not shape.gated:
        return projected.relu().square()
    gate, up = projected.chunk(2, 1)
    return torch.nn.functional.silu(gate) * up


def reference(shape: Shape, operands: Operands, ids: Any) -> Any:
    """Plain torch in fp32, which shares nothing with the kernel or the token alignment."""

    def product(rows: Any, matrix: Matrix, expert: int, block: Block) -> Any:
        scales = None if matrix.scales is None else matrix.scales[expert]
        return rows @ _dequantised(matrix.values[expert], scales, block).T

    x = _dequantised(
        operands.x.values, operands.x.scales, [1, shape.block_k] if shape.block_k else None
    )
    out = torch.zeros_like(x)
    for expert in sorted(set(ids.flatten().tolist()) & set(range(shape.experts))):
        token, choice = (ids == expert).nonzero(as_tuple=True)
        projected = product(x[token], operands.gate_up, expert, shape.block_shape)
        result = product(
            _activated(shape, projected), operands.down, expert, shape.down_block_shape
        )
        out[token] += result * operands.weights[token, choice, None]
    return out


class MoeProblem:
    """Serves every token count up to its shape's, as a token's output depends on no other."""

    def __init__(self, shape: Shape, device: str, spare_bytes: int = 0) -> None:
        self.shape, self.device = shape, device
        self._generator = torch.Generator(device).manual_seed(0)
        self._empty = functools.partial(empty_on, device)
        tokens, hidden, inner = shape.tokens, shape.hidden, shape.intermediate
        self._operands = Operands(
            x=self._random(
                (tokens, hidden), row_scale_sizes(shape, tokens, hidden, shape.block_shape), 1
            ),
            gate_up=self._random_weights(shape.up_rows, hidden, shape.block_shape, hidden**-0.5),
            down=self._random_weights(hidden, inner, shape.down_block_shape, 2 * inner**-0.5),
            weights=self._uniform((tokens, shape.topk), 0.25, 1.25) / shape.topk,
            out=self._empty((tokens, hidden), shape.result_dtype),
        )
        if shape.is_fp8:
            self._operands.activation_scale = torch.full(
                (1,), ACTIVATION_SCALE[shape.gated], device=device
            )
        # Lopsided, so that a check meets experts with many tiles, part of one, and none.
        popularity = self._uniform((1, shape.routed_experts), -3, 3).exp()
        self.ids = choose(popularity, tokens, shape.topk, self._generator)[0]
        # Even the check of one token must reach an expert of this GPU.
        if self.ids[0].min() >= shape.experts:
            self.ids[0, 0] = 0
        self._expected = reference(shape, self._operands, self.ids)
        # Where the weights lie in memory favours one config or another by up to a percent, and
        # each layer of a model lies elsewhere. So timed launches take copies in turn.
        weights = self._operands.gate_up, self._operands.down
        room = spare_bytes // sum(matrix.values.nbytes for matrix in weights)
        self.weight_copies = [
            [Matrix(values.clone(), scales) for values, scales in weights]
            for _ in range(min(MAX_COPIES, room))
        ]

    def serves(self, shape: Shape) -> bool:
        most = self.shape.tokens
        return shape.tokens <= most and shape.with_tokens(most) == self.shape

    def _uniform(self, sizes: Sequence[int], low: float, high: float) -> Any:
        return self._empty(sizes, "float32").uniform_(low, high, generator=self._generator)

    def _random(self, sizes: Sequence[int], scale_sizes: Sequence[int], deviation: float) -> Matrix:
        values = self._empty(sizes, self.shape.operand_dtype)
        if not self.shape.is_fp8:
            return Matrix(values.normal_(std=deviation, generator=self._generator))
        for part in values.chunk(16):
            wide = self._empty(part.shape, "float16")
            part.copy_(wide.normal_(std=FP8_DEVIATION, generator=self._generator).clamp_(-448, 448))
        # Scales differ widely, so that a kernel that reads the wrong one fails.
        return Matrix(values, self._uniform(scale_sizes, 0.4, 1.4) * deviation / FP8_DEVIATION)

    def _random_weights(self, rows: int, width: int, block: Block, deviation: float) -> Matrix:
        scale_sizes = weight_scale_sizes(self.shape, rows, width, block)
        return self._random((self.shape.experts, rows, width), scale_sizes, deviation)

    def layer(self, release: Release, tokens: int) -> TritonLayer:
        whole = self._operands
        by_row = self.shape.block_k or self.shape.per_channel_quant
        x_scales = whole.x.scales[:tokens] if by_row else whole.x.scales
        operands = Operands(
            x=Matrix(whole.x.values[:tokens], x_scales),
            gate_up=whole.gate_up,
            down=whole.down,
            weights=whole.weights[:tokens],
            out=whole.out[:tokens],
            activation_scale=whole.activation_scale,
        )
        return TritonLayer(release, self.shape.with_tokens(tokens), operands, self._empty)

    def verify(self, out: Any) -> None:
        """`out` must come from the routing `ids`."""
        expected = self._expected[: len(out)]
        # A token that has no expert on this GPU must come out as zeros.
        errors = (out.float() - expected).norm(dim=1) / expected.norm(dim=1).clamp(min=1e-30)
        worst, allowed = errors.max().item(), tolerance(self.shape)
        if not worst <= allowed:  # so that NaN fails
            raise Failure("wrong", f"a row is off by {worst:.2%}, where {allowed:.2%} is allowed")


def poison(layer: TritonLayer) -> None:
    """All ones is NaN in every format, so an element that a kernel skips shows in the output."""
    for tensor in layer.outputs():
        tensor.view(torch.uint8).fill_(255)
