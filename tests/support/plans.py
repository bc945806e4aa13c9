"""libgputune-kernels on torch tensors, and a plain PyTorch layer to compare with."""

import ctypes
from dataclasses import dataclass

import torch
from cuda_runner import BUILD, as_text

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


class Arguments(ctypes.Structure):
    _fields_ = [("tokens", ctypes.c_int64), ("buffers", ctypes.c_void_p * 6)]


class Plan:
    def __init__(self, shape, config, cache):
        self.library = ctypes.CDLL(str(BUILD / "lib/libgputune-kernels.so"))
        self.library.gputune_kernels_error.restype = ctypes.c_char_p
        self.library.gputune_plan_workspace.restype = ctypes.c_size_t
        self.handle = ctypes.c_void_p()
        torch.cuda.synchronize()  # makes the context current
        texts = ("fused_moe", as_text(shape), as_text(config or {}), str(cache))
        self.call("gputune_plan_create", *map(str.encode, texts), ctypes.byref(self.handle))
        size = self.library.gputune_plan_workspace(self.handle)
        self.workspace = torch.full((size,), 255, dtype=torch.uint8, device="cuda")

    def call(self, name, *arguments):
        if getattr(self.library, name)(*arguments):
            raise ValueError(self.library.gputune_kernels_error().decode())

    def __call__(self, layer, out):
        tensors = (layer.x, layer.ids, layer.weights, layer.gate_up, layer.down, out)
        self.call(
            "gputune_fused_moe",
            self.handle,
            ctypes.byref(Arguments(len(layer.x), tuple(t.data_ptr() for t in tensors))),
            ctypes.c_void_p(self.workspace.data_ptr()),
            ctypes.c_size_t(len(self.workspace)),
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
        )
        return out
