"""vLLM's whole 4-bit MoE layers, which vLLM itself pads, repacks and configures."""

import functools
import json
import types

import torch
from torch.nn import functional

from gputune.ops.moe_packing import FOUR_BIT

MATRICES = {"gate_up": "w13", "down": "w2"}
# vLLM's moe_backend, where that is not the peer's name.
BACKENDS = {"triton_kernels": "triton", "vllm_triton": "triton", "humming_fp8": "humming"}


def quant_method(peer, options, config):
    """What vLLM takes for a published checkpoint in this format."""
    from compressed_tensors.quantization import QuantizationArgs
    from vllm.model_executor.layers.quantization import auto_awq, modelopt, mxfp4
    from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe import (
        compressed_tensors_moe_wna16 as wna16,
    )
    from vllm.model_executor.layers.quantization.utils.quant_utils import kMxfp8Dynamic

    if options["quant"] == "nvfp4":
        checkpoint = modelopt.ModelOptNvFp4Config(is_checkpoint_nvfp4_serialized=True)
        return modelopt.ModelOptNvFp4FusedMoE(checkpoint, config)
    if options["quant"] != "mxfp4":
        group = FOUR_BIT[options["quant"]]
        if options.get("zero_points"):
            return auto_awq.AutoAWQMoEMethod(auto_awq.AutoAWQConfig(4, group, True, False), config)
        weights = QuantizationArgs(num_bits=4, group_size=group)
        return wna16.CompressedTensorsWNA16MoEMethod(weights, None, config)
    if options.get("activation") == "swiglu_oai":
        return mxfp4.GptOssMxfp4MoEMethod(config)
    return mxfp4.Mxfp4MoEMethod(config, kMxfp8Dynamic if peer == "humming_fp8" else None)


def empty_experts(peer, layer):
    from vllm.model_executor.layers.fused_moe import FusedMoEFactory, RoutedExperts

    class Experts(RoutedExperts):
        def _get_quant_method(self, _prefix, _quant_config, config):
            return quant_method(peer, layer.options, config)

    experts, hidden, half = layer.stored["down"].codes.shape
    activation = {
        "silu": {},
        "silu_clamp": {"swiglu_limit": layer.options.get("limit", 7.0)},
        "swiglu_oai": {"activation": "swigluoai"},
    }[layer.options.get("activation", "silu")]
    return FusedMoEFactory(
        *(experts, layer.ids.shape[1], hidden, 2 * half),
        params_dtype=layer.x.dtype,
        has_bias="down_bias" in layer.options,
        routed_experts_cls=Experts,
        tp_size=1,
        dp_size=1,
        pcp_size=1,
        prefix="experts",
        **activation,
    ).routed_experts


def load_weights(experts, layer):
    """Padding goes at the end of each axis: only alternating gate and up rows ever get any."""
    tensors = {}
    for name, prefix in MATRICES.items():
        codes, scales, zero_points, global_scales = layer.stored[name]
        tensors |= {
            f"{prefix}_weight": codes,
            f"{prefix}_weight_packed": codes,
            f"{prefix}_weight_scale": scales,
            f"{prefix}_weight_scale_2": global_scales,
            f"{prefix}_bias": layer.options.get(f"{name}_bias"),
        }
        if zero_points is not None:
            ends = f"{prefix}_qweight", f"{prefix}_scales", f"{prefix}_qzeros"
            tensors |= zip(ends, layer.stored[name].written_by("awq"), strict=False)
    for name, parameter in experts.named_parameters():
        if name in tensors:
            tensor = tensors[name].view(parameter.dtype).flatten(parameter.dim() - 1)
            parameter.data[tuple(map(slice, tensor.shape))] = tensor
        else:
            parameter.data.fill_(1)
    experts.quant_method.process_weights_after_loading(experts)


def keep_humming_configs(experts, token_counts):
    """Humming would compile its kernel for every token count, which takes minutes. This changes
    none of its choices."""
    kernels = experts.quant_method.moe_kernel.fused_experts
    # Its launcher always looks at the config for one row too.
    slots = [1, *(tokens * experts.top_k for tokens in token_counts)]
    for prefix in MATRICES.values():
        table = getattr(kernels, f"{prefix}_tuning_config")
        used = [row for row in table if any(row[0] < count <= row[1] for count in slots)]
        setattr(kernels, f"{prefix}_tuning_config_str", json.dumps(used))


@functools.cache
def start_vllm():
    """As the one rank of a group, without the group."""
    from vllm.distributed import parallel_state
    from vllm.v1.worker.workspace import init_workspace_manager

    parallel_state._TP = types.SimpleNamespace(rank_in_group=0, world_size=1)
    init_workspace_manager(torch.device("cuda", 0))


def vllm_experts(peer, layer, token_counts):
    from vllm.config import VllmConfig, set_current_vllm_config

    start_vllm()
    backend = BACKENDS.get(peer, peer)
    with set_current_vllm_config(VllmConfig(kernel_config={"moe_backend": backend})):
        with layer.x.device:
            experts = empty_experts(peer, layer)
        load_weights(experts, layer)
    if backend == "humming":
        keep_humming_configs(experts, token_counts)
    return experts


def vllm_launch(experts, layer):
    """A function that returns the output. Padding the input is left out of the time."""
    from vllm.forward_context import ForwardContext, override_forward_context

    hidden, context = layer.x.shape[1], ForwardContext({}, {}, {})
    x = functional.pad(layer.x, (0, experts.hidden_size - hidden))
    if experts.quant_method.is_monolithic:
        # triton_kernels takes the top k itself. vLLM's way in from ids has more launches.
        logits = x.new_full((len(x), experts.global_num_experts), -1000)
        logits.scatter_(1, layer.ids.long(), layer.weights.log().to(x.dtype))
        run = functools.partial(experts.forward_monolithic, x, logits)
    else:
        run = functools.partial(experts.forward_modular, x, layer.weights, layer.ids)

    def launch():
        with override_forward_context(context):
            return run()[:, :hidden]

    return launch
