"""Random weights under which a model works as a trained one does.

The engines' own dummy weights are so small that every token picks the same experts, and that a
wrong layer would not show in the logits.
"""

import math
import re
import zlib

import torch

FP8_DEVIATION = 100.0  # real checkpoints use the type's whole range, which costs more power
FP8_INPUT_SCALE = 0.02
# The deviation of a layer's output for inputs of deviation 1, by the end of the weight's name.
# Each layer adds little, so rounding errors do not snowball. A sharp router gives little weight to
# its last choice, which is the one that rounding can change.
GAINS = {
    "w13_weight": 0.6,
    "gate.weight": 3.0,
    "router.weight": 3.0,
    "lm_head.weight": 1.0,
}
OTHER_GAIN = 0.3
BIAS_DEVIATIONS = {"w13_bias": 0.2, "w2_bias": 0.05}
E2M1_DEVIATION, INT4_DEVIATION = 2.93, 4.32  # of codes that are drawn evenly
NVFP4_SCALE = 128.0  # the groups' scales use e4m3's upper range, and the global one is small
CODES = re.compile(r"(.*[._])(weight|weight_packed|qweight)")


def deviation(name: str, columns: int) -> float:
    if "embed" in name:
        return 1.0
    gain = next((gain for end, gain in GAINS.items() if name.endswith(end)), OTHER_GAIN)
    return float(gain * columns**-0.5)


def generator(name: str, weights: torch.Tensor) -> torch.Generator:
    return torch.Generator(weights.device).manual_seed(zlib.crc32(name.encode()))


def fill_scales(scales: torch.Tensor, mean: float, draw: torch.Generator) -> None:
    if scales.dtype in (torch.uint8, torch.float8_e8m0fnu):
        # The two powers of two around the mean, each as often as it is near.
        exponents = torch.rand(scales.shape, generator=draw, device=scales.device)
        scales.view(torch.uint8).copy_(exponents.add_(127 + math.log2(mean)).floor_())
    else:
        values = scales if is_wide(scales) else torch.empty_like(scales, dtype=torch.bfloat16)
        scales.copy_(values.uniform_(0.5 * mean, 1.5 * mean, generator=draw))


def fill_nibbles(words: torch.Tensor, least: int, most: int, draw: torch.Generator) -> None:
    pairs = words.view(torch.uint8).random_(least, most + 1, generator=draw)
    pairs.add_(torch.empty_like(pairs).random_(least, most + 1, generator=draw), alpha=16)


def integer_bits(module: torch.nn.Module) -> int:
    """The tensors do not tell, and each of vLLM's methods has its own name for it."""
    method = getattr(module, "scheme", None) or getattr(module, "quant_method", None)
    holders = method, getattr(method, "quant_config", None), getattr(method, "quant_type", None)
    names = "num_bits", "weight_bits", "size_bits"
    return next((getattr(h, name) for h in holders for name in names if hasattr(h, name)), 4)


def randomise_four_bit(name: str, parameters: dict[str, torch.nn.Parameter]) -> None:
    """The codes called `name`, and the scales and zero points that go with them."""
    stem, end = CODES.findall(name)[0]

    def sibling(*ends: str) -> torch.Tensor | None:
        return next((parameters[stem + end] for end in ends if stem + end in parameters), None)

    codes, scales = parameters[name], sibling("weight_scale", "scales")
    if scales is None:
        return
    draw, columns = generator(name, codes), 2 * codes.element_size() * codes.shape[-1]
    if end == "qweight" and codes.dtype == torch.int32:  # GPTQ and AWQ, which are transposed
        columns = columns * codes.shape[-2] // scales.shape[-1]
    wanted = deviation(f"{stem}weight", columns)
    if is_wide(scales):
        fill_nibbles(codes, 1, 15, draw)  # which has its mean at the zero point
        fill_scales(scales, wanted / INT4_DEVIATION, draw)
        if (zero_points := sibling("weight_zero_point", "qzeros")) is not None:
            fill_nibbles(zero_points, 7, 9, draw)
        return
    fill_nibbles(codes, 0, 15, draw)
    scale = wanted / E2M1_DEVIATION
    fill_scales(scales, NVFP4_SCALE if scales.dtype == torch.float8_e4m3fn else scale, draw)
    whole = {
        "weight_scale_2": scale / NVFP4_SCALE,
        "weight_global_scale": NVFP4_SCALE / scale,
        "input_global_scale": 1 / FP8_INPUT_SCALE,
    }
    for end, value in whole.items():
        if (global_scales := sibling(end)) is not None:
            global_scales.fill_(value)


@torch.no_grad()
def randomise(model: torch.nn.Module) -> None:
    """Call it before the engine repacks the weights. 8-bit integers stay as they are."""
    parameters = {name: p for name, p in model.named_parameters() if not p.is_meta}
    for name, weights in parameters.items():
        draw = generator(name, weights)
        if weights.dtype in (torch.uint8, torch.int32) and CODES.fullmatch(name):
            if integer_bits(model.get_submodule(name.rpartition(".")[0])) == 4:
                randomise_four_bit(name, parameters)
        elif weights.dtype == torch.float8_e4m3fn and not name.endswith("scale"):
            values = torch.empty_like(weights, dtype=torch.bfloat16)
            limit = torch.finfo(weights.dtype).max
            weights.copy_(values.normal_(std=FP8_DEVIATION, generator=draw).clamp_(-limit, limit))
            scale = deviation(name, weights.shape[-1]) / FP8_DEVIATION
            for suffix in "_scale", "_scale_inv":
                scales = parameters.get(name + suffix)
                if scales is not None:
                    fill_scales(scales, scale, draw)
        elif not is_wide(weights):
            continue
        elif name.endswith("input_scale"):
            weights.fill_(FP8_INPUT_SCALE)
        elif bias := BIAS_DEVIATIONS.get(name.rpartition(".")[2]):
            weights.normal_(std=bias, generator=draw)
        elif "norm" in name and name.endswith("weight"):
            weights.fill_(1)
        elif weights.dim() > 1 and name.endswith("weight"):
            weights.normal_(std=deviation(name, weights.shape[-1]), generator=draw)


def is_wide(weights: torch.Tensor) -> bool:
    return weights.is_floating_point() and weights.element_size() > 1
