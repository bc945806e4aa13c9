"""libgputune-kernels on torch tensors, and a plain PyTorch layer to compare with."""

from dataclasses import dataclass, field

import binding  # noqa: F401
import torch
from four_bit import dequantised, random_stored
from torch.nn import functional

from gputune.ops.moe import BLOCKS, Experts, FusedMoeArguments
from gputune.ops.moe_packing import FOUR_BIT
from gputune.ops.runtime import make_plan

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
ROUNDOFF = {torch.bfloat16: 2**-8, torch.float16: 2**-11}
E4M3_MAX = 448


@dataclass
class Layer:
    """Random operands of one MoE layer. `options` are the keywords of `Experts`."""

    x: torch.Tensor
    ids: torch.Tensor
    weights: torch.Tensor
    gate_up: torch.Tensor
    down: torch.Tensor
    options: dict = field(default_factory=dict)
    stored: dict = field(default_factory=dict)  # in 4 bits, what each matrix was packed from

    def experts(self):
        topk = self.ids.shape[1]
        return Experts(self.gate_up, self.down, topk, dtype=self.x.dtype, **self.options)


def random_routing(tokens, experts, topk, skew=0.0, device="cuda"):
    """With `skew`, expert e is chosen in proportion to (e + 1) ** -skew."""
    popularity = torch.arange(1, experts + 1, device=device, dtype=torch.float32) ** -skew
    ids = torch.multinomial(popularity.expand(tokens, experts), topk).int()
    return ids, torch.randn(tokens, topk, device=device).softmax(1)


def random_layer(shape, skew=0.0, device="cuda"):
    def normal(*sizes, deviation):
        empty = torch.empty(sizes, device=device, dtype=DTYPES[shape["dtype"]])
        return empty.normal_(std=deviation)

    experts, hidden, inner = shape["experts"], shape["hidden"], shape["intermediate"]
    rows = inner if shape.get("activation") == "relu2" else 2 * inner
    choices = shape.get("global_experts") or experts
    quant, stored = shape.get("quant", "none"), {}

    def matrices(name, sizes, deviation, halves=1):
        if quant not in FOUR_BIT:
            return normal(*sizes, deviation=deviation)
        dtype, activation = DTYPES[shape["dtype"]], shape.get("activation", "silu")
        zeros = shape.get("zero_points")
        stored[name] = random_stored(sizes, deviation, quant, dtype, zeros, halves, device)
        return stored[name].packed(name, quant=quant, activation=activation, dtype=dtype)

    layer = Layer(
        normal(shape["tokens"], hidden, deviation=1),
        *random_routing(shape["tokens"], choices, shape["topk"], skew, device),
        matrices("gate_up", (experts, rows, hidden), hidden**-0.5, rows // inner),
        matrices("down", (experts, hidden, inner), 2 * inner**-0.5),
        {"quant": quant} if stored else {},
        stored,
    )
    if "activation" in shape:
        layer.options["activation"] = shape["activation"]
    flags = "weight_on_input", "any_order", "zero_points"
    layer.options |= {flag: True for flag in flags if shape.get(flag)}
    if shape.get("bias"):
        layer.options["gate_up_bias"] = normal(experts, rows, deviation=0.5)
        layer.options["down_bias"] = normal(experts, hidden, deviation=0.5)
    if shape.get("global_experts"):
        places = torch.randperm(choices, device=device).int()
        layer.options["expert_map"] = places.where(places < experts, -1)
    return quantised(layer, quant, shape.get("e8m0", 0)) if is_fp8(shape) else layer


def is_fp8(options):
    return options.get("quant", "none").startswith("fp8")


def weight_blocks(matrices, quant):
    """A view in which axes 2 and 4 run over the weights that share a scale."""
    experts, rows, columns = matrices.shape
    whole = 1 if quant == "fp8_channel" else rows, columns
    height, width = (BLOCKS[quant],) * 2 if quant in BLOCKS else whole
    return matrices.view(experts, rows // height, height, columns // width, width)


def quantised(layer, quant, e8m0=False):
    """The layer as a checkpoint in that format would hold it."""
    options, codes = layer.options | {"quant": quant, "e8m0": bool(e8m0)}, []
    for name, matrices in ("gate_up", layer.gate_up), ("down", layer.down):
        blocks = weight_blocks(matrices, quant)
        scales = blocks.abs().amax((2, 4), keepdim=True).float() / E4M3_MAX
        # Random weights would give all blocks much the same scale, and hide a mix-up.
        scales *= 1 + torch.rand_like(scales)
        codes.append((blocks / scales).to(torch.float8_e4m3fn).view(matrices.shape))
        per_expert = quant in ("fp8_tensor", "fp8_static")
        options[f"{name}_scales"] = scales.flatten() if per_expert else scales[:, :, 0, :, 0]
    if quant == "fp8_static":
        for name, most in ("input_scale", 5), ("activation_scale", 30):
            options[name] = torch.tensor(most / E4M3_MAX, device=layer.x.device)
    return Layer(layer.x, layer.ids, layer.weights, *codes, options)


def rounded(rows, options, static_scale):
    """What is left of fp32 rows once the layer has quantised them."""
    if not is_fp8(options) or not rows.numel():
        return rows
    quant = options["quant"]
    span = BLOCKS.get(quant, rows.shape[1] if quant == "fp8_channel" else rows.numel())
    groups = rows.view(-1, span)
    # Dividing by a tensor is a true division, where a number would be inverted first.
    scales = groups.abs().amax(1, keepdim=True).clamp(min=1e-10) / rows.new_tensor(E4M3_MAX)
    if options.get("e8m0"):
        scales = scales.double().log2().ceil().exp2().float()
    scales = options.get(static_scale, scales)
    codes = (groups / scales).clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn)
    return (codes.float() * scales).view(rows.shape)


def expert_matrix(layer, name, expert):
    """In fp32."""
    options, own = layer.options, slice(expert, expert + 1)
    if layer.stored:
        stored, activation = layer.stored[name].of_experts(own), options.get("activation")
        return dequantised(stored, options["quant"], layer.x.dtype, activation)[0]
    matrix = getattr(layer, name)[own].float()
    if f"{name}_scales" in options:
        blocks = weight_blocks(matrix, options["quant"])
        blocks *= options[f"{name}_scales"][expert].view(1, -1, 1, blocks.shape[3], 1)
    return matrix[0]


def product(layer, name, rows, counts):
    """`rows` are sorted by expert."""
    options = layer.options
    results = rows.new_zeros(len(rows), len(expert_matrix(layer, name, 0)))
    for expert, (own, out) in enumerate(
        zip(rows.split(counts), results.split(counts), strict=True)
    ):
        if not len(own):
            continue
        torch.mm(own, expert_matrix(layer, name, expert).T, out=out)
        if f"{name}_bias" in options:
            out += options[f"{name}_bias"][expert]
    return results


def activate(rows, activation="silu", alpha=1.702, limit=7.0, **_):
    if activation == "relu2":
        return rows.relu().square()
    gate, up = (rows[:, ::2], rows[:, 1::2]) if activation == "swiglu_oai" else rows.chunk(2, 1)
    if activation in ("silu_clamp", "swiglu_oai"):
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    if activation == "swiglu_oai":
        return gate * torch.sigmoid(alpha * gate) * (up + 1)
    if activation.startswith("gelu"):
        return functional.gelu(gate, approximate="tanh" if "tanh" in activation else "none") * up
    return functional.silu(gate) * up


def local_ids(layer):
    """-1 for a slot that is skipped."""
    options, ids = layer.options, layer.ids.flatten().long()
    places = options.get("expert_map", torch.arange(len(layer.down), device=ids.device))
    return places[ids.clamp(0, len(places) - 1)].where((ids >= 0) & (ids < len(places)), -1)


def reference(layer):
    """In fp32, but for the roundings to fp8 that the layer's format calls for."""
    options, (ids, slots) = layer.options, local_ids(layer).sort()
    ids, slots = ids[ids >= 0], slots[ids >= 0]
    counts, tokens = ids.bincount(minlength=len(layer.down)).tolist(), slots // layer.ids.shape[1]
    weights = layer.weights.flatten()[slots, None].float()
    before, after = (weights, 1) if options.get("weight_on_input") else (1, weights)
    rows = rounded(layer.x.float(), options, "input_scale")[tokens] * before
    rows = activate(product(layer, "gate_up", rows, counts), **options).contiguous()
    rows = product(layer, "down", rounded(rows, options, "activation_scale"), counts)
    return rows.new_zeros(layer.x.shape).index_add_(0, tokens, rows * after)


def is_close(out, expected):
    """Every row is within three roundoffs. NaN is not."""
    error = (out.float() - expected).norm(dim=1)
    return bool((error <= 3 * ROUNDOFF[out.dtype] * expected.norm(dim=1)).all())


def relative_error(out, expected):
    return float((out.float() - expected).norm() / expected.norm())


def matches(out, layer, expected):
    """In fp8, last bits decide a few roundings, so only the whole is close: to 1%, where leaving
    the activations unquantised would be off by 2.5%."""
    return (
        relative_error(out, expected) < 0.01 if is_fp8(layer.options) else is_close(out, expected)
    )


class Plan:
    """One given config, with a poisoned workspace of its own."""

    def __init__(self, shape, config, cache):
        self.plan = make_plan("fused_moe", shape, config, torch.device("cuda", 0), cache)
        size = self.plan.workspace_bytes
        self.workspace = torch.full((size,), 255, dtype=torch.uint8, device="cuda")

    def __call__(self, layer, out):
        if layer.options:
            arguments = layer.experts().arguments(layer.x, layer.ids, layer.weights, out)
        else:
            tensors = (layer.x, layer.ids, layer.weights, layer.gate_up, layer.down, out)
            arguments = FusedMoeArguments(len(layer.x), *(tensor.data_ptr() for tensor in tensors))
        stream = torch.cuda.current_stream().cuda_stream
        self.plan.launch(arguments, self.workspace.data_ptr(), self.workspace.numel(), stream)
        return out
