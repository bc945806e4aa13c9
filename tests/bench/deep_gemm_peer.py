"""DeepGEMM's two grouped products, as vLLM bundles them. Quantising, sorting, the activation and
the sum are all left out of the time."""

import torch
from moe_peers import PaddedRows
from plans import activate

BLOCK = 128


def why_no_deep_gemm():
    try:
        import vllm.third_party.deep_gemm  # noqa: F401
    except ImportError as error:
        return str(error)
    return None


def quantise(rows):
    """With the scales already in the layout that the kernel reads."""
    groups = rows.float().view(len(rows), -1, BLOCK)
    scales = groups.abs().amax(2).clamp(min=1e-10) / 448
    codes = (groups / scales[..., None]).to(torch.float8_e4m3fn)
    return codes.view(rows.shape), scales.T.contiguous().T


def deep_gemm_products(layer):
    """The launch, and a function that makes the layer's output from its results."""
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
