"""The installed vLLM's whole Triton MoE layer, from unquantised input to summed output."""

import functools
from unittest import mock

from gputune.ops.moe import BLOCKS

ACTIVATIONS = {"relu2": "relu2_no_mul", "swiglu_oai": "swigluoai"}


def quant_config(options):
    from vllm.model_executor.layers.fused_moe import config

    quant = options.get("quant")
    biases = {"w1_bias": options.get("gate_up_bias"), "w2_bias": options.get("down_bias")}
    if not quant:
        return config.biased_moe_quant_config(**biases)
    return config.fp8_w8a8_moe_quant_config(
        *(options[name] for name in ("gate_up_scales", "down_scales")),
        *(options.get(name) for name in ("input_scale", "activation_scale")),
        per_act_token_quant=quant == "fp8_channel",
        per_out_ch_quant=quant == "fp8_channel",
        block_shape=[BLOCKS[quant]] * 2 if quant in BLOCKS else None,
        **biases,
    )


def vllm_layer(layer, config=None):
    """A function that returns the output. Without `config`, vLLM picks its own."""
    from vllm.model_executor.layers.fused_moe import override_config
    from vllm.model_executor.layers.fused_moe.activation import MoEActivation
    from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts
    from vllm.model_executor.layers.quantization.utils import fp8_utils

    activation, expert_map = (
        layer.options.get("activation", "silu"),
        layer.options.get("expert_map"),
    )
    run = functools.partial(
        fused_experts,
        *(layer.x, layer.gate_up, layer.down, layer.weights, layer.ids),
        activation=MoEActivation(ACTIVATIONS.get(activation, activation)),
        apply_router_weight_on_input=layer.options.get("weight_on_input", False),
        global_num_experts=-1 if expert_map is None else len(expert_map),
        expert_map=expert_map,
        quant_config=quant_config(layer.options),
    )

    # vLLM rounds block scales to powers of two wherever DeepGEMM is installed, whatever the layer.
    e8m0 = layer.options.get("e8m0", False)
    rounding = mock.patch.object(fp8_utils, "is_deep_gemm_e8m0_used", lambda: e8m0)

    def launch():
        with override_config(config), rounding:
            return run()

    return launch
