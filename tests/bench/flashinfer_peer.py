"""FlashInfer's two CuTe-DSL products, which vLLM picks for bf16 on Hopper, each at the best of its
tactics. Its sort and the zeroing of its output are left out of the time."""

import functools
import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path

import torch
from moe_peers import PaddedRows

PACKAGE = "flashinfer.fused_moe.cute_dsl"
TILE_HEIGHTS = 64, 128
# A tile's width, and then the up product's swizzle or the down product's cluster size.
UP_TACTICS = (64, 1), (128, 1), (128, 8), (256, 1), (256, 8)
DOWN_TACTICS = (64, 1), (128, 1), (128, 2), (256, 1), (256, 2)


def add_empty_module(name, folder=None):
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    if folder:
        module.__path__ = [str(folder)]
    return sys.modules.setdefault(name, module)


@functools.cache
def kernel_modules():
    """Passes over the packages' __init__ files, which want to download kernels."""
    site = Path(importlib.util.find_spec("flashinfer").origin).parents[1]
    for name in (
        "flashinfer",
        "flashinfer.jit",
        "flashinfer.cute_dsl",
        "flashinfer.fused_moe",
        PACKAGE,
    ):
        add_empty_module(name, site.joinpath(*name.split(".")))
    add_empty_module("flashinfer.jit.moe_utils").gen_moe_utils_module = None
    return [
        importlib.import_module(f"{PACKAGE}.sm90_contiguous_{name}_fusion")
        for name in ("gather_grouped_gemm_act", "grouped_gemm_finalize")
    ]


def fastest(watch, launches):
    usable = {}
    for index, launch in enumerate(launches):
        try:
            launch()
        except ValueError:  # the tile does not suit the shape
            continue
        usable[index] = launch
    times = watch.medians_us(usable, 3)
    return min(times.values()), usable[min(times, key=times.get)]


def best_pair(layer, gate_up, out, height, watch):
    up, down = kernel_modules()
    padded, topk = PaddedRows(layer.ids, len(layer.down), height), layer.ids.shape[1]
    tile_count = padded.tile_experts.new_tensor([len(padded.tile_experts)])
    tables = padded.tile_experts, padded.tile_ends, padded.row_slots, tile_count
    between = layer.x.new_empty(len(padded.row_slots), layer.down.shape[2])
    first = functools.partial(
        up.sm90_contiguous_gather_grouped_gemm_act_fusion,
        *(layer.x, gate_up, *tables, between),
        topk=topk,
        permuted_m=len(between),
    )
    second = functools.partial(
        down.sm90_contiguous_grouped_gemm_finalize_fusion,
        *(between, layer.down, *tables, layer.weights, out),
        topk=topk,
    )
    ups = [
        functools.partial(first, tile_shape_mn=(height, n), swizzle_size=s) for n, s in UP_TACTICS
    ]
    downs = [
        functools.partial(second, tile_shape_mn=(height, n), cluster_shape_mn=(1, size))
        for n, size in DOWN_TACTICS
    ]
    times, launches = zip(fastest(watch, ups), fastest(watch, downs), strict=True)
    return sum(times), launches


def flashinfer_products(layer, watch):
    """The launch, which adds into its output, and a function that gives that output afresh."""
    gate_up, out = (
        kernel_modules()[0].interleave_up_gate_sm90(layer.gate_up),
        torch.zeros_like(layer.x),
    )
    pairs = [best_pair(layer, gate_up, out, height, watch) for height in TILE_HEIGHTS]
    _, (up, down) = min(pairs, key=lambda pair: pair[0])

    def launch():
        up()
        down()

    def output():
        out.zero_()
        launch()
        return out

    return launch, output
