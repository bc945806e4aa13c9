"""Packs a checkpoint's 4-bit experts into the layout that fused_moe reads."""

import ctypes
import functools
from ctypes import c_int32, c_int64, c_size_t, c_void_p

import torch
from torch import Tensor

from gputune.errors import InvalidError
from gputune.ops.runtime import DTYPES, client, make_plan, require_choice, require_dense
from gputune.plans import Arguments, Plan

LAYOUT = 1  # GPUTUNE_MOE_LAYOUT
# How many weights share a scale.
FOUR_BIT = {"mxfp4": 32, "nvfp4": 16, "int4_group32": 32, "int4_group64": 64, "int4_group128": 128}
MATRICES = "gate_up", "down"
SOURCES = "rows", "gptq", "gptq_v2", "awq"
STRIP_ROWS, PANEL_DEPTH, PANEL_CODE_BYTES = 16, 64, 512


class PackArguments(Arguments):
    function = "gputune_fused_moe_pack"
    takes_workspace = False
    _fields_ = [
        ("size", c_size_t),
        ("layout", c_int32),
        ("matrix", c_int32),
        ("source", c_int32),
        ("experts", c_int64),
        ("codes", c_void_p),
        ("scales", c_void_p),
        ("zero_points", c_void_p),
        ("global_scales", c_void_p),
        ("packed", c_void_p),
    ]


def size_unit(quant: str) -> int:
    """What hidden and intermediate must be multiples of."""
    return max(PANEL_DEPTH, FOUR_BIT[quant])


def packed_sizes(
    experts: int, rows: int, columns: int, quant: str, zero_points: bool = False
) -> tuple[int, int, int]:
    """Of the bytes that `pack` gives for such matrices."""
    is_int4, groups = quant.startswith("int4"), max(PANEL_DEPTH // FOUR_BIT[quant], 1)
    panel = PANEL_CODE_BYTES + STRIP_ROWS * groups * (1 + is_int4 + zero_points)
    row_scales = 0 if is_int4 else 4 * STRIP_ROWS
    return experts, rows // STRIP_ROWS, columns // PANEL_DEPTH * panel + row_scales


def _matrix_sizes(codes: Tensor, source: str) -> tuple[int, int, int]:
    dtypes = (torch.uint8, torch.int8, torch.int32) if source == "rows" else (torch.int32,)
    if codes.dim() != 3 or codes.dtype not in dtypes or not codes.is_contiguous():
        names = " or ".join(str(dtype).removeprefix("torch.") for dtype in dtypes)
        raise InvalidError(
            f"codes must be contiguous, in {names}, with three axes of which the first is the "
            f"experts, not {list(codes.shape)} in {codes.dtype}"
        )
    experts, outer, inner = codes.shape
    if source == "rows":
        return experts, outer, 2 * codes.element_size() * inner
    return (experts, 8 * inner, outer) if source == "awq" else (experts, inner, 8 * outer)


def _scale_dtype(scales: Tensor, quant: str, dtype: torch.dtype) -> torch.dtype:
    own = {"mxfp4": torch.float8_e8m0fnu, "nvfp4": torch.float8_e4m3fn}.get(quant, dtype)
    return torch.uint8 if scales.dtype == torch.uint8 and own.itemsize == 1 else own


@functools.cache
def _plan(device: torch.device, cache_dir: str | None, **axes: object) -> Plan:
    if device.type != "cuda":
        raise InvalidError(f"packing needs CUDA tensors, and these are on {device}")
    return make_plan(
        "fused_moe", dict(tokens=1, topk=1, **axes), None, device, cache_dir or client().cache_dir
    )


def pack(
    matrix: str,
    codes: Tensor,
    scales: Tensor,
    *,
    quant: str,
    activation: str = "silu",
    dtype: torch.dtype = torch.bfloat16,
    zero_points: Tensor | None = None,
    global_scales: Tensor | None = None,
    source: str = "rows",
    cache_dir: str | None = None,
) -> Tensor:
    """Packs any number of experts' `gate_up` or `down` matrices, on the current stream.

    The manual's page on fused_moe gives each source's arrays. `cache_dir` keeps the compiled
    kernels, in place of the daemon's folder.
    """
    require_choice("matrix", matrix, MATRICES)
    require_choice("quant", quant, FOUR_BIT)
    require_choice("source", source, SOURCES if quant.startswith("int4") else SOURCES[:1])
    require_choice("dtype", dtype, DTYPES)
    experts, rows, columns = _matrix_sizes(codes, source)
    halves = 2 if matrix == "gate_up" and activation != "relu2" else 1
    if rows % (halves * size_unit(quant)) or columns % size_unit(quant):
        raise InvalidError(
            f"with {quant}, hidden and intermediate must be multiples of {size_unit(quant)}, "
            f"and this {matrix} is {rows} x {columns}"
        )

    def by_group(count: int) -> tuple[int, ...]:
        groups = columns // FOUR_BIT[quant]
        return (experts, count, groups) if source == "rows" else (experts, groups, count)

    require_dense("scales", scales, by_group(rows), _scale_dtype(scales, quant, dtype), codes)
    if zero_points is not None:
        require_dense("zero_points", zero_points, by_group(rows // 8), torch.int32, codes)
    if quant == "nvfp4":
        if global_scales is not None and global_scales.numel() == experts:
            global_scales = global_scales.reshape(experts, 1).repeat(1, halves)
        require_dense("global_scales", global_scales, (experts, halves), torch.float32, codes)

    has_zeros = zero_points is not None
    hidden, inner = (columns, rows // halves) if matrix == "gate_up" else (rows, columns)
    axes = dict(experts=experts, hidden=hidden, intermediate=inner, dtype=DTYPES[dtype])
    plan = _plan(
        codes.device, cache_dir, **axes, activation=activation, quant=quant, zero_points=+has_zeros
    )
    sizes = packed_sizes(experts, rows, columns, quant, has_zeros)
    packed = torch.empty(sizes, dtype=torch.uint8, device=codes.device)
    arrays = codes, scales, zero_points, global_scales, packed
    arguments = PackArguments(
        ctypes.sizeof(PackArguments),
        *(LAYOUT, MATRICES.index(matrix), SOURCES.index(source), experts),
        *(None if array is None else array.data_ptr() for array in arrays),
    )
    plan.launch(arguments, 0, 0, torch.cuda.current_stream(codes.device).cuda_stream)
    return packed
