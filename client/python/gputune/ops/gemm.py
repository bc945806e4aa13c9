"""gemm_add."""

from ctypes import c_int64, c_void_p

import torch
from torch import Tensor

from gputune.client import Table
from gputune.errors import InvalidError
from gputune.ops.runtime import DTYPES, TunedOp, launch, register, require, tuned_op
from gputune.plans import Arguments

FACTOR_DTYPES = DTYPES | {torch.int8: "int8"}
ALIGNMENT = 16


class GemmAddArguments(Arguments):
    function = "gputune_gemm_add"
    _fields_ = [("m", c_int64), ("a", c_void_p), ("b", c_void_p), ("c", c_void_p), ("d", c_void_p)]


def _check_b(b: Tensor) -> None:
    if b.dim() not in (2, 3) or b.dtype not in FACTOR_DTYPES:
        raise InvalidError(
            "b must be [n, k] or [batch, n, k] in bfloat16, float16 or int8, "
            f"not {list(b.shape)} in {b.dtype}"
        )


def _tuned(b: Tensor) -> TunedOp:
    batch = b.shape[0] if b.dim() == 3 else 1
    n, k = b.shape[-2:]
    return tuned_op("gemm_add", "m", b.device, batch=batch, n=n, k=k, dtype=FACTOR_DTYPES[b.dtype])


def _empty_output(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    _check_b(b)
    *batch, n, k = b.shape
    start = "[batch, m" if batch else "[m"
    if a.dim() != b.dim():
        raise InvalidError(f"a must be {start}, k], not {list(a.shape)}")
    require("a", a, (*batch, a.shape[-2], k), f"{start}, k]", b.device)
    require("c", c, (*batch, a.shape[-2], n), f"{start}, n]", b.device)
    if a.dtype != b.dtype:
        raise InvalidError(f"a and b must have one dtype, not {a.dtype} and {b.dtype}")
    sums = torch.int32 if b.dtype == torch.int8 else torch.float32
    if c.dtype != sums:
        raise InvalidError(f"with a and b in {b.dtype}, c must be {sums}, not {c.dtype}")
    if not b.is_contiguous():
        raise InvalidError("b must be contiguous: call .contiguous() once, on load")
    return c.new_empty(c.shape)


def _dense(tensor: Tensor) -> Tensor:
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % ALIGNMENT else tensor


def _run(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    d = _empty_output(a, b, c)
    if d.numel() > 0:
        m = a.shape[-2]
        plan = _tuned(b).plan(m)
        tensors = _dense(a), b, _dense(c), d
        launch(plan, GemmAddArguments(m, *(tensor.data_ptr() for tensor in tensors)), d.device)
    return d


register("gemm_add(Tensor a, Tensor b, Tensor c) -> Tensor", _run, _empty_output)


def gemm_add(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """`a @ b.mT + c`, with the tuned config if there is one. Forward only.

    a is [m, k], b is [n, k] and c is [m, n], or all three have a batch dimension in front. c and
    the result are float32 for bfloat16 or float16 factors, and int32 for int8.
    """
    d: Tensor = torch.ops.gputune.gemm_add(a, b, c)
    return d


def gemm_add_table(b: Tensor) -> Table:
    """The table that `gemm_add` consults for these weights, for `tune` and `explain`."""
    _check_b(b)
    return _tuned(b).table
