"""Random weights under which a model works as a trained one does.

The engines' own dummy weights are so small that every token picks the same experts, and that a
wrong layer would not show in the logits.
"""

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


def deviation(name: str, weights: torch.Tensor) -> float:
    if "embed" in name:
        return 1.0
    gain = next((gain for end, gain in GAINS.items() if name.endswith(end)), OTHER_GAIN)
    return float(gain * weights.shape[-1] ** -0.5)


@torch.no_grad()
def randomise(model: torch.nn.Module) -> None:
    """Call it before the engine repacks the weights. Integer formats stay as they are."""
    parameters = {name: p for name, p in model.named_parameters() if not p.is_meta}
    for name, weights in parameters.items():
        draw = torch.Generator(weights.device).manual_seed(zlib.crc32(name.encode()))
        if weights.dtype == torch.float8_e4m3fn:
            values = torch.empty_like(weights, dtype=torch.bfloat16)
            limit = torch.finfo(weights.dtype).max
            weights.copy_(values.normal_(std=FP8_DEVIATION, generator=draw).clamp_(-limit, limit))
            scale = deviation(name, weights) / FP8_DEVIATION
            for suffix in "_scale", "_scale_inv":
                scales = parameters.get(name + suffix)
                if scales is not None and is_wide(scales):
                    scales.uniform_(0.5 * scale, 1.5 * scale, generator=draw)
        elif not is_wide(weights):
            continue
        elif name.endswith("input_scale"):
            weights.fill_(FP8_INPUT_SCALE)
        elif "norm" in name and name.endswith("weight"):
            weights.fill_(1)
        elif weights.dim() > 1 and name.endswith("weight"):
            weights.normal_(std=deviation(name, weights), generator=draw)


def is_wide(weights: torch.Tensor) -> bool:
    return weights.is_floating_point() and weights.element_size() > 1
