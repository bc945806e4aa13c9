"""vLLM's whole DeepGEMM layer, and DeepGEMM's two grouped products alone."""

import os
import types
from unittest import mock

import torch
from moe_peers import PaddedRows
from plans import activate
from vllm_layers import quant_config

# The layer under test has scales that are not rounded to powers of two.
os.environ["VLLM_USE_DEEP_GEMM_E8M0"] = "0"
BLOCK = 128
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
        codes, scales = per_token_group_quant_fp8(layer.x, BLOCK)
        operands = codes, layer.gate_up, layer.down, layer.weights, layer.ids
        experts.apply(out, *operands, silu, count, None, scales, None, *workspaces, None, False)
        return out

    return launch


def layers_products(whole_layer):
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


def quantise(rows):
    """With the scales already in the layout that the kernel reads."""
    groups = rows.float().view(len(rows), -1, BLOCK)
    scales = groups.abs().amax(2).clamp(min=1e-10) / 448
    codes = (groups / scales[..., None]).to(torch.float8_e4m3fn)
    return codes.view(rows.shape), scales.T.contiguous().T


def indexed_products(layer):
    """As `layers_products`, in the layout that names each row's expert. That is the faster one
    where few experts are busy."""
    from vllm.third_party import deep_gemm

    experts, hidden, _ = layer.down.shape
    padded = PaddedRows(layer.ids, experts, deep_gemm.get_mk_alignment_for_contiguous_layout())
    owners = padded.tile_experts.repeat_interleave(padded.tile)

    def product(rows, name):
        operand, weights = quantise(rows), (getattr(layer, name), layer.options[f"{name}_scales"])
        out = layer.x.new_empty(len(rows), weights[0].shape[1])

        def launch():
            deep_gemm.m_grouped_fp8_gemm_nt_contiguous(
                operand, weights, out, owners, disable_ue8m0_cast=True
            )
            return out

        return launch

    up = product(layer.x[padded.row_slots // layer.ids.shape[1]], "gate_up")
    down = product(activate(up().float()), "down")

    def output():
        results = down()[padded.slot_rows].view(*layer.ids.shape, hidden)
        return (results * layer.weights[..., None]).sum(1)

    return lambda: (up(), down()), output
