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
from statistics import fmean, geometric_mean

from fused_moe import MAIN, tunectl

# isort: split
import torch
import vllm_peer
from gpu_timing import BUILD, Stopwatch, write_table

# isort: split
from cuda_runner import ROOT, as_text, moe_shape
from plans import is_close, random_layer, random_routing, reference

MANIFEST = json.loads((ROOT / "kernels/vllm_moe/op.json").read_text())
SWEEP = MANIFEST["shape"]["tokens"]["sweep"]
# Steps of a made-up server, as tokens: count. None of these sizes is in a table.
DECODE_STEPS = {3: 100, 13: 200, 42: 300, 85: 200, 180: 100}
PROMPT_STEPS = {400: 40, 900: 30, 2400: 20, 8192: 10}
STEPS = DECODE_STEPS | PROMPT_STEPS
MIN_ROUTINGS = 4
PEERS = ("default", "shipped")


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


def checked_launches(layer, configs):
    out, expected = torch.empty_like(layer.x), reference(layer)
    launches = {}
    for name, config in configs.items():
        launches[name] = vllm_peer.vllm_layer(layer, out, config)
        out.fill_(float("nan"))
        launches[name]()
        if not is_close(out, expected):
            sys.exit(f"{name} gives wrong output at {len(out)} tokens")
    return launches


def time_size(options, watch, shape, sources):
    """Each source's mean over several routings. Sources that give one config share its time."""
    torch.manual_seed(shape["tokens"])
    configs = {name: vllm_peer.resolve(shape, source) for name, source in sources.items()}
    keys = {name: json.dumps(config, sort_keys=True) for name, config in configs.items()}
    distinct = {keys[name]: config for name, config in configs.items()}
    layer, medians = random_layer(shape), []
    deadline = math.inf
    while len(medians) < MIN_ROUTINGS or time.monotonic() < deadline:
        ids, _ = random_routing(shape["tokens"], shape["experts"], shape["topk"])
        routed = dataclasses.replace(layer, ids=ids)
        if not medians:
            launches = checked_launches(routed, distinct)
            deadline = time.monotonic() + options.seconds
        else:
            out = torch.empty_like(layer.x)
            launches = {key: vllm_peer.vllm_layer(routed, out, c) for key, c in distinct.items()}
        medians.append(watch.medians_us(launches, options.rounds))
    return {name: fmean(times[key] for times in medians) for name, key in keys.items()}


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
        good &= geometric_mean(gains) > 1 and min(gains) >= 1 / 1.01
    for kind, steps in (("decode", DECODE_STEPS), ("prompt", PROMPT_STEPS), ("mixed", STEPS)):
        old, new = (
            sum(count * times[tokens][name] for tokens, count in steps.items()) / 1000
            for name in ("shipped", "ours")
        )
        print(f"{sum(steps.values())} {kind} steps of one layer: {old:.1f} ms before,", end=" ")
        print(f"{new:.1f} ms with our table ({old / new:.3f}x)")
    return good


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="*", help=f"a pattern for {', '.join(MAIN)}")
    parser.add_argument("--seconds", type=float, default=0.35, help="of timing, for each size")
    parser.add_argument("--rounds", type=int, default=3, help="for each routing")
    parser.add_argument("--state", type=BUILD.joinpath, default=BUILD / "bench/state")
    parser.add_argument("--tune", default="", help="more arguments for `tunectl tune`")
    parser.add_argument("--tables", type=Path, help="time this folder's tables; tune nothing")
    return parser.parse_args()


def main():
    options = parse_options()
    if reason := vllm_peer.why_absent():
        sys.exit(f"skipped: {reason}")
    models = {name: case[:4] for name, case in MAIN.items() if fnmatch.fnmatch(name, options.cases)}
    if not models:
        sys.exit(f"no case matches {options.cases!r}")
    options.state.mkdir(parents=True, exist_ok=True)
    vllm_peer.share_cache(options.state)
    sources = {"ours": options.tables or tune_and_export(options, models)} | {p: p for p in PEERS}
    shapes = {m: [moe_shape(t, *sizes) for t in (*SWEEP, *STEPS)] for m, sizes in models.items()}
    every_shape = [shape for listed in shapes.values() for shape in listed]
    vllm_peer.compile_ahead((shape, source) for shape in every_shape for source in sources.values())

    watch = Stopwatch()
    ceilings = watch.ceilings()
    print(f"{torch.cuda.get_device_name()}, {vllm_peer.release().title}. Times in microseconds.")
    rows, missed = [], []
    for model in models:
        times = {s["tokens"]: time_size(options, watch, s, sources) for s in shapes[model]}
        missed += [] if report(model, times) else [model]
        for shape in shapes[model][: len(SWEEP)]:
            row, case = times[shape["tokens"]], f"{model}/{shape['tokens']}"
            floor = floor_us(shape, ceilings)
            rows += [(case, row["ours"], f"vllm_{peer}", row[peer], floor) for peer in PEERS]
    print("\nwrote", write_table("vllm", rows))
    if missed:
        sys.exit(f"over 1% slower at some size, or no faster by geomean: {', '.join(missed)}")


if __name__ == "__main__":
    main()
