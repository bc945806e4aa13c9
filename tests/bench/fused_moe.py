"""Tunes fused_moe, then times it against other MoE layers on the same inputs and routing."""

import argparse
import fnmatch
import sys
from statistics import geometric_mean

try:
    import torch
except ImportError:
    sys.exit("skipped: this benchmark needs torch")
if not torch.cuda.is_available():
    sys.exit("skipped: this benchmark needs a GPU")

from gpu_timing import Stopwatch, add_tuning_options, tuned_configs, write_table

# isort: split
import vllm_peer
from cuda_runner import as_text, moe_shape
from moe_peers import torch_grouped
from plans import Plan, is_close, random_layer, reference

TOKENS = (1, 16, 64, 256, 1024, 4096)
# experts, topk, hidden, intermediate, and the skew of the routing
MAIN = {
    "mixtral_tp2": (8, 2, 4096, 7168, 0),
    "mixtral_tp4": (8, 2, 4096, 3584, 0),
    "mixtral_tp8": (8, 2, 4096, 1792, 0),
    "qwen3_30b_tp1": (128, 8, 2048, 768, 0),
}
HELD_OUT = {
    "deepseek_v3_tp8": (256, 8, 7168, 256, 0),
    "gpt_oss_20b_tp1": (32, 4, 2880, 2880, 0),
    "llama4_scout_tp8": (16, 1, 5120, 1024, 0),
    "mixtral_tp8_skewed": (8, 2, 4096, 1792, 1.2),
    "qwen3_30b_tp1_skewed": (128, 8, 2048, 768, 1.2),
}


def tune(options, ops, shapes):
    """For each shape, every op's winner."""
    reused = {"fused_moe": options.reuse, "vllm_moe": options.reuse or options.reuse_vllm}
    configs = [tuned_configs(options.state, op, shapes, options.tune, reused[op]) for op in ops]
    return [dict(zip(ops, winners, strict=True)) for winners in zip(*configs, strict=True)]


def contenders(options, shape, winners, layer, out):
    """`winners` maps each tuned op to its config for this shape."""
    tuned = Plan(shape, winners["fused_moe"], options.state / "cache")
    untuned = Plan(shape, None, options.state / "cache")
    launches = {
        "ours": lambda: tuned(layer, out),
        "untuned": lambda: untuned(layer, out),
        "torch_grouped": torch_grouped(layer, out),
    }
    if "vllm_moe" in winners:
        launches["vllm_shipped"] = vllm_peer.vllm_layer(layer, out, "shipped")
        launches["vllm_tuned"] = vllm_peer.vllm_layer(layer, out, winners["vllm_moe"])
    return launches


def time_case(options, watch, ceilings, shape, skew, winners):
    torch.manual_seed(shape["tokens"])
    layer = random_layer(shape, skew)
    out, expected = torch.empty_like(layer.x), reference(layer)
    launches = contenders(options, shape, winners, layer, out)
    for name, launch in launches.items():
        out.fill_(float("nan"))
        launch()
        if not is_close(out, expected):
            sys.exit(f"{name} gives wrong output for {as_text(shape)}")
    expert_weights = 3 * shape["hidden"] * shape["intermediate"]
    touched_bytes = 2 * expert_weights * len(layer.ids.unique())
    flops = 2 * expert_weights * layer.ids.numel()
    floor_us = max(touched_bytes / ceilings[0], flops / ceilings[1])
    return watch.medians_us(launches, options.rounds), floor_us


def summarise(results):
    ours, floors = [r[1] for r in results], [r[3] for r in results]
    peers = {name: [r[2][name] for r in results] for name in results[0][2]}
    peers["the fastest peer"] = [min(r[2].values()) for r in results]
    peers["our untuned default"] = [r[4] for r in results]
    for name, times in peers.items():
        ratios = [peer / own for peer, own in zip(times, ours, strict=True)]
        print(f"{geometric_mean(ratios):.3f}x {name} by geomean, {min(ratios):.3f}x at worst")
    print(f"{geometric_mean(o / f for o, f in zip(ours, floors, strict=True)):.3f}x the floor")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="*", help="a pattern, such as 'mixtral_tp8/*'")
    parser.add_argument("--held-out", action="store_true", help="other models, skewed routing")
    parser.add_argument("--rounds", type=int, default=21)
    add_tuning_options(parser)
    parser.add_argument("--reuse-vllm", action="store_true", help="as --reuse, for vllm_moe alone")
    return parser.parse_args()


def ops_to_tune(options):
    if reason := vllm_peer.why_absent():
        print(f"vLLM is left out: {reason}")
        return ["fused_moe"]
    vllm_peer.share_cache(options.state)
    return ["fused_moe", "vllm_moe"]


def main():
    options = parse_options()
    cases = [
        (f"{model}/{tokens}", moe_shape(tokens, *sizes), skew)
        for model, (*sizes, skew) in (HELD_OUT if options.held_out else MAIN).items()
        for tokens in TOKENS
        if fnmatch.fnmatch(f"{model}/{tokens}", options.cases)
    ]
    if not cases:
        sys.exit(f"no case matches {options.cases!r}")
    ops, shapes = ops_to_tune(options), [shape for _, shape, _ in cases]
    tuned = tune(options, ops, shapes)
    if "vllm_moe" in ops:
        vllm_peer.compile_ahead(
            (shape, config)
            for shape, winners in zip(shapes, tuned, strict=True)
            for config in ("shipped", winners["vllm_moe"])
        )

    watch = Stopwatch()
    ceilings = watch.ceilings()
    print(f"{torch.cuda.get_device_name()}: {ceilings[0] / 1e6:.2f} TB/s read,", end=" ")
    print(f"{ceilings[1] / 1e6:.0f} TFLOP/s. Times in microseconds.")
    results = []
    for (case, shape, skew), winners in zip(cases, tuned, strict=True):
        times, floor_us = time_case(options, watch, ceilings, shape, skew, winners)
        if not results:
            print(f"{'case':26}{'floor':>8}", *(f"{name:>13}" for name in times), "  gain")
        row = [f"{case:26}{floor_us:8.1f}", *(f"{t:13.1f}" for t in times.values())]
        ours, untuned = times.pop("ours"), times.pop("untuned")
        print(*row, f"{min(times.values()) / ours:6.2f}")
        results.append((case, ours, times, floor_us, untuned))
    summarise(results)
    rows = [(r[0], r[1], *peer, r[3]) for r in results for peer in r[2].items()]
    print("wrote", write_table("fused_moe_held_out" if options.held_out else "fused_moe", rows))


if __name__ == "__main__":
    main()
