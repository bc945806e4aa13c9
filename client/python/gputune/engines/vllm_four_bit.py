"""vLLM's 4-bit experts on our kernel.

vLLM builds and loads such a layer as it always does. Where it would repack the weights for its own
kernel, we pack them for ours. From then on the layer has no other kernel.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch
import vllm
from torch import Tensor
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.fused_moe.config import FUSED_MOE_UNQUANTIZED_CONFIG
from vllm.model_executor.layers.fused_moe.modular_kernel import (
    FusedMoEActivationFormat,
    FusedMoEExpertsModular,
)
from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import TopKWeightAndReduceNoOP

from gputune.engines import daemon, gpu, log, startup, vllm_experts
from gputune.engines.layers import Layer
from gputune.engines.vllm_experts import ACTIVATIONS, ENGINE, Shapes
from gputune.engines.vllm_formats import READERS, Format
from gputune.errors import Error, InvalidError
from gputune.ops.moe_packing import FOUR_BIT, size_unit

# Each has been measured to be faster than vLLM's default, as a new one must be.
ALL_FORMATS = *FOUR_BIT, *(f"{quant}_zp" for quant in FOUR_BIT if quant.startswith("int4"))
# Other subclasses read the weights themselves.
MODULES = "RoutedExperts", "GptOssRoutedExperts", "TransformersRoutedExperts"


def _chosen_formats() -> tuple[str, ...]:
    text = os.environ.get("GPUTUNE_4BIT", "").replace(" ", "")
    words = {"": ALL_FORMATS, "all": ALL_FORMATS, "none": ()}
    chosen = words.get(text, tuple(text.split(",")))
    if set(chosen) <= set(ALL_FORMATS):
        return chosen
    log.warn(f"GPUTUNE_4BIT={text} is ignored: it takes all, none, or {','.join(ALL_FORMATS)}")
    return ALL_FORMATS


def _activation(config: Any) -> dict[str, Any]:
    name, limit = ACTIVATIONS[config.activation.value], config.swiglu_limit
    is_clamped = name == "silu" and limit is not None
    given = config.swiglu_alpha, config.swiglu_beta, None if is_clamped else limit
    known = (1.702, 1, 7) if name == "swiglu_oai" else (1, 0, None)
    if any(value not in (None, usual) for value, usual in zip(given, known, strict=True)):
        raise InvalidError(f"our kernel lacks {name} with alpha, beta and limit {given}")
    return {"activation": "silu_clamp", "limit": limit} if is_clamped else {"activation": name}


def _refusal(module: Any, vllm_config: Any) -> str:
    """Whatever the format."""
    if vllm.__version_tuple__[:2] < (0, 35):
        return "4-bit weights need vLLM 0.35"
    from vllm.model_executor.model_loader.reload.direct import direct_reload_enabled
    from vllm.model_executor.utils import is_weights_pre_processed

    config, offload, device = module.moe_config, vllm_config.offload_config, gpu.current()
    if not (gpu.is_nvidia(device) and gpu.is_hopper(device)):
        return "our kernel needs Hopper for 4-bit weights"
    if config.moe_backend != "auto":
        return f"--moe-backend {config.moe_backend} was asked for"
    if not vllm_experts.knows_apply():
        return f"{ENGINE.release} calls its experts in a way that we do not know"
    if type(module).__name__ not in MODULES:
        return f"we do not know {type(module).__name__}"
    if config.use_deferred_moe_finalize:
        return "the model needs each expert's output before the sum"
    if offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size:
        return "weights are offloaded to the host"
    if direct_reload_enabled() or is_weights_pre_processed():
        return "the loader needs the weights to stay where they are"
    if envs.VLLM_STRICT_QUANT_SCHEME:
        return "VLLM_STRICT_QUANT_SCHEME is set"
    return vllm_experts.refusal_of(config, quantised=False)


def _supported(*_: object) -> bool:
    return True


class GputunePackedExperts(FusedMoEExpertsModular):
    """Its workspace comes from torch: vLLM locks its own, and another config may need more."""

    # vLLM asks these only of the back ends among which it chooses.
    _supports_current_device = _supports_no_act_and_mul = staticmethod(_supported)
    _supports_quant_scheme = _supports_activation = staticmethod(_supported)
    _supports_parallel_config = staticmethod(_supported)

    def __init__(
        self, moe_config: Any, quant_config: Any, module: Any, options: dict[str, Any]
    ) -> None:
        super().__init__(moe_config, quant_config)
        self._module, self._options = module, options
        self._layer: Layer | None = None
        self._bound_to: tuple[object, ...] = ()

    @staticmethod
    def activation_format() -> Any:
        return FusedMoEActivationFormat.Standard

    def finalize_weight_and_reduce_impl(self) -> Any:
        return TopKWeightAndReduceNoOP()

    def workspace_shapes(self, M: int, N: int, K: int, *_: object) -> Shapes:
        return (0,), (0,), (M, K)

    def layer(self, tensors: dict[str, Tensor], topk: int) -> Layer:
        options = self._options | {
            "gate_up_bias": tensors.get("w13_bias"),
            "down_bias": tensors.get("w2_bias"),
            "expert_map": self._module.expert_map,
        }
        weights, dtype = (tensors["w13_weight"], tensors["w2_weight"]), self.moe_config.in_dtype
        layer = Layer(ENGINE, *weights, topk, dtype, lambda: options)
        if not layer.ours:
            raise InvalidError(layer.kind.refusal)
        layer.kind.has_fallback = False
        return layer

    def _bind(self, topk: int) -> Layer:
        """Anew whenever the tensors have moved, as after a reload of the weights."""
        module = self._module
        weights = module.w13_weight, module.w2_weight
        bound_to = *(tensor.data_ptr() for tensor in weights), topk, id(module.expert_map)
        if self._layer is None or bound_to != self._bound_to:
            self._layer = self.layer(dict(module.named_parameters(recurse=False)), topk)
            self._bound_to = bound_to
        return self._layer

    def startup_entry(self, module: Any) -> startup.Entry:
        return self._bind(module.top_k), None

    def apply(
        self,
        output: Tensor,
        hidden_states: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        apply_router_weight_on_input: bool,
        **_: object,
    ) -> None:
        layer = self._bind(topk_ids.shape[1])
        if not layer.kind.choices:
            startup.start([(layer, None)], self.moe_config.max_num_tokens, may_wait=False)
        assert layer.ours
        if apply_router_weight_on_input:  # vLLM has multiplied x by them
            topk_weights = torch.ones_like(topk_weights)
        try:
            layer.ours(hidden_states, topk_ids, topk_weights, out=output)
        except Error as cause:
            if not any(choice.our_config for choice in layer.kind.choices):
                raise
            layer.kind.adopt(layer.take_defaults(layer.kind.choices, cause))
            layer.ours(hidden_states, topk_ids, topk_weights, out=output)


def _try_kernel(layer: Layer) -> None:
    """While vLLM can still have the layer."""
    assert layer.ours
    if layer.kind.choices:
        return
    device, topk = layer.kind.device, layer.ours.topk
    layer.ours.tuned.hold({1: None}, daemon.private_cache_dir())
    x = torch.zeros(1, layer.ours.hidden, dtype=layer.dtype, device=device)
    ids = torch.arange(topk, device=device)[None]
    layer.ours(x, ids, torch.zeros(1, topk, device=device))


def _prepare(module: Any, stored: Format) -> tuple[Any, dict[str, Tensor]]:
    """vLLM's kernel object and the layer's new parameters. The layer stays as it is."""
    from vllm.model_executor.layers.fused_moe.oracle.base import make_moe_kernel

    config = module.moe_config
    if stored.name not in _chosen_formats():
        raise InvalidError(f"GPUTUNE_4BIT leaves {stored.name} out")
    if config.hidden_dim % (unit := size_unit(stored.quant)):
        raise InvalidError(f"in {stored.name} our kernel needs hidden in multiples of {unit}")
    options = _activation(config)
    inner = config.intermediate_size_per_partition
    tensors = stored.packed(inner, inner + -inner % unit, options["activation"], config.in_dtype)
    options |= {"quant": stored.quant, "zero_points": stored.has_zero_points}
    kernel = make_moe_kernel(
        FUSED_MOE_UNQUANTIZED_CONFIG,  # which is how vLLM must treat the activations
        config,
        GputunePackedExperts,
        module._expert_routing_tables(),
        experts_kwargs={"module": module, "options": options},
    )
    _try_kernel(kernel.fused_experts.layer(tensors, module.top_k))
    return kernel, tensors


def _replace_weights(module: Any, tensors: dict[str, Tensor]) -> None:
    for name, old in list(module.named_parameters(recurse=False)):
        if name.startswith(("w13_", "w2_")):
            old.data = old.new_empty(0)  # the model's loader may still refer to it
            delattr(module, name)
    for name, tensor in tensors.items():
        module.register_parameter(name, torch.nn.Parameter(tensor, requires_grad=False))


def _process_weights(process: Callable[[Any], None], vllm_config: Any, module: Any) -> None:
    method, prepared = module.quant_method, None
    left = f"MoE layers are left to vLLM's {type(method).__name__}"
    with log.survive(left):
        try:
            if why := _refusal(module, vllm_config):
                raise InvalidError(why)
            prepared = _prepare(module, READERS[type(method).__name__](method, module))
        except InvalidError as cause:
            log.say(f"{left}: {cause}")
    if prepared is None:
        return process(module)
    method.moe_kernel, tensors = prepared
    method.moe_quant_config, method.experts_cls = FUSED_MOE_UNQUANTIZED_CONFIG, GputunePackedExperts
    # vLLM's warm-up asks every method for this anew, and its own answer needs the old scales.
    method.get_fused_moe_quant_config = lambda layer: FUSED_MOE_UNQUANTIZED_CONFIG
    _replace_weights(module, tensors)


def watch(method: Any) -> None:
    """The method keeps its class, by whose name vLLM's loaders go."""
    if type(method).__name__ in READERS:
        method.process_weights_after_loading = functools.partial(
            _process_weights, method.process_weights_after_loading, get_current_vllm_config()
        )
