"""Serves the winners of vLLM's Mamba and LoRA kernels, in place of its tables' files."""

import contextlib
import functools
import inspect
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch

from gputune.engines import daemon, gpu, log, ranks
from gputune.engines.imports import replace_function

MAMBA = "vllm.model_executor.layers.mamba.ops.mamba_ssm"
LORA = "vllm.lora.ops.triton_ops.utils"
OPS = {MAMBA: ("vllm_ssu",), LORA: ("vllm_lora_shrink", "vllm_lora_expand")}
TURN_S = 10
FAR = 2  # a winner for a size this many times larger or smaller may lose to vLLM's own choice

Values = Mapping[str, Any]


class Winners:
    """Those of one moment, since a captured graph keeps its config anyway."""

    def __init__(self, rows: list[Values]) -> None:
        self._rows = [row for row in rows if row["served"] and not row.get("partial")]

    def __len__(self) -> int:
        return len(self._rows)

    def near(self, op: str, shape: Values, bucket: str, size: int) -> Values | None:
        fitting = {
            row["shape"][bucket]: row["config"]
            for row in self._rows
            if row["op"] == op and shape.items() <= row["shape"].items()
        }
        nearest = min(sorted(fitting), key=lambda tuned: abs(tuned - size), default=0)
        return fitting[nearest] if nearest and size / FAR <= nearest <= size * FAR else None


def _mamba_config(winners: Winners, call: Values) -> Any:
    # vLLM gives bf16 the configs of fp16.
    dtype = "fp32" if call["cache_dtype"] == "float32" else "fp16"
    shape = {"headdim": call["headdim"], "dstate": call["dstate"], "cache_dtype": dtype}
    config = winners.near("vllm_ssu", shape, "effective_batch", call["batch"] * call["nheads"])
    return config and (config["BLOCK_SIZE_M"], config["num_warps"])


def _lora_config(winners: Winners, dtype: str, call: Values) -> Any:
    shape = {
        "hidden": call["hidden_size"],
        "rank": call["rank"],
        "slices": call["num_slices"],
        "max_loras": call["max_loras"] - 1,  # it counts the base model
        "dtype": dtype,
    }
    if call["op_type"] == "expand":
        shape["add_inputs"] = bool(call.get("add_inputs"))
    config = winners.near(f"vllm_lora_{call['op_type']}", shape, "tokens", call["batch"])
    return config and {"num_ctas": 1, **config}


def _hook(module: Any, name: str, choose: Callable[[Values], Any]) -> None:
    stock = getattr(module, name)
    signature = inspect.signature(stock)

    @functools.cache
    def ours(*args: Any, **named: Any) -> Any:
        with log.survive(f"{name} is left to vLLM"):
            return choose(signature.bind(*args, **named).arguments)

    @functools.wraps(stock)
    def chosen(*args: Any, **named: Any) -> Any:
        return ours(*args, **named) or stock(*args, **named)

    replace_function(module, name, chosen)


def _read(ops: tuple[str, ...], device: torch.device) -> Winners:
    with contextlib.ExitStack() as held:
        source, state = daemon.of_node(), daemon.state_dir()
        if not source and not state.exists():
            return Winners([])
        if not source:
            held.enter_context(ranks.turn(state, time.monotonic() + TURN_S))
            source = held.enter_context(daemon.private(state, gpu.uuid(device)))
        target = gpu.name(device)
        return Winners([row for op in ops for row in source.call("export", op=op, target=target)])


def start(config: Any, model: Any, device: torch.device) -> None:
    """Call it once the model is loaded. It tunes nothing."""
    # Other configs add in another order.
    if getattr(sys.modules.get("vllm.envs"), "VLLM_BATCH_INVARIANT", False):
        return
    mamba = any(type(layer).__name__ == "MambaMixer2" for layer in model.modules())
    for name, used in (MAMBA, mamba), (LORA, config.lora_config):
        if not used or name not in sys.modules:
            continue
        winners = _read(OPS[name], device)
        log.say(
            f"{len(winners)} winners of {' and '.join(OPS[name])}; other sizes are left to vLLM"
        )
        if winners and name == MAMBA:
            _hook(
                sys.modules[name],
                "try_get_optimal_ssm_config",
                functools.partial(_mamba_config, winners),
            )
        elif winners:
            dtype = "bf16" if "bfloat16" in str(config.lora_config.lora_dtype) else "fp16"
            _hook(
                sys.modules[name],
                "get_lora_op_configs",
                functools.partial(_lora_config, winners, dtype),
            )
