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
    rows: tl.tensor,
    WIDTH: tl.constexpr,
    GATED: tl.constexpr,
    GROUP: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """SiLU of the gate times up, or else squared ReLU. For fp8 it writes a scale for each GROUP,
    or reads just one. If `rows` is given, only so many are in use."""
    row = tl.program_id(0).to(tl.int64)
    if rows is not None:  # noqa: SIM102, as Triton decides this one when it compiles
        if row >= tl.load(rows):
            return
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < WIDTH
    if GATED:
        gate = tl.load(projected + 2 * row * WIDTH + columns, inside, 0.0).to(tl.float32)
        up = tl.load(projected + (2 * row + 1) * WIDTH + columns, inside, 0.0).to(tl.float32)
        values = gate * tl.sigmoid(gate) * up
    else:
        up = tl.maximum(
            tl.load(projected + row * WIDTH + columns, inside, 0.0).to(tl.float32),
            0.0,
            tl.PropagateNan.ALL,
        )
        values = up * up
    if GROUP > 0:
        count: tl.constexpr = (WIDTH + GROUP - 1) // GROUP
        grouped = tl.reshape(values, (BLOCK // GROUP, GROUP))
        scale = tl.maximum(tl.max(tl.abs(grouped), 1), 1e-10) / FP8_MAX
        groups = tl.program_id(1) * (BLOCK // GROUP) + tl.arange(0, BLOCK // GROUP)
        tl.store(scales + row * count + groups, scale, groups < count)
        values = tl.reshape(grouped / scale[:, None], (BLOCK,))
    elif scales is not None:
        values = values / tl.load(scales)
    tl.store(out + row * WIDTH + columns, values.to(out.dtype.element_ty), inside)


@triton.jit
def _combine(
    results: tl.tensor,
    ids: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    TOPK: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """If `ids` is given, the slots that are -1 there have no result."""
    token = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < WIDTH
    total = tl.zeros((BLOCK,), tl.float32)
    for choice in tl.static_range(TOPK):
        slot = token * TOPK + choice
        there = inside
        if ids is not None:
            there = inside & (tl.load(ids + slot) >= 0)
        total += tl.load(results + slot * WIDTH + columns, there, 0.0).to(tl.float32)
    tl.store(out + token * WIDTH + columns, total, inside)


def activate(shape: Shape, projected: Any, out: Any, scales: Any, rows: Any) -> KernelCall:
    width, whole_row = shape.intermediate, triton.next_power_of_2(shape.intermediate)
    group = whole_row if shape.per_channel_quant else (shape.down_block_shape or [0, 0])[1]
    block = max(min(BLOCK, whole_row), group)
    grid = (out.shape[0], triton.cdiv(width, block))
    arguments = (projected, out, scales, rows, width, shape.gated, group, block)
    return KernelCall(_activate, grid, arguments, {"num_warps": 4 if block <= BLOCK else 16})


def combine(shape: Shape, results: Any, ids: Any, out: Any) -> KernelCall:
    grid = (shape.tokens, triton.cdiv(shape.hidden, BLOCK))
    return KernelCall(_combine, grid, (results, ids, out, shape.hidden, shape.topk, BLOCK))
