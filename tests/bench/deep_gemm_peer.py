"""vLLM's whole DeepGEMM layer, and the two grouped products that it launches, alone."""

import os
import types
from unittest import mock

import torch
from vllm_layers import quant_config

# The layer under test has scales that are not rounded to powers of two.
os.environ["VLLM_USE_DEEP_GEMM_E8M0"] = "0"
ACTIVATION_SETTINGS = (
    *("swiglu_limit", "swiglu_alpha", "swiglu_beta"),
    *("activation_situ_beta", "activation_situ_linear_beta"),
)


def why_no_deep_gemm():
    try:
        import vllm.third_party.deep_gemm  # noqa: F401
    except ImportError as error:
        return str(error)
    return None


def deep_gemm_layer(layer):
    """A function that returns the output, from unquantised input."""
    from vllm.model_executor.layers.fused_moe.activation import MoEActivation
    from vllm.model_executor.layers.fused_moe.experts.deep_gemm_moe import DeepGemmExperts
    from vllm.model_executor.layers.quantization.utils.fp8_utils import per_token_group_quant_fp8

    (tokens, topk), (count, rows, hidden) = layer.ids.shape, layer.gate_up.shape
    unset = dict.fromkeys(ACTIVATION_SETTINGS)
    config = types.SimpleNamespace(in_dtype=layer.x.dtype, **unset)
    experts, silu = DeepGemmExperts(config, quant_config(layer.options)), MoEActivation.SILU
    shapes = experts.workspace_shapes(tokens, rows, hidden, topk, count, count, None, silu)
    *workspaces, out = (layer.x.new_empty(shape) for shape in shapes)

    def launch():
        codes, scales = per_token_group_quant_fp8(layer.x, 128)
        operands = codes, layer.gate_up, layer.down, layer.weights, layer.ids
        experts.apply(out, *operands, silu, count, None, scales, None, *workspaces, None, False)
        return out

    return launch


def deep_gemm_products(whole_layer):
    """The launch, and a function that makes the layer's output from its results. Quantising,
    sorting, the activation and the sum are all left out of the time."""
    from vllm.model_executor.layers.fused_moe.experts import deep_gemm_moe
    from vllm.utils import deep_gemm

    product, products = deep_gemm.m_grouped_fp8_gemm_nt_contiguous, []
    add_up = deep_gemm_moe.deepgemm_unpermute_and_reduce

    def record(tokens, weights, out, layout, **options):
        # Copies, as the layer reuses its workspaces, with scales as the kernel reads them.
        tokens = tokens[0].clone(), tokens[1].T.contiguous().T
        own = tokens, weights, torch.empty_like(out), layout
        alignment = deep_gemm.get_mk_alignment_for_contiguous_layout()[0]
        products.append((alignment, own, options))
        product(tokens, weights, out, layout, **options)

    with (
        mock.patch.object(deep_gemm_moe, "m_grouped_fp8_gemm_nt_contiguous", record),
        mock.patch.object(deep_gemm_moe, "deepgemm_unpermute_and_reduce") as last_step,
    ):
        out = torch.empty_like(whole_layer())

    def launch():
        for alignment, operands, options in products:
            with deep_gemm.mk_alignment_scope(alignment):
                product(*operands, **options)

    def output():
        launch()
        add_up(**last_step.call_args.kwargs | {"a": products[1][1][2], "output": out})
        return out

    return launch, output
