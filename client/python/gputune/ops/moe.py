"""fused_moe."""

import ctypes
from ctypes import c_float, c_int64, c_size_t, c_void_p
from typing import Any

import torch
from torch import Tensor

from gputune.client import Table
from gputune.errors import InvalidError
from gputune.ops.moe_packing import FOUR_BIT, STRIP_ROWS, packed_sizes, size_unit
from gputune.ops.runtime import (
    DTYPES,
    TunedOp,
    launch,
    register,
    require,
    require_choice,
    require_dense,
    tuned_op,
)
from gputune.plans import Arguments

ACTIVATIONS = "silu", "gelu", "gelu_tanh", "relu2", "silu_clamp", "swiglu_oai"
BLOCKS = {"fp8_block128": 128, "fp8_block64": 64, "fp8_block32": 32}
QUANTS = "none", *BLOCKS, "fp8_tensor", "fp8_static", "fp8_channel", *FOUR_BIT
OPTIONAL_TENSORS = (
    "expert_map",
    "gate_up_bias",
    "down_bias",
    "gate_up_scales",
    "down_scales",
    "input_scale",
    "activation_scale",
)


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


class FusedMoeExArguments(Arguments):
    function = "gputune_fused_moe_ex"
    _fields_ = [
        ("size", c_size_t),
        ("layer", FusedMoeArguments),
        *((name, c_void_p) for name in OPTIONAL_TENSORS),
        ("alpha", c_float),
        ("limit", c_float),
        ("output_scale", c_float),
    ]


def _scale_sizes(weights: Tensor, quant: str) -> tuple[int, ...]:
    experts, rows, columns = weights.shape
    unit = BLOCKS.get(quant, 32)
    if columns % unit:
        raise InvalidError(f"with {quant}, hidden and intermediate must be multiples of {unit}")
    if quant in BLOCKS:
        return experts, rows // unit, columns // unit
    return (experts, rows) if quant == "fp8_channel" else (experts,)


def _packed_layer_sizes(
    gate_up: Tensor, down: Tensor, halves: int, quant: str, zero_points: bool
) -> tuple[int, int, int]:
    advice = f"with {quant}, gate_up and down must come from gputune.ops.moe_packing.pack"
    if gate_up.dim() != 3 or down.dim() != 3:
        raise InvalidError(advice)
    experts, rows, hidden = len(down), STRIP_ROWS * gate_up.shape[1], STRIP_ROWS * down.shape[1]
    inner = rows // halves
    for packed, sizes in (gate_up, (rows, hidden)), (down, (hidden, inner)):
        if (
            packed.shape != packed_sizes(experts, *sizes, quant, zero_points)
            or packed.dtype != torch.uint8
            or sizes[1] % size_unit(quant)
        ):
            raise InvalidError(f"{advice}, with the same quant, activation and zero points")
    require_dense("gate_up", gate_up, gate_up.shape, torch.uint8, gate_up)
    require_dense("down", down, down.shape, torch.uint8, gate_up)
    return experts, hidden, inner


def _layer_sizes(
    gate_up: Tensor, down: Tensor, activation: str, quant: str, zero_points: bool
) -> tuple[int, int, int]:
    """Checks the weights, and gives experts, hidden and intermediate."""
    require_choice("activation", activation, ACTIVATIONS)
    require_choice("quant", quant, QUANTS)
    if zero_points and not quant.startswith("int4"):
        raise InvalidError(f"zero_points applies only to int4, not to quant={quant}")
    halves = 1 if activation == "relu2" else 2
    if quant in FOUR_BIT:
        return _packed_layer_sizes(gate_up, down, halves, quant, zero_points)
    _check_gate_up(gate_up, quant)
    experts, rows, hidden = gate_up.shape
    inner, device = rows // halves, gate_up.device
    require("gate_up", gate_up, (experts, halves * inner, hidden), "[E, 2 * I, H]", device)
    require("down", down, (experts, hidden, inner), "[experts, hidden, intermediate]", device)
    if gate_up.dtype != down.dtype:
        raise InvalidError(
            f"gate_up and down must have one dtype, not {gate_up.dtype}, {down.dtype}"
        )
    if not (gate_up.is_contiguous() and down.is_contiguous()):
        raise InvalidError("gate_up and down must be contiguous: call .contiguous() once, on load")
    return experts, hidden, inner


def _check_gate_up(gate_up: Tensor, quant: str = "none") -> None:
    dtypes = list(DTYPES) if quant == "none" else [torch.float8_e4m3fn]
    if gate_up.dim() != 3 or gate_up.dtype not in dtypes:
        names = " or ".join(str(dtype).removeprefix("torch.") for dtype in dtypes)
        raise InvalidError(
            f"gate_up must be [experts, 2 * intermediate, hidden] in {names}, "
            f"not {list(gate_up.shape)} in {gate_up.dtype}"
        )


class Experts:
    """One layer's weights, as the engine holds them, checked once. Call it to run the layer.

    `dtype` is that of the input and output. By default it is 16-bit weights', or else bfloat16;
    int4 has no default. The manual's page on fused_moe gives the other arguments' layouts.
    """

    def __init__(
        self,
        gate_up: Tensor,
        down: Tensor,
        topk: int,
        *,
        dtype: torch.dtype | None = None,
        activation: str = "silu",
        alpha: float = 1.702,
        limit: float = 7.0,
        gate_up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
        weight_on_input: bool = False,
        expert_map: Tensor | None = None,
        global_experts: int = 0,
        quant: str = "none",
        e8m0: bool = False,
        gate_up_scales: Tensor | None = None,
        down_scales: Tensor | None = None,
        input_scale: Tensor | None = None,
        activation_scale: Tensor | None = None,
        any_order: bool = False,
        zero_points: bool = False,
    ) -> None:
        experts, hidden, inner = _layer_sizes(gate_up, down, activation, quant, zero_points)
        self.hidden = hidden
        self.gate_up, self.down, self.topk = gate_up, down, topk
        self.alpha, self.limit = alpha, limit
        if dtype is None and quant.startswith("int4"):
            raise InvalidError("int4 weights need dtype, which is that of the scales in them")
        self.dtype = dtype or (gate_up.dtype if quant == "none" else torch.bfloat16)
        if self.dtype not in (DTYPES if quant != "none" else [gate_up.dtype]):
            raise InvalidError(f"weights in {gate_up.dtype} cannot take x in {self.dtype}")
        if not limit > 0:
            raise InvalidError(f"limit must be positive, not {limit}")
        if expert_map is not None:
            global_experts = global_experts or len(expert_map)
        bias = gate_up_bias is not None or down_bias is not None
        self.axes: dict[str, object] = dict(
            experts=experts, topk=topk, hidden=hidden, intermediate=inner, dtype=DTYPES[self.dtype]
        )
        # Axes at their defaults stay out, so that a daemon from before they existed still answers.
        others = dict(
            activation=activation,
            bias=int(bias),
            weight_on_input=int(weight_on_input),
            global_experts=global_experts,
            quant=quant,
            e8m0=int(e8m0),
            any_order=int(any_order),
            zero_points=int(zero_points),
        )
        self.axes |= {name: v for name, v in others.items() if v not in (0, "silu", "none")}

        wanted: dict[str, tuple[tuple[int, ...], torch.dtype]] = {}
        if global_experts:
            wanted["expert_map"] = (global_experts,), torch.int32
        up_rows = inner if activation == "relu2" else 2 * inner
        for name, weights, rows in ("gate_up", gate_up, up_rows), ("down", down, hidden):
            if bias:
                wanted[f"{name}_bias"] = (experts, rows), self.dtype
            if quant.startswith("fp8"):
                wanted[f"{name}_scales"] = _scale_sizes(weights, quant), torch.float32
        if quant == "fp8_static":
            wanted["input_scale"] = wanted["activation_scale"] = (), torch.float32
        self.tensors = (
            *(expert_map, gate_up_bias, down_bias),
            *(gate_up_scales, down_scales, input_scale, activation_scale),
        )
        for name, tensor in zip(OPTIONAL_TENSORS, self.tensors, strict=True):
            if name in wanted:
                require_dense(name, tensor, *wanted[name], gate_up)
            elif tensor is not None:
                raise InvalidError(f"a layer with quant={quant} has no use for {name}")

    @property
    def tuned(self) -> TunedOp:
        return tuned_op("fused_moe", "tokens", self.gate_up.device, **self.axes)

    def workspace_bytes(self, tokens: int) -> int:
        return self.tuned.plan(max(tokens, 1)).workspace_bytes

    def check_call(self, x: Tensor, ids: Tensor, weights: Tensor) -> None:
        _check_ids(ids)
        tokens, device = ids.shape[0], self.gate_up.device
        require("x", x, (tokens, self.hidden), "[tokens, hidden]", device)
        require("expert_ids", ids, (tokens, self.topk), "[tokens, topk]", device)
        require("expert_weights", weights, (tokens, self.topk), "[tokens, topk]", device)
        if x.dtype != self.dtype:
            raise InvalidError(f"x and the layer must have one dtype, not {x.dtype}, {self.dtype}")

    def arguments(
        self, x: Tensor, ids: Tensor, weights: Tensor, out: Tensor, output_scale: float = 1.0
    ) -> FusedMoeExArguments:
        """For a `Plan`, from contiguous tensors with int32 ids and float32 weights."""
        layer = x, ids, weights, self.gate_up, self.down, out
        return FusedMoeExArguments(
            ctypes.sizeof(FusedMoeExArguments),
            (len(x), *(tensor.data_ptr() for tensor in layer)),
            *(None if tensor is None else tensor.data_ptr() for tensor in self.tensors),
            self.alpha,
            self.limit,
            output_scale,
        )

    def __call__(
        self,
        x: Tensor,
        expert_ids: Tensor,
        expert_weights: Tensor,
        *,
        out: Tensor | None = None,
        workspace: Tensor | None = None,
        output_scale: float = 1.0,
    ) -> Tensor:
        """`out` may be `x`. `workspace` is any contiguous tensor of `workspace_bytes` or more."""
        self.check_call(x, expert_ids, expert_weights)
        if out is None:
            out = x.new_empty(x.shape)
        else:
            require_dense("out", out, x.shape, x.dtype, x)
        if len(x) == 0 or output_scale == 0:
            return out.zero_()
        dense = x.contiguous(), expert_ids.int().contiguous(), expert_weights.float().contiguous()
        plan, arguments = self.tuned.plan(len(x)), self.arguments(*dense, out, output_scale)
        launch(plan, arguments, x.device, workspace)
        return out


def _check_ids(ids: Tensor) -> None:
    if ids.dim() != 2 or ids.dtype not in (torch.int32, torch.int64):
        raise InvalidError(
            "expert_ids must be [tokens, topk] in int32 or int64, "
            f"not {list(ids.shape)} in {ids.dtype}"
        )


def _experts(x: Tensor, ids: Tensor, gate_up: Tensor, down: Tensor, **options: Any) -> Experts:
    _check_ids(ids)
    if options.get("quant", "none") != "none":
        options["dtype"] = x.dtype
    return Experts(gate_up, down, ids.shape[1], **options)


def _run(
    x: Tensor, ids: Tensor, weights: Tensor, gate_up: Tensor, down: Tensor, **options: Any
) -> Tensor:
    return _experts(x, ids, gate_up, down, **options)(x, ids, weights)


def _empty_output(
    x: Tensor, ids: Tensor, weights: Tensor, gate_up: Tensor, down: Tensor, **options: Any
) -> Tensor:
    _experts(x, ids, gate_up, down, **options).check_call(x, ids, weights)
    return x.new_empty(x.shape)


register(
    "fused_moe(Tensor x, Tensor expert_ids, Tensor expert_weights, Tensor gate_up, Tensor down, *, "
    'str activation="silu", float alpha=1.702, float limit=7.0, bool weight_on_input=False, '
    'str quant="none", bool e8m0=False, '
    + ", ".join(f"Tensor? {name}=None" for name in OPTIONAL_TENSORS)
    + ", bool any_order=False, bool zero_points=False) -> Tensor",
    _run,
    _empty_output,
)


def fused_moe(
    x: Tensor,
    expert_ids: Tensor,
    expert_weights: Tensor,
    gate_up: Tensor,
    down: Tensor,
    **options: Any,
) -> Tensor:
    """A MoE layer, with the tuned config if there is one. Forward only.

    x is [tokens, hidden]; expert_ids and expert_weights are [tokens, topk]; gate_up is
    [experts, 2 * intermediate, hidden], gate rows first; down is [experts, hidden, intermediate].
    The options are those of `Experts`, less `dtype` and `global_experts`, which follow from them.
    """
    output: Tensor = torch.ops.gputune.fused_moe(
        x, expert_ids, expert_weights, gate_up, down, **options
    )
    return output


def _tuned(gate_up: Tensor, topk: int) -> TunedOp:
    experts, rows, hidden = gate_up.shape
    axes = dict(experts=experts, topk=topk, hidden=hidden, intermediate=rows // 2)
    return tuned_op("fused_moe", "tokens", gate_up.device, **axes, dtype=DTYPES[gate_up.dtype])


def fused_moe_table(gate_up: Tensor, topk: int) -> Table:
    """The table that `fused_moe` consults for these weights with no options, for `tune` and
    `explain`. With options, it is `Experts(...).tuned.table`."""
    _check_gate_up(gate_up)
    return _tuned(gate_up, topk).table
