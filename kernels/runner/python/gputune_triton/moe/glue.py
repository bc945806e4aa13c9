"""The steps between and after the engine's two products. The engines do these in compiled
extensions, and no config changes them."""

from typing import Any

import triton
import triton.language as tl

from gputune_triton.calls import KernelCall
from gputune_triton.moe.shape import Shape

BLOCK = 1024
FP8_MAX = tl.constexpr(448.0)


@triton.jit
def _activate(
    projected: tl.tensor,
    out: tl.tensor,
    scales: tl.tensor,
    WIDTH: tl.constexpr,
    GROUP: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """SiLU of the gate, times up. For fp8 it writes a scale for each GROUP, or reads just one."""
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < WIDTH
    gate = tl.load(projected + 2 * row * WIDTH + columns, inside, 0.0).to(tl.float32)
    up = tl.load(projected + (2 * row + 1) * WIDTH + columns, inside, 0.0).to(tl.float32)
    values = gate * tl.sigmoid(gate) * up
    if GROUP > 0:
        grouped = tl.reshape(values, (BLOCK // GROUP, GROUP))
        scale = tl.maximum(tl.max(tl.abs(grouped), 1), 1e-10) / FP8_MAX
        groups = tl.program_id(1) * (BLOCK // GROUP) + tl.arange(0, BLOCK // GROUP)
        tl.store(scales + row * (WIDTH // GROUP) + groups, scale, groups < WIDTH // GROUP)
        values = tl.reshape(grouped / scale[:, None], (BLOCK,))
    elif scales is not None:
        values = values / tl.load(scales)
    tl.store(out + row * WIDTH + columns, values.to(out.dtype.element_ty), inside)


@triton.jit
def _combine(
    results: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr, TOPK: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    token = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < WIDTH
    total = tl.zeros((BLOCK,), tl.float32)
    for choice in tl.static_range(TOPK):
        total += tl.load(results + (token * TOPK + choice) * WIDTH + columns, inside).to(tl.float32)
    tl.store(out + token * WIDTH + columns, total, inside)


def activate(shape: Shape, projected: Any, out: Any, scales: Any) -> KernelCall:
    width = shape.intermediate
    block = max(min(BLOCK, triton.next_power_of_2(width)), shape.block_k)
    grid = (out.shape[0], triton.cdiv(width, block))
    return KernelCall(_activate, grid, (projected, out, scales, width, shape.block_k, block))


def combine(shape: Shape, results: Any, out: Any) -> KernelCall:
    grid = (shape.tokens, triton.cdiv(shape.hidden, BLOCK))
    return KernelCall(_combine, grid, (results, out, shape.hidden, shape.topk, BLOCK))
