"""Tunes fused_moe on 4-bit weights, then times it against the whole layers that engines run."""

import dataclasses
import functools
from statistics import geometric_mean

import moe_bench
from moe_bench import TOKENS, Peer, cases_of

# isort: split
import torch
from four_bit_peers import vllm_experts, vllm_launch
from plans import expert_matrix, reference, relative_error

# sizes, axes, and the peers that an engine picks for the model by default
MODELS = {
    "gpt_oss_20b_tp1": (
        (32, 4, 2880, 2880),
        {"quant": "mxfp4", "activation": "swiglu_oai", "bias": 1},
        ("triton_kernels", "humming", "marlin"),
    ),
    "deepseek_v4_flash_tp4": (
        (256, 6, 4096, 512),
        {"quant": "mxfp4", "activation": "silu_clamp"},
        ("humming", "humming_fp8", "marlin"),
    ),
    "kimi_k2.5_tp8": ((384, 8, 7168, 256), {"quant": "int4_group32"}, ("humming", "marlin")),
    "qwen3_235b_tp4": ((128, 8, 4096, 384), {"quant": "nvfp4"}, ("humming", "marlin")),
}
# The other formats, untuned, on Qwen3-30B-A3B's layer. GPTQ and AWQ checkpoints are mostly fp16.
OTHERS = {
    f"{quant}{'_zp' * zeros}_fp16": (
        moe_bench.MODELS["qwen3_30b_tp1"],
        {"quant": quant, "zero_points": zeros, "dtype": "fp16"},
        ("humming", "marlin"),
    )
    for quant, zeros in (
        ("nvfp4", 0),
        *(("int4_group64", 0), ("int4_group128", 0)),
        *(("int4_group32", 1), ("int4_group64", 1), ("int4_group128", 1)),
    )
}
# The tuner takes shapes that all name the same axes.
AXES = {"quant": None, "activation": "silu", "bias": 0}
CASES = {
    name: [case._replace(held_out=name in OTHERS) for case in cases_of(name, sizes, **AXES | axes)]
    for name, (sizes, axes, _) in (MODELS | OTHERS).items()
}
# vLLM's default for DeepSeek-V4 quantises the activations to fp8, which the reference does not.
FP8_PEER, FP8_ROOM = "humming_fp8", 0.08


def vllm_peer(name, experts, layer):
    return Peer(vllm_launch(experts, layer), room=FP8_ROOM if name == FP8_PEER else 0.02)


def working_experts(name, layers):
    """Compiles a peer's kernels. Marlin can fail silently, so one output is checked here too."""
    for package in ("vllm", "humming") if name.startswith("humming") else ("vllm",):
        if not moe_bench.is_installed(package):
            raise ImportError(f"{package} is not installed")
    experts = vllm_experts(name, layers[0], TOKENS)
    peers = [vllm_peer(name, experts, layer) for layer in layers]
    outputs = [peer.launch() for peer in peers]
    error = relative_error(outputs[0], reference(layers[0]))
    if not error < peers[0].room:
        raise RuntimeError(f"its output is wrong, by {error:.1%}")
    return experts


@functools.cache
def engines_experts(model):
    layers, loaded = [moe_bench.layer_of(case) for case in CASES[model]], {}

    def load(name):
        try:
            loaded[name] = working_experts(name, layers)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            print(f"{name} is left out of {model}: {reason}", flush=True)

    for name in (MODELS | OTHERS)[model][2]:
        load(name)
    if not loaded and layers[0].options["quant"].startswith("int4"):
        load("vllm_triton")
    return loaded


@functools.cache
def dense_matrices(model):
    layer = moe_bench.layer_of(CASES[model][0])
    experts = range(len(layer.down))
    return {
        name: torch.stack([expert_matrix(layer, name, e).to(layer.x.dtype) for e in experts])
        for name in layer.stored
    }


def our_bf16(model, layer):
    """Untuned, on the same weights."""
    options = {k: v for k, v in layer.options.items() if k not in ("quant", "zero_points")}
    dense = dataclasses.replace(layer, **dense_matrices(model), options=options, stored={})
    return Peer(functools.partial(dense.experts(), layer.x, layer.ids, layer.weights))


def make_peers(case, layer, _):
    model = case.name.split("/")[0]
    loaded = engines_experts(model)
    peers = {name: vllm_peer(name, experts, layer) for name, experts in loaded.items()}
    return peers if set(peers) - {FP8_PEER} else peers | {"our_bf16": our_bf16(model, layer)}


def warm_up(case):
    engines_experts(case.name.split("/")[0])


def report(results):
    for model in OTHERS | MODELS:
        moe_bench.summarise(model, [r for r in results if r.case.name.startswith(f"{model}/")])
    results = [result for result in results if not result.case.held_out]
    sixteen = [
        result._replace(peers={name: us for name, us in result.peers.items() if name != FP8_PEER})
        for result in results
    ]
    if sixteen != results:
        moe_bench.summarise("All peers", results)
    moe_bench.summarise("Peers with 16-bit activations", sixteen)
    if ratios := [r.ours / r.floor for r in results if 16 <= r.case.shape["tokens"] <= 256]:
        print(f"  {geometric_mean(ratios):.3f}x the floor from 16 to 256 tokens")


def main():
    options = moe_bench.parser_for(__doc__).parse_args()
    cases = moe_bench.chosen(options, [case for cases in CASES.values() for case in cases])
    results = moe_bench.measure(options, cases, make_peers, lambda _: None, warm_up)
    report(results)
    moe_bench.save("fused_moe_4bit", results)


if __name__ == "__main__":
    main()
