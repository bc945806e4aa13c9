"""Random MoE layers, and their output in plain torch."""

import dataclasses
from unittest import mock

import torch
import torch.nn.functional as F

from gputune.ops.moe import Experts

FP8 = torch.float8_e4m3fn
MOST_TOKENS = 48
TOKENS = 1, 5, 33, MOST_TOKENS


@dataclasses.dataclass
class Case:
    """In fused_moe's terms. `local` is the experts that this rank holds, if not all."""

    experts: int = 8
    topk: int = 2
    hidden: int = 256
    intermediate: int = 128
    dtype: torch.dtype = torch.bfloat16
    activation: str = "silu"
    limit: float = 7.0
    bias: bool = False
    weight_on_input: bool = False
    quant: str = "none"
    local: range | None = None
    scale: float = 1.0
    skips: bool = True

    @property
    def tolerance(self):
        return 0.015 if self.quant == "none" else 0.08

    def inputs(self, tokens, device):
        """With `skips`, a tenth of the ids are -1, as in a padded graph."""
        x = torch.randn(tokens, self.hidden, device=device).to(self.dtype)
        weights, ids = torch.rand(tokens, self.experts, device=device).topk(self.topk)
        if self.skips:
            ids.view(-1)[9::10] = -1
        return x, ids.int(), weights


def activate(name, h, limit=7.0, alpha=1.702):
    if name == "relu2":
        return h.relu().square()
    gate, up = (h[..., ::2], h[..., 1::2]) if name == "swiglu_oai" else h.chunk(2, -1)
    if name in ("swiglu_oai", "silu_clamp"):
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    if name == "swiglu_oai":
        return gate * torch.sigmoid(alpha * gate) * (up + 1)
    if name == "swiglu_step":
        return F.silu(gate).clamp(max=limit) * up.clamp(-limit, limit)
    if name.startswith("gelu"):
        return F.gelu(gate, approximate="tanh" if name == "gelu_tanh" else "none") * up
    return F.silu(gate) * up


def dequantise(weights, scales):
    if scales is None:
        return weights.float()
    scales = scales.reshape(*scales.shape, *[1] * (3 - scales.dim()))
    for axis in (1, 2):
        scales = scales.repeat_interleave(weights.shape[axis] // scales.shape[axis], axis)
    return weights.float() * scales


def layer_output(x, ids, weights, gate_up, down, biases, act, weight_on_input):
    """`ids` are local; any outside the experts adds nothing."""
    output = torch.zeros(x.shape, device=x.device)
    for expert in range(len(down)):
        token, slot = torch.where(ids == expert)
        weight = weights[token, slot, None].float()
        h = x[token].float() * (weight if weight_on_input else 1) @ gate_up[expert].T
        y = act(h + biases[0][expert] if biases[0] is not None else h) @ down[expert].T
        y = y + biases[1][expert] if biases[1] is not None else y
        output.index_add_(0, token, y if weight_on_input else y * weight)
    return output


@torch.no_grad()
def randomise(module):
    """Fills an engine's layer so that every product has outputs of about 1."""
    for name, tensor in module.named_parameters():
        if "input_scale" in name:
            tensor.fill_(0.1)
        elif "scale" in name:
            tensor.uniform_(0.04, 0.08)
            if tensor.dim() == 2:  # one for the gate and one for up, which the engines merge
                tensor.copy_(tensor[:, :1].clone().expand_as(tensor))
        else:
            unit = tensor.dtype == FP8 or "bias" in name
            values = torch.randn(tensor.shape, device=tensor.device)
            tensor.copy_(values * (1 if unit else tensor.shape[-1] ** -0.5))


def expected(case, x, ids, weights, gate_up, down, scales=(None, None), biases=(None, None)):
    """`ids` are global."""
    ids = ids - case.local.start if case.local else ids
    matrices = dequantise(gate_up, scales[0]), dequantise(down, scales[1])

    def act(h):
        return activate(case.activation, h, case.limit)

    return case.scale * layer_output(x, ids, weights, *matrices, biases, act, case.weight_on_input)


def outcome(case, run):
    """The worst error and the kernel at each size. `run(tokens)` gives (output, expected)."""
    errors, kernels, call = [], [], Experts.__call__
    for tokens in TOKENS:
        with mock.patch.object(Experts, "__call__", autospec=True, side_effect=call) as ours:
            output, wanted = run(tokens)
        errors.append((output.float() - wanted).norm() / wanted.norm().clamp(min=1e-9))
        kernels.append("gputune" if ours.called else "triton")
    worst = float(torch.stack(errors).max())
    return {"error": worst, "tolerance": case.tolerance, "kernels": kernels}
