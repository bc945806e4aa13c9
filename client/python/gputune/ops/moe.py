"""fused_moe."""

from ctypes import c_int64, c_void_p

import torch
from torch import Tensor

from gputune.client import Table
from gputune.errors import InvalidError
from gputune.ops.runtime import DTYPES, TunedOp, launch, register, require, tuned_op
from gputune.plans import Arguments


class FusedMoeArguments(Arguments):
    function = "gputune_fused_moe"
    _fields_ = [
        ("tokens", c_int64),
        ("input", c_void_p),
        ("expert_ids", c_void_p),
        ("expert_weights", c_void_p),
        ("gate_up", c_void_p),
        ("down", c_void_p),
        ("output", c_void_p),
    ]


def _check_gate_up(gate_up: Tensor) -> None:
    if gate_up.dim() != 3 or gate_up.dtype not in DTYPES:
        raise InvalidError(
            "gate_up must be [experts, 2 * intermediate, hidden] in bfloat16 or float16, "
            f"not {list(gate_up.shape)} in {gate_up.dtype}"
        )


def _tuned(gate_up: Tensor, topk: int) -> TunedOp:
    experts, rows, hidden = gate_up.shape
    return tuned_op(
        "fused_moe",
        "tokens",
        gate_up.device,
        experts=experts,
        topk=topk,
        hidden=hidden,
        intermediate=rows // 2,
        dtype=DTYPES[gate_up.dtype],
    )


def _empty_output(x: Tensor, ids: Tensor, weights: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    _check_gate_up(gate_up)
    if ids.dim() != 2 or ids.dtype not in (torch.int32, torch.int64):
        raise InvalidError(
            "expert_ids must be [tokens, topk] in int32 or int64, "
            f"not {list(ids.shape)} in {ids.dtype}"
        )
    (experts, rows, hidden), (tokens, topk), device = gate_up.shape, ids.shape, gate_up.device
    inner = rows // 2
    require("gate_up", gate_up, (experts, 2 * inner, hidden), "[E, 2 * I, H]", device)
    require("down", down, (experts, hidden, inner), "[experts, hidden, intermediate]", device)
    require("x", x, (tokens, hidden), "[tokens, hidden]", device)
    require("expert_ids", ids, (tokens, topk), "[tokens, topk]", device)
    require("expert_weights", weights, (tokens, topk), "[tokens, topk]", device)
    if not x.dtype == gate_up.dtype == down.dtype:
        raise InvalidError(
            f"x, gate_up and down must have one dtype, not {x.dtype}, {gate_up.dtype}, {down.dtype}"
        )
    if not (gate_up.is_contiguous() and down.is_contiguous()):
        raise InvalidError("gate_up and down must be contiguous: call .contiguous() once, on load")
    return x.new_empty((tokens, hidden))


def _run(x: Tensor, ids: Tensor, weights: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    output = _empty_output(x, ids, weights, gate_up, down)
    tokens, topk = ids.shape
    if tokens > 0:
        plan = _tuned(gate_up, topk).plan(tokens)
        dense = x.contiguous(), ids.int().contiguous(), weights.float().contiguous()
        addresses = (tensor.data_ptr() for tensor in (*dense, gate_up, down, output))
        launch(plan, FusedMoeArguments(tokens, *addresses), x.device)
    return output


register(
    "fused_moe(Tensor x, Tensor expert_ids, Tensor expert_weights, Tensor gate_up, Tensor down)"
    " -> Tensor",
    _run,
    _empty_output,
)


def fused_moe(
    x: Tensor, expert_ids: Tensor, expert_weights: Tensor, gate_up: Tensor, down: Tensor
) -> Tensor:
    """A SiLU-gated MoE layer, with the tuned config if there is one. Forward only.

    x is [tokens, hidden]; expert_ids and expert_weights are [tokens, topk]; gate_up is
    [experts, 2 * intermediate, hidden], gate rows first; down is [experts, hidden, intermediate].
    """
    output: Tensor = torch.ops.gputune.fused_moe(x, expert_ids, expert_weights, gate_up, down)
    return output


def fused_moe_table(gate_up: Tensor, topk: int) -> Table:
    """The table that `fused_moe` consults for these weights, for `tune` and `explain`."""
    _check_gate_up(gate_up)
    return _tuned(gate_up, topk).table
