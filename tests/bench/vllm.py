"""Tunes and exports vLLM's tables, then times them against its default and shipped configs.

vLLM's own loader picks every config, from the exported files as from its packaged ones.
"""

import argparse
import dataclasses
import fnmatch
import json
import math
import sys
import time
from pathlib import Path
from statistics import fmean, geometric_mean, stdev

from moe_bench import MODELS

# isort: split
import torch
import triton
import vllm_peer
from gpu_timing import Stopwatch, add_tuning_options, tunectl, write_table

# isort: split
from cuda_runner import ROOT, as_text, moe_shape
from plans import is_close, random_layer, random_routing, reference

TABLES = ("mixtral_tp2", "mixtral_tp4", "mixtral_tp8", "qwen3_30b_tp1")
MANIFEST = json.loads((ROOT / "kernels/ops/vllm_moe/op.json").read_text())
SWEEP = MANIFEST["shape"]["tokens"]["sweep"]
# The steps of a made-up server, spread evenly on a logarithmic scale, so that each row of a table
# is also tried on both sides of its own size.
DECODE_STEPS = [3, 5, 7, 10, 14, 19, 27, 38, 53, 74, 104, 146]
PROMPT_STEPS = [round(200 * 1.23**step) for step in range(19)]
DECODES_PER_PROMPT = 9
PEERS = ("default", "shipped")
ALLOWED = 1.01
MIN_ROUTINGS = 8
LAYERS = 4  # where the weights lie in memory favours one config or another
STANDARD_ERRORS = 3


def tune_and_export(options, models):
    for model, sizes in models.items():
        axes = as_text(moe_shape(0, *sizes)).split()[1:]
        began = time.monotonic()
        arguments = ["--wait", "--share", *options.tune.split()]
        tunectl(options.state, "tune", "vllm_moe", *axes, *arguments)
        print(f"tuned {model} in {time.monotonic() - began:.1f} s")
    tables = options.state / "tables"
    tunectl(options.state, "export", "--format", "vllm", tables)
    return tables


def check(layer, configs):
    out, expected = torch.empty_like(layer.x), reference(layer)
    for name, config in configs.items():
        out.fill_(float("nan"))
        vllm_peer.vllm_layer(layer, out, config)()
        if not is_close(out, expected):
            sys.exit(f"{name} gives wrong output at {len(out)} tokens")


def too_close_to_call(ours, peer):
    """Whether further routings could still put ours on the other side of what is allowed."""
    leads = [ALLOWED * theirs - own for own, theirs in zip(ours, peer, strict=True)]
    return abs(fmean(leads)) < STANDARD_ERRORS * stdev(leads) / math.sqrt(len(leads))


def time_size(options, watch, shape, sources):
    """Each source's mean over routings and layers. Sources with one config share its time."""
    torch.manual_seed(shape["tokens"])
    configs = {name: vllm_peer.resolve(shape, source) for name, source in sources.items()}
    keys = {name: json.dumps(config, sort_keys=True) for name, config in configs.items()}
    distinct = {keys[name]: config for name, config in configs.items()}
    layers, times = [random_layer(shape) for _ in range(LAYERS)], {key: [] for key in distinct}
    check(layers[0], distinct)
    out, ours, began = torch.empty_like(layers[0].x), times[keys["ours"]], time.monotonic()

    def wants_more():
        if len(ours) < MIN_ROUTINGS:
            return True
        peers = [peer for peer in times.values() if peer is not ours]
        judged = shape["tokens"] in SWEEP and any(too_close_to_call(ours, p) for p in peers)
        seconds = options.most_seconds if judged else options.seconds if peers else 0
        return time.monotonic() < began + seconds

    while wants_more():
        ids, _ = random_routing(shape["tokens"], shape["experts"], shape["topk"])
        routed = dataclasses.replace(layers[len(ours) % LAYERS], ids=ids)
        launches = {key: vllm_peer.vllm_layer(routed, out, c) for key, c in distinct.items()}
        for key, median in watch.medians_us(launches, options.rounds).items():
            times[key].append(median)
    return {name: fmean(times[key]) for name, key in keys.items()}


def floor_us(shape, ceilings):
    weights = 3 * shape["hidden"] * shape["intermediate"]
    chosen = shape["experts"] * (1 - (1 - shape["topk"] / shape["experts"]) ** shape["tokens"])
    flops = 2 * weights * shape["tokens"] * shape["topk"]
    return max(2 * weights * chosen / ceilings[0], flops / ceilings[1])


def report(model, times):
    """Prints one model's results. True if its table does what is promised."""
    print(f"\n{model:18}{'ours':>9}", *(f"{peer:>9}{'gain':>6}" for peer in PEERS))
    for tokens in SWEEP:
        row = times[tokens]
        cells = (f"{row[peer]:9.1f}{row[peer] / row['ours']:6.3f}" for peer in PEERS)
        print(f"{tokens:<18}{row['ours']:9.1f}", *cells)
    good = True
    for peer in PEERS:
        gains = [times[tokens][peer] / times[tokens]["ours"] for tokens in SWEEP]
        print(f"{geometric_mean(gains):.3f}x {peer} by geomean, {min(gains):.3f}x at worst")
        good &= geometric_mean(gains) > 1 and min(gains) >= 1 / ALLOWED
    report_steps(times)
    return good


def report_steps(times):
    kinds = {"decode": DECODE_STEPS, "prompt": PROMPT_STEPS}
    means = {
        kind: [fmean(times[tokens][name] for tokens in steps) for name in ("shipped", "ours")]
        for kind, steps in kinds.items()
    }
    means["mixed"] = [
        (DECODES_PER_PROMPT * decode + prompt) / (DECODES_PER_PROMPT + 1)
        for decode, prompt in zip(*means.values(), strict=True)
    ]
    for kind, (old, new) in means.items():
        print(f"a mean {kind} step of one layer: {old:.1f} before,", end=" ")
        print(f"{new:.1f} with our table ({old / new:.3f}x)")
    gains = {t: times[t]["shipped"] / times[t]["ours"] for t in DECODE_STEPS + PROMPT_STEPS}
    for word, tokens in ("worst", min(gains, key=gains.get)), ("best", max(gains, key=gains.get)):
        print(f"the {word} step, of {tokens} tokens: {gains[tokens]:.3f}x")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="*", help=f"a pattern for {', '.join(TABLES)}")
    parser.add_argument("--seconds", type=float, default=0.2, help="of timing, for each size")
    parser.add_argument("--most-seconds", type=float, default=2, help="where the result is close")
    parser.add_argument("--rounds", type=int, default=3, help="for each routing")
    add_tuning_options(parser, reuse=False)
    parser.add_argument("--tables", type=Path, help="time this folder's tables; tune nothing")
    return parser.parse_args()


def main():
    options = parse_options()
    if reason := vllm_peer.why_absent():
        sys.exit(f"skipped: {reason}")
    models = {name: MODELS[name] for name in TABLES if fnmatch.fnmatch(name, options.cases)}
    if not models:
        sys.exit(f"no case matches {options.cases!r}")
    options.state.mkdir(parents=True, exist_ok=True)
    vllm_peer.share_cache(options.state)
    sources = {"ours": options.tables or tune_and_export(options, models)} | {p: p for p in PEERS}
    # Between the rows, only the old table and the new are compared.
    tables = {name: sources[name] for name in ("ours", "shipped")}
    compared = dict.fromkeys(SWEEP, sources) | dict.fromkeys(DECODE_STEPS + PROMPT_STEPS, tables)
    shapes = {m: [moe_shape(tokens, *sizes) for tokens in compared] for m, sizes in models.items()}
    vllm_peer.compile_ahead(
        (shape, source)
        for listed in shapes.values()
        for shape in listed
        for source in compared[shape["tokens"]].values()
    )

    watch = Stopwatch()
    ceilings = watch.ceilings()
    print(
        f"{torch.cuda.get_device_name()}, {vllm_peer.release().title}, Triton {triton.__version__}."
    )
    print("Times in microseconds.")
    rows, missed = [], []
    for model in models:
        times = {
            s["tokens"]: time_size(options, watch, s, compared[s["tokens"]]) for s in shapes[model]
        }
        missed += [] if report(model, times) else [model]
        for shape in shapes[model][: len(SWEEP)]:
            row, case = times[shape["tokens"]], f"{model}/{shape['tokens']}"
            floor = floor_us(shape, ceilings)
            rows += [
                (case, row["ours"], vllm_peer.peer_name(peer), row[peer], floor) for peer in PEERS
            ]
    print("\nwrote", write_table("vllm", rows))
    if missed:
        sys.exit(f"over 1% slower at some size, or no faster by geomean: {', '.join(missed)}")


if __name__ == "__main__":
    main()
