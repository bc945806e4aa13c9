"""The 16-bit kernels of fused_moe that are nobody's default, each at the best of a few configs."""

import contextlib

from cuda_runner import moe_config, tiles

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


def fastest(configs, launcher_of, watch):
    """Plans are not all kept, as a workspace can take half a gigabyte."""
    times = {}
    for index, config in enumerate(configs):
        with contextlib.suppress(InvalidError):  # it does not fit in shared memory
            launch = launcher_of(config)
            launch()
            times |= watch.medians_us({index: launch}, 3)
    return launcher_of(configs[min(times, key=times.get)])


def other_kernels(shape, launcher_of, watch):
    """By name, those that are meant for the shape."""
    if shape.get("quant", "none") != "none":
        return {}
    if shape["tokens"] == 1:
        return {"one_launch": fastest(ONE_LAUNCH, launcher_of, watch)}
    if shape["tokens"] >= 64 and shape["intermediate"] <= 256:
        return {"on_chip": fastest(ON_CHIP, launcher_of, watch)}
    return {}
