"""Shapes and configs of ep_dispatch and ep_combine for tests and benchmarks."""

BITS = {"bf16": 16, "fp8_e4m3": 8, "fp4": 4}


def ep_shape(tokens, hidden, experts, topk, ep_size, topology="loopback", **formats):
    sizes = dict(tokens=tokens, hidden=hidden, experts=experts, topk=topk, ep_size=ep_size)
    return sizes | dict(topology=topology, dtype="bf16", quant="none") | formats


def ep_config(blocks, warps, unroll, transfer=None, overlap=True, streaming=False):
    config = dict(blocks=blocks, warps=warps, unroll=unroll, overlap=overlap)
    config |= dict(stream_loads=streaming, stream_stores=streaming)
    return config | ({"transfer": transfer} if transfer else {})


def configs_for(op, shape):
    """From one warp to far more blocks than a GPU holds, with every unroll and transfer."""
    if op == "ep_dispatch":
        return {
            "one_warp": ep_config(1, 1, 8, overlap=False),
            "odd": ep_config(7, 3, 1, streaming=True),
            "wide": ep_config(4096, 16, 2),
            "usual": ep_config(128, 8, 4),
        }
    cast = shape["quant"] == "fp8"
    longest = 2 if shape["ep_size"] == 8 and not cast else 4
    return {
        f"{name}_{transfer}": config
        for transfer in (["push"] if cast else ["pull", "push"])
        for name, config in {
            "one_warp": ep_config(1, 1, longest, transfer, overlap=False),
            "odd": ep_config(7, 3, 1, transfer, streaming=True),
            "wide": ep_config(4096, 16, 2, transfer),
        }.items()
    }


# An op with the axes that choose its formats
VARIANTS = {
    "dispatch_bf16": ("ep_dispatch", {}),
    "dispatch_fp8": ("ep_dispatch", {"dtype": "fp8_e4m3"}),
    "dispatch_fp4": ("ep_dispatch", {"dtype": "fp4"}),
    "combine_bf16": ("ep_combine", {}),
    "combine_fp8": ("ep_combine", {"quant": "fp8"}),
}
