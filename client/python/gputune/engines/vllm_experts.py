"""vLLM's Triton experts, with our kernel or our configs wherever they are faster.

To vLLM this is its Triton back end, so weights stay in the layout that both kernels take.
"""

import functools
import inspect
import math
from typing import Any

import torch
import triton
import vllm
from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.fused_moe import RoutedExperts, override_config
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.layers.fused_moe.modular_kernel import FusedMoEActivationFormat
from vllm.utils.deep_gemm import is_deep_gemm_e8m0_used

from gputune.engines import gpu, log, startup
from gputune.engines.layers import Choice, EngineInfo, Layer, Scaling
from gputune.errors import Error, InvalidError
from gputune.ops.runtime import DTYPES
from gputune.plans import kernel_hash

ENGINE = EngineInfo("vllm", "vLLM", f"vLLM {vllm.__version__}, Triton {triton.__version__}")
ACTIVATIONS = {
    "silu": "silu",
    "gelu": "gelu",
    "gelu_tanh": "gelu_tanh",
    "relu2_no_mul": "relu2",
    "swigluoai": "swiglu_oai",
}
Shapes = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]


def refusal_of(config: Any, quantised: bool) -> str:
    """What rules our kernel out before there are weights to look at."""
    parallel = config.moe_parallel_config
    unit = 32 if quantised else 8
    if config.activation.value not in ACTIVATIONS:
        return f"our kernel lacks the activation {config.activation.value}"
    if config.in_dtype not in DTYPES:
        return f"our kernel takes no {config.in_dtype}"
    if config.hidden_dim % unit or config.intermediate_size_per_partition % unit:
        return f"our kernel needs sizes in multiples of {unit}"
    if config.is_lora_enabled:
        return "our kernel takes no LoRA"
    if envs.VLLM_BATCH_INVARIANT:
        return "VLLM_BATCH_INVARIANT is set"
    if parallel.use_all2all_kernels and (quantised or not parallel.use_ag_rs_all2all_kernels):
        return f"our kernel does not take its input from {parallel.all2all_backend}"
    if quantised and not gpu.is_hopper(gpu.current()):
        return "our kernel needs Hopper for fp8"
    return ""


def _reason_to_leave(config: Any, weight_key: Any, activation_key: Any) -> str:
    """For a layer to which vLLM gave another back end than Triton."""
    if config.moe_backend != "auto":
        return f"--moe-backend {config.moe_backend} was asked for"
    if not gpu.is_hopper(gpu.current()):
        return "only on Hopper do we replace another back end than Triton"
    if refusal := refusal_of(config, weight_key is not None):
        return refusal
    kernel_hash("fused_moe")  # raises if our kernels are not installed
    supported, why = TritonExperts.is_supported_config(
        TritonExperts, config, weight_key, activation_key, FusedMoEActivationFormat.Standard
    )
    return "" if supported else f"the Triton {why}"


def knows_apply() -> bool:
    return list(inspect.signature(TritonExperts.apply).parameters) == APPLY_PARAMETERS


def select(
    stock: tuple[Any, Any],
    config: Any = None,
    weight_key: Any = None,
    activation_key: Any = None,
    *_: object,
    moe_config: Any = None,
    **__: object,
) -> tuple[Any, Any]:
    """The back end and experts class to use in place of `stock`, given the oracles' arguments."""
    backend, experts_class = stock
    if experts_class is None or experts_class.__name__ == "RequantizationSourceExperts":
        return stock  # nothing will run in this format
    if not knows_apply():
        raise Error(f"{ENGINE.release} calls its experts in a way that we do not know")
    if not gpu.is_nvidia(gpu.current()):
        raise Error("this is no NVIDIA GPU")
    if experts_class is not TritonExperts and (
        why := _reason_to_leave(config or moe_config, weight_key, activation_key)
    ):
        log.say(f"MoE layers are left to vLLM's {experts_class.__name__}: {why}")
        return stock
    return type(backend).TRITON, GputuneExperts


class GputuneExperts(TritonExperts):
    def __init__(self, moe_config: Any, quant_config: Any, **named: Any) -> None:
        self._refusal = refusal_of(moe_config, quant_config.quant_dtype is not None)
        self._layer: Layer | None = None
        self._bound_to: tuple[object, ...] = ()
        self._shapes: dict[int, Shapes] = {}
        super().__init__(moe_config, quant_config, **named)

    @property
    def expects_unquantized_inputs(self) -> bool:
        """Our kernel quantises as it gathers. Triton's `apply` then does it for itself."""
        ours = not self._refusal and self.quant_config.use_fp8_w8a8
        return bool(ours or super().expects_unquantized_inputs)

    def _scaling(self) -> Scaling:
        return Scaling(self.block_shape, self.per_act_token_quant, self.a1_scale is not None)

    def _options(self, w1: Tensor, activation: Any, expert_map: Tensor | None) -> dict[str, Any]:
        if self._refusal:
            raise InvalidError(self._refusal)
        if getattr(w1, "_vllm_is_uva_offloaded", False):
            raise InvalidError("the weights are offloaded to the host")
        if getattr(self, "post_gemm2_hook", None):
            raise InvalidError("the model needs each expert's output before the sum")
        if activation.value not in ACTIVATIONS:
            raise InvalidError(f"our kernel lacks the activation {activation.value}")
        options = {
            "activation": ACTIVATIONS[activation.value],
            "gate_up_bias": self.w1_bias,
            "down_bias": self.w2_bias,
            "expert_map": expert_map,
        }
        limit = self.quant_config.gemm1_clamp_limit
        if hasattr(self, "activation_config"):  # from 0.35, which also looks in the layer's config
            limit = self.activation_config.clamp_limit
        if activation.value == "silu" and limit is not None:
            options |= {"activation": "silu_clamp", "limit": float(limit)}
        if self.quant_config.use_fp8_w8a8:
            options |= {
                "quant": self._scaling().quant(),
                "e8m0": bool(self.block_shape) and is_deep_gemm_e8m0_used(),
                "gate_up_scales": self.w1_scale,
                "down_scales": self.w2_scale,
                "input_scale": self.a1_scale,
                "activation_scale": self.a2_scale,
            }
        return options

    def bind(
        self, w1: Tensor, w2: Tensor, topk: int, activation: Any, expert_map: Tensor | None
    ) -> Layer:
        """Anew whenever the tensors have moved, as after a reload of the weights."""
        bound_to = w1.data_ptr(), w2.data_ptr(), topk, id(expert_map)
        if self._layer is None or bound_to != self._bound_to:
            self._layer = Layer(
                ENGINE,
                w1,
                w2,
                topk,
                self.moe_config.in_dtype,
                functools.partial(self._options, w1, activation, expert_map),
                None if envs.VLLM_BATCH_INVARIANT else self._scaling(),
                0 if expert_map is None else len(expert_map),
            )
            self._bound_to, self._shapes = bound_to, {}
        return self._layer

    def workspace_shapes(self, M: int, *args: Any, **named: Any) -> Shapes:
        """Both kernels share Triton's total, which thus grows with M: vLLM locks it at its most."""
        if M not in self._shapes:
            first, second, output = super().workspace_shapes(M, *args, **named)
            layer = self._layer
            if layer and layer.ours and any(choice.ours for choice in layer.kind.choices):
                needed = math.prod(output) + (layer.ours.workspace_bytes(M) + 1) // 2
                total = max(math.prod(first) + math.prod(second), needed)
                first = output if layer.kind.choose(M).ours else first
                second = (total - math.prod(first),)
            self._shapes[M] = first, second, output
        return self._shapes[M]

    def apply(
        self,
        output: Tensor,
        hidden_states: Tensor,
        w1: Tensor,
        w2: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        activation: Any,
        global_num_experts: int,
        expert_map: Tensor | None,
        a1q_scale: Tensor | None,
        a2_scale: Tensor | None,
        workspace13: Tensor,
        workspace2: Tensor,
        expert_tokens_meta: Any,
        apply_router_weight_on_input: bool,
    ) -> Any:
        call = {name: value for name, value in locals().items() if name in CALL_PARAMETERS}
        tokens, topk = topk_ids.shape
        layer = self.bind(w1, w2, topk, activation, expert_map)
        if not layer.kind.choices:
            startup.start([(layer, None)], self.moe_config.max_num_tokens, may_wait=False)
        return layer.kind.serve(tokens, self._run, call)

    def _run(self, choice: Choice, call: dict[str, Any]) -> Any:
        assert self._layer
        x, ids, weights = call["hidden_states"], call["topk_ids"], call["topk_weights"]
        if choice.ours:
            ours, workspace = self._layer.ours, call["workspace2"]
            assert ours
            if call["apply_router_weight_on_input"]:  # vLLM has multiplied x by them
                weights = torch.ones_like(weights)
            fits = workspace.nbytes >= ours.workspace_bytes(len(x))
            ours(x, ids, weights, out=call["output"], workspace=workspace if fits else None)
            return None
        # The workspaces are short in a duel, and if they were cut for our kernel and that failed.
        experts, _, rows, hidden, topk = self.moe_problem_size(x, call["w1"], call["w2"], ids)
        sizes = len(x), rows, hidden, topk, call["global_num_experts"], experts
        shapes = super().workspace_shapes(*sizes, call["expert_tokens_meta"], call["activation"])
        for name, shape in zip(("workspace13", "workspace2"), shapes, strict=False):
            if call[name].numel() < math.prod(shape):
                call[name] = call[name].new_empty(shape)
        if not choice.triton_config:
            return super().apply(**call)
        override = override_config(dict(choice.triton_config))
        override.__enter__()
        try:
            return super().apply(**call)
        finally:  # vLLM's own context would keep the config after an exception
            override.__exit__(None, None, None)

    def trial(self, module: Any, choice: Choice, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        call = {
            "output": torch.empty_like(x),
            "hidden_states": x,
            "w1": module.w13_weight,
            "w2": module.w2_weight,
            "topk_weights": weights,
            "topk_ids": ids,
            "activation": module.activation,
            "global_num_experts": module.global_num_experts,
            "expert_map": module.expert_map,
            "a1q_scale": None,
            "a2_scale": self.a2_scale,
            "workspace13": x.new_empty(0),
            "workspace2": x.new_empty(0),
            "expert_tokens_meta": None,
            "apply_router_weight_on_input": module.apply_router_weight_on_input,
        }
        output: Tensor = call["output"]
        self._run(choice, call)
        return output

    def startup_entry(self, module: Any) -> startup.Entry:
        weights, topk = (module.w13_weight, module.w2_weight), module.top_k
        layer = self.bind(*weights, topk, module.activation, module.expert_map)
        return layer, functools.partial(self.trial, module)


APPLY_PARAMETERS = list(inspect.signature(GputuneExperts.apply).parameters)
CALL_PARAMETERS = frozenset(APPLY_PARAMETERS[1:])


def start(vllm_config: Any) -> None:
    """For all layers that this worker has loaded, a draft model's too."""
    owners = vllm_config.compilation_config.static_forward_context.values()
    modules = {
        module: None
        for owner in owners
        if isinstance(owner, torch.nn.Module)
        for module in owner.modules()
        if isinstance(module, RoutedExperts)
    }
    layers: list[startup.Entry] = []
    for module in modules:
        kernel = getattr(module.quant_method, "moe_kernel", None)
        experts = getattr(kernel, "fused_experts", None)
        if entry := getattr(experts, "startup_entry", None):  # ours, for 4 bits too
            layers.append(entry(module))
        elif not log.has_said("MoE layers are left to vLLM"):
            method = type(module.quant_method).__name__
            log.say(f"MoE layers are left to vLLM's {method}: our kernel lacks its format")
    if not modules:
        log.say("this model has no MoE layers")
    most_tokens = vllm_config.scheduler_config.max_num_batched_tokens
    startup.start(layers, most_tokens, vllm_config.instance_id)
