"""libgputune-kernels on torch tensors, and a plain PyTorch layer to compare with."""

from dataclasses import dataclass

import binding  # noqa: F401
import torch

from gputune.ops.moe import FusedMoeArguments
from gputune.ops.runtime import make_plan

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
ROUNDOFF = {torch.bfloat16: 2**-8, torch.float16: 2**-11}


@dataclass
class Layer:
    """Random operands of one MoE layer."""

    x: torch.Tensor
    ids: torch.Tensor
    weights: torch.Tensor
    gate_up: torch.Tensor
    down: torch.Tensor


def random_routing(tokens, experts, topk, skew=0.0):
    """With `skew`, expert e is chosen in proportion to (e + 1) ** -skew."""
    popularity = torch.arange(1, experts + 1, device="cuda", dtype=torch.float32) ** -skew
    ids = torch.multinomial(popularity.expand(tokens, experts), topk).int()
    return ids, torch.randn(tokens, topk, device="cuda").softmax(1)


def random_layer(shape, skew=0.0):
    def normal(*sizes, deviation):
        empty = torch.empty(sizes, device="cuda", dtype=DTYPES[shape["dtype"]])
        return empty.normal_(std=deviation)

    experts, hidden, inner = shape["experts"], shape["hidden"], shape["intermediate"]
    return Layer(
        normal(shape["tokens"], hidden, deviation=1),
        *random_routing(shape["tokens"], experts, shape["topk"], skew),
        normal(experts, 2 * inner, hidden, deviation=hidden**-0.5),
        normal(experts, hidden, inner, deviation=2 * inner**-0.5),
    )


def reference(layer):
    out = torch.zeros(layer.x.shape, device="cuda")
    for expert in layer.ids.unique().tolist():
        if 0 <= expert < len(layer.down):
            token, choice = (layer.ids == expert).nonzero(as_tuple=True)
            gate, up = (layer.x[token].float() @ layer.gate_up[expert].float().T).chunk(2, 1)
            result = (torch.nn.functional.silu(gate) * up) @ layer.down[expert].float().T
            out.index_add_(0, token, result * layer.weights[token, choice, None])
    return out


def is_close(out, expected):
    """Every row is within three roundoffs. NaN is not."""
    error = (out.float() - expected).norm(dim=1)
    return bool((error <= 3 * ROUNDOFF[out.dtype] * expected.norm(dim=1)).all())


class Plan:
    """One given config, with a poisoned workspace of its own."""

    def __init__(self, shape, config, cache):
        self.plan = make_plan("fused_moe", shape, config, torch.device("cuda", 0), cache)
        size = self.plan.workspace_bytes
        self.workspace = torch.full((size,), 255, dtype=torch.uint8, device="cuda")

    def __call__(self, layer, out):
        tensors = (layer.x, layer.ids, layer.weights, layer.gate_up, layer.down, out)
        self.plan.launch(
            FusedMoeArguments(layer.x.shape[0], *(tensor.data_ptr() for tensor in tensors)),
            self.workspace.data_ptr(),
            self.workspace.numel(),
            torch.cuda.current_stream().cuda_stream,
        )
        return out
