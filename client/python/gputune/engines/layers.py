"""An engine's MoE layers, their kinds, and what each kind runs at each number of tokens."""

import bisect
import collections
import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gputune.client import Value
from gputune.engines import log
from gputune.errors import Error, InvalidError
from gputune.ops.moe import Experts
from gputune.ops.runtime import DTYPES

Values = dict[str, Value]
Call = dict[str, Any]  # the engine's arguments, by name


class EngineInfo(NamedTuple):
    name: str  # as in the op NAME_moe
    title: str
    release: str
    has_triton_kernel: bool = True


class Choice(NamedTuple):
    """What runs for up to `tokens` tokens. A config of None is that kernel's default."""

    tokens: int
    ours: bool
    our_config: Values | None = None
    triton_config: Values | None = None


# Runs the layer as the adapter would serve it: (choice, x, expert ids, expert weights) to output.
Trial = Callable[[Choice, Tensor, Tensor, Tensor], Tensor]


def shape_text(shape: Mapping[str, object]) -> str:
    return " ".join(f"{axis}={value}" for axis, value in shape.items())


def _spans(choices: Sequence[Choice], ours: bool) -> str:
    spans, first = [], 1
    for side, run in itertools.groupby(choices, lambda choice: choice.ours):
        last = list(run)[-1].tokens
        if side == ours:
            spans.append(f"{first}-{last}" if first < last else str(last))
        first = last + 1
    return ", ".join(spans)


@dataclasses.dataclass(eq=False)
class Kind:
    """Layers that differ only in their weights' values. It holds no tensor."""

    engine: EngineInfo
    device: torch.device
    shape: dict[str, object]  # fused_moe's axes, as far as they are known
    triton_shape: dict[str, object] | None  # None if the engine's op cannot describe it
    refusal: str  # why our kernel cannot run it; "" if it can
    has_fallback: bool = True  # False if the weights are in a layout that only our kernel reads
    layer_count: int = 0
    choices: Sequence[Choice] = ()  # empty until start-up has decided
    _sizes: Sequence[int] = ()

    @property
    def label(self) -> str:
        return f"MoE layers ({shape_text(self.shape)})"

    def adopt(self, choices: Sequence[Choice]) -> None:
        self.choices, self._sizes = choices, [choice.tokens for choice in choices[:-1]]

    def choose(self, tokens: int) -> Choice:
        return self.choices[bisect.bisect_left(self._sizes, tokens)]

    def serve(self, tokens: int, run: Callable[[Choice, Call], Any], call: Call) -> Any:
        """If our kernel or config fails, the engine's own takes over, for this call too."""
        while True:
            choice = self.choose(tokens)
            try:
                return run(choice, call)
            except Exception as cause:
                is_ours = choice.ours or choice.triton_config
                if not is_ours or isinstance(cause, torch.cuda.OutOfMemoryError):
                    raise
                self._abandon(choice, cause)

    def _abandon(self, choice: Choice, cause: Exception) -> None:
        why, title = log.explain(cause), self.engine.title
        if choice.ours:
            log.warn(f"{self.label} are left to {title}, as our kernel failed: {why}")
            self.adopt([other._replace(ours=False) for other in self.choices])
        else:
            log.warn(f"{self.label} take {title}'s own configs, as a tuned one failed: {why}")
            self.adopt([other._replace(triton_config=None) for other in self.choices])

    def summary(self) -> dict[str, Any]:
        tuned = [c.tokens for c in self.choices if (c.our_config if c.ours else c.triton_config)]
        theirs = "Triton kernel" if self.engine.has_triton_kernel else "default"
        kernels = (True, "gputune's kernel"), (False, f"{self.engine.title}'s {theirs}")
        runs = [f"{name} at {at} tokens" for o, name in kernels if (at := _spans(self.choices, o))]
        why = f", as {self.refusal}" if self.refusal else ""
        label = self.label.replace("layers", "layer") if self.layer_count == 1 else self.label
        return {
            "shape": self.shape,
            "layers": self.layer_count,
            "kernels": {c.tokens: "gputune" if c.ours else "triton" for c in self.choices},
            "tuned": tuned,
            "line": f"{self.layer_count} {label}: {' and '.join(runs)}{why}; "
            f"tuned at {len(tuned)} of {len(self.choices)} sizes",
        }


KINDS: dict[tuple[object, ...], Kind] = {}


class Scaling(NamedTuple):
    """How fp8 values share their scales, in the terms of the engines' Triton kernels."""

    block: Sequence[int] | None = None
    per_token: bool = False
    static: bool = False

    def quant(self) -> str:
        """As fused_moe's axis."""
        if not self.block:
            return (
                "fp8_channel" if self.per_token else "fp8_static" if self.static else "fp8_tensor"
            )
        rows, columns = self.block
        if rows != columns:
            raise InvalidError(f"our kernel takes no scales for blocks of {rows}x{columns}")
        return f"fp8_block{rows}"


class Layer:
    """One of the engine's layers. `options` gives `Experts` its own, or raises InvalidError.

    `scaling` is None if the engine's Triton kernel must keep its own configs. `routed_experts` is
    how many the router chooses from.
    """

    def __init__(
        self,
        engine: EngineInfo,
        gate_up: Tensor,
        down: Tensor,
        topk: int,
        dtype: torch.dtype,
        options: Callable[[], Mapping[str, Any]],
        scaling: Scaling | None = None,
        routed_experts: int = 0,
    ) -> None:
        experts, hidden, intermediate = down.shape
        sizes: dict[str, object] = dict(
            experts=experts, topk=topk, hidden=hidden, intermediate=intermediate
        )
        self.dtype, self.routed_experts = dtype, max(routed_experts, experts)
        self.ours: Experts | None = None
        try:
            self.ours = Experts(gate_up, down, topk, dtype=dtype, **options())
            shape, refusal = self.ours.axes, ""
        except Error as cause:
            shape, refusal = {**sizes, "dtype": DTYPES.get(dtype, dtype)}, str(cause)
        stored = {**DTYPES, torch.float8_e4m3fn: "fp8_e4m3"}.get(down.dtype)
        triton_shape: dict[str, object] | None = None
        if scaling and stored:
            block_n, block_k = scaling.block or (0, 0)
            triton_shape = sizes | {
                "dtype": stored,
                "block_n": block_n,
                "block_k": block_k,
                "per_channel_quant": scaling.per_token,
                "gated": gate_up.shape[1] != intermediate,
                "global_experts": routed_experts if routed_experts > experts else 0,
            }
        key = engine, down.device, shape_text(shape), shape_text(triton_shape or {}), refusal
        self.kind = KINDS.setdefault(key, Kind(engine, down.device, shape, triton_shape, refusal))

    def take_defaults(self, choices: Sequence[Choice], cause: Exception) -> list[Choice]:
        """What a kind without a fallback does when a config of ours fails."""
        assert self.ours
        log.warn(f"{self.kind.label} take our default configs: {log.explain(cause)}")
        self.ours.tuned.hold(dict.fromkeys(choice.tokens for choice in choices))
        return [choice._replace(our_config=None) for choice in choices]


def by_kind(layers: Sequence[tuple[Layer, Trial | None]]) -> list[tuple[Layer, Trial | None]]:
    """The first layer of each kind that is still undecided."""
    first: dict[Kind, tuple[Layer, Trial | None]] = {}
    for layer, trial in layers:
        first.setdefault(layer.kind, (layer, trial))
    for kind, count in collections.Counter(layer.kind for layer, _ in layers).items():
        kind.layer_count += count
    return [entry for kind, entry in first.items() if not kind.choices]
