"""The SGLang adapter. It takes the layers that SGLang gives to its Triton runner."""

import functools
import inspect
import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from gputune.engines import gpu, log, startup
from gputune.engines.layers import Call, Choice, EngineInfo, Layer, Scaling
from gputune.errors import Error, InvalidError

TRITON = "sglang.srt.layers.moe.moe_runner.triton_utils"
MOST_TOKENS = 8192  # SGLang's chunk of a prompt on an 80 GB GPU

# fused_experts_impl's parameters, by what we do with them.
OPERANDS = "hidden_states", "topk_weights", "topk_ids", "inplace", "filter_expert", "a1_q"
TENSORS = "w1", "w2", "b1", "b2", "w1_scale", "w2_scale", "a1_scale", "a2_scale"
SETTINGS = (
    *("activation", "is_gated", "apply_router_weight_on_input", "routed_scaling_factor"),
    *("gemm1_alpha", "gemm1_limit", "swiglu_limit", "gate_up_interleaved"),
    *("use_fp8_w8a8", "per_channel_quant", "block_shape"),
)
UNSUPPORTED = (
    *("use_int8_w8a8", "use_int8_w8a16", "use_int4_w4a16", "w1_zp", "w2_zp", "w2_block_shape"),
    *("no_combine", "no_combine_keep_router_weight", "defer_sum", "fuse_swiglu_interleaved"),
)


def _activation(call: Call) -> dict[str, Any]:
    name, alpha, limit = call["activation"], call["gemm1_alpha"], call["gemm1_limit"]
    is_plain = alpha is None and limit is None
    if not call["is_gated"]:
        if name == "relu2" and is_plain:
            return {"activation": "relu2"}
    elif name == "silu" and alpha is not None and call["gate_up_interleaved"]:
        return {"activation": "swiglu_oai", "alpha": alpha, "limit": limit}
    elif name == "silu" and is_plain and call["swiglu_limit"] is not None:
        return {"activation": "silu_clamp", "limit": call["swiglu_limit"]}
    elif name in ("silu", "gelu", "gelu_tanh") and is_plain:
        return {"activation": name}
    raise InvalidError(f"our kernel lacks this form of the activation {name}")


def _scaling(call: Call) -> Scaling:
    return Scaling(call["block_shape"], call["per_channel_quant"], call["a1_scale"] is not None)


def _is_deterministic() -> bool:
    return bool(import_module("sglang.srt.batch_invariant_ops").is_batch_invariant_mode_enabled())


def _options(call: Call) -> dict[str, Any]:
    if _is_deterministic():
        raise InvalidError("deterministic inference is on")
    for name in UNSUPPORTED:
        if call[name] is not None and call[name] is not False:
            raise InvalidError(f"our kernel has no {name}")
    options = _activation(call) | {
        "gate_up_bias": call["b1"],
        "down_bias": call["b2"],
        "weight_on_input": call["apply_router_weight_on_input"],
    }
    if call["use_fp8_w8a8"]:
        quant = _scaling(call).quant()
        options |= {
            "quant": quant,
            "gate_up_scales": call["w1_scale"],
            "down_scales": call["w2_scale"],
        }
        if quant == "fp8_static":  # with blocks, a1_scale belongs to a quantised copy of x
            options |= {"input_scale": call["a1_scale"], "activation_scale": call["a2_scale"]}
    return options


class _Adapter:
    def __init__(self, fused_experts_impl: Callable[..., Tensor]) -> None:
        self._triton: Callable[..., Tensor] = inspect.unwrap(fused_experts_impl)
        parameters = inspect.signature(self._triton).parameters
        versions = (f"{name} {import_module(name).__version__}" for name in ("sglang", "triton"))
        self._engine = EngineInfo("sglang", "SGLang", ", ".join(versions))
        if odd := set(parameters) ^ {*OPERANDS, *TENSORS, *SETTINGS, *UNSUPPORTED}:
            raise Error(f"its fused_experts_impl differs from 1.0's in {', '.join(sorted(odd))}")
        self.defaults = {name: parameter.default for name, parameter in parameters.items()}
        self._override = import_module(TRITON).override_config
        self._layers = WeakIdKeyDictionary()  # weights that SGLang replaces must not stay alive

    def bind(self, call: Call, topk: int, dtype: torch.dtype, routed_experts: int = 0) -> Layer:
        """A call says all about its layer, and its weights tell the layers apart."""
        w1, w2 = call["w1"], call["w2"]
        settings = [call[name] for name in SETTINGS]
        modes = call["no_combine"], call["defer_sum"]
        bound_to = w1.data_ptr(), w2.data_ptr(), topk, dtype, settings, modes
        known: tuple[object, Layer] | None = self._layers.get(w1)
        if known is None or known[0] != bound_to:
            keeps_configs = call["fuse_swiglu_interleaved"] or _is_deterministic()
            scaling = None if keeps_configs else _scaling(call)
            options = functools.partial(_options, call)
            weights = w1.detach(), w2
            layer = Layer(self._engine, *weights, topk, dtype, options, scaling, routed_experts)
            known = self._layers[w1] = bound_to, layer
        return known[1]

    def run(self, layer: Layer, choice: Choice, call: Call) -> Tensor:
        if choice.ours:
            assert layer.ours
            x, scale = call["hidden_states"], call["routed_scaling_factor"]
            return layer.ours(
                x,
                call["topk_ids"],
                call["topk_weights"],
                out=x if call["inplace"] else None,
                output_scale=1.0 if scale is None else scale,
            )
        if not choice.triton_config:
            return self._triton(**call)
        with self._override(dict(choice.triton_config)):
            return self._triton(**call)

    def serve(self, *args: Any, **named: Any) -> Tensor:
        call = self.defaults | dict(zip(self.defaults, args, strict=False)) | named
        tokens, topk = call["topk_ids"].shape
        layer = self.bind(call, topk, call["hidden_states"].dtype)
        if not layer.kind.choices:
            startup.start([(layer, None)], MOST_TOKENS, may_wait=False)
        output: Tensor = layer.kind.serve(tokens, functools.partial(self.run, layer), call)
        return output

    def describe(self, module: Any) -> startup.Entry:
        """From the call that SGLang's Triton runner will make for this FusedMoE."""
        config, info = module.moe_runner_config, module.quant_method.get_triton_quant_info(module)
        call = self.defaults | {
            name: getattr(source, name)
            for source in (config, info)
            for name in (*TENSORS, *SETTINGS, *UNSUPPORTED)
            if hasattr(source, name)
        }
        call |= {
            "w1": info.w13_weight,
            "w2": info.w2_weight,
            "b1": info.b13,
            "w1_scale": info.w13_scale,
            "a1_scale": info.a13_scale,
            "gemm1_limit": config.gemm1_clamp_limit,
            "filter_expert": config.num_experts != config.num_local_experts,
            "inplace": True,  # otherwise the output may be registered with all ranks
        }
        layer = self.bind(call, config.top_k, config.params_dtype, config.num_experts)

        def trial(choice: Choice, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
            operands = {"hidden_states": x.clone(), "topk_ids": ids, "topk_weights": weights}
            return self.run(layer, choice, call | operands)

        return layer, trial


@functools.cache
def _adapter() -> _Adapter | None:
    with log.survive("MoE layers are left to SGLang"):
        if not gpu.is_nvidia(gpu.current()):
            raise Error("this is no NVIDIA GPU")
        return _Adapter(import_module(f"{TRITON}.fused_moe").fused_experts_impl)
    return None


def _serve(original: Callable[..., Tensor], *args: Any, **named: Any) -> Tensor:
    adapter = _adapter()
    return (adapter.serve if adapter else original)(*args, **named)


def start(model: torch.nn.Module, most_tokens: int, launch: str | None = None) -> None:
    adapter, layers = _adapter(), []
    for module in model.modules():
        is_moe = hasattr(module, "moe_runner_config") and hasattr(module, "quant_method")
        if not adapter or not is_moe:
            continue
        backend = getattr(getattr(module, "runner", None), "runner_backend", None)
        if backend is not None and backend.is_triton():
            with log.survive("some MoE layers are not tuned"):
                layers.append(adapter.describe(module))
        else:
            runner = getattr(backend, "value", "own")
            log.say(f"MoE layers are left to SGLang's {runner} runner: we replace only Triton's")
    startup.start(layers, most_tokens, launch)


def _start_runner(_: object, runner: Any, *__: object, **___: object) -> None:
    """The weights are final by now, and the KV cache is not sized yet."""
    with log.survive("MoE layers are not tuned"):
        # All ranks have one parent. A container may give it the same pid at each start.
        started = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[19]
        chunk = import_module("sglang.srt.runtime_context").get_schedule().chunked_prefill_size or 0
        launch = f"{os.getppid()} {started} {runner.dist_port}"
        start(runner.model, chunk if chunk > 0 else MOST_TOKENS, launch)


def register() -> None:
    # This function runs inside SGLang's custom ops, where torch.compile does not look.
    HookRegistry.register(f"{TRITON}.fused_moe.fused_experts_impl", _serve, HookType.AROUND)
    runner = "sglang.srt.model_executor.model_runner.ModelRunner"
    HookRegistry.register(f"{runner}.initialize", _start_runner, HookType.AFTER)
