"""The 16-bit kernels of fused_moe that are nobody's default, each at the best of a few configs."""

import contextlib
import functools

import torch
from cuda_runner import moe_config, tiles
from plans import Plan

from gputune.errors import InvalidError

ONE_LAUNCH = [
    moe_config(tiles("gemv", 16, up, depth), tiles("gemv", 16, down, depth), adds=False)
    for up, down in ((128, 128), (128, 256), (256, 256))
    for depth in (128, 256)
]
ON_CHIP = [
    moe_config(tiles("on_chip", tokens, rows, depth), overlap=False)
    for tokens in (16, 64, 128, 176)
    for rows, depth in ((128, 128), (256, 64))
]


def fastest(shape, configs, layer, cache, watch):
    """Plans are not all kept, as a workspace can take half a gigabyte."""
    out, times = torch.empty_like(layer.x), {}

    def launcher(config):
        return functools.partial(Plan(shape, config, cache), layer, out.fill_(float("nan")))

    for index, config in enumerate(configs):
        with contextlib.suppress(InvalidError):  # it does not fit in shared memory
            launch = launcher(config)
            launch()
            times |= watch.medians_us({index: launch}, 3)
    return launcher(configs[min(times, key=times.get)])


def other_kernels(shape, layer, cache, watch):
    """By name, those that are meant for the shape."""
    if shape.get("quant", "none") != "none":
        return {}
    if shape["tokens"] == 1:
        return {"one_launch": fastest(shape, ONE_LAUNCH, layer, cache, watch)}
    if shape["tokens"] >= 64 and shape["intermediate"] <= 256:
        return {"on_chip": fastest(shape, ON_CHIP, layer, cache, watch)}
    return {}
