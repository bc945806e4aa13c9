"""What the benchmarks of fused_moe share: their options, and checking and timing each case."""

import argparse
import dataclasses
import fnmatch
import functools
import importlib.util
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

try:
    import torch
except ImportError:
    sys.exit("skipped: this benchmark needs torch")
if not torch.cuda.is_available():
    sys.exit("skipped: this benchmark needs a GPU")

from gpu_timing import Stopwatch, add_tuning_options, tuned_configs, write_table

# isort: split
from cuda_runner import as_text, moe_shape
from plans import Plan, is_fp8, matches, random_layer, random_routing, reference, relative_error

# isort: split
from baseline import baseline_layer
from other_kernels import other_kernels

from gputune.ops.moe_packing import FOUR_BIT

# vllm.py, the benchmark in this folder, would hide an installed vLLM.
sys.path.sort(key=lambda entry: Path(entry).resolve() == Path(__file__).resolve().parent)

MOST_PROCESS_BYTES = 9 << 30
TOKENS = (1, 16, 64, 256, 1024, 4096)
# experts, topk, hidden, intermediate
MODELS = {
    "mixtral_tp2": (8, 2, 4096, 7168),
    "mixtral_tp4": (8, 2, 4096, 3584),
    "mixtral_tp8": (8, 2, 4096, 1792),
    "qwen3_30b_tp1": (128, 8, 2048, 768),
    "deepseek_v3_tp8": (256, 8, 7168, 256),
    "qwen3_next_tp1": (512, 10, 2048, 512),
    "qwen3_next_tp4": (512, 10, 2048, 128),
}


class Case(NamedTuple):
    name: str
    shape: dict
    skew: float
    held_out: bool = False  # and so not tuned
    config: dict | None = None
    vllm_config: dict | None = None


class Peer(NamedTuple):
    """`output` gives what is checked, where `launch` alone does not make it. `room` is the error
    that it may have, if that is not the format's."""

    launch: object
    output: object = None
    room: float | None = None


class Result(NamedTuple):
    case: Case
    ours: float
    own: dict  # our other times, which are not peers
    peers: dict
    floor: float


def cases_of(name, sizes, tokens=TOKENS, skew=0, **axes):
    return [Case(f"{name}/{n}", moe_shape(n, *sizes, **axes), skew) for n in tokens]


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cases", default="*", help="a pattern, such as 'mixtral_tp8/*'")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--untuned", action="store_true", help="tune nothing, of ours or vLLM's")
    add_tuning_options(parser)
    parser.add_argument("--reuse-vllm", action="store_true", help="as --reuse, for vllm_moe alone")
    parser.add_argument(
        "--baseline", action="append", default=[], help="another build's libgputune-kernels.so"
    )
    return parser


def is_installed(package):
    spec = importlib.util.find_spec(package)
    return bool(spec and spec.submodule_search_locations)


def chosen(options, cases):
    matching = [case for case in cases if fnmatch.fnmatch(case.name, options.cases)]
    return matching or sys.exit(f"no case matches {options.cases!r}")


def winners(options, op, shapes):
    if options.untuned or not shapes:
        return [None] * len(shapes)
    reuse = options.reuse or (op == "vllm_moe" and options.reuse_vllm)
    return tuned_configs(options.state, op, shapes, options.tune, reuse)


def check(case, layer, ours, peers):
    """Peers round more often than we do, or add atomically, so they are given more room."""
    expected, room = reference(layer), 0.04 if is_fp8(case.shape) else 0.02
    wrong = [name for name, launch in ours.items() if not matches(launch(), layer, expected)]
    for name, peer in peers.items():
        if not relative_error((peer.output or peer.launch)(), expected) < (peer.room or room):
            wrong.append(name)
    if wrong:
        sys.exit(f"wrong output from {', '.join(wrong)} for {as_text(case.shape)}")


def floor_us(case, layer, ceilings):
    """fp8 is taken to multiply twice as fast as bf16, and 4 bits no faster. Of 4-bit experts, what
    is read is the checkpoint's codes and scales."""
    stored = [array for matrix in layer.stored.values() for array in matrix if array is not None]
    expert_bytes = sum(array[0].nbytes for array in stored or (layer.gate_up, layer.down))
    operations = 6 * case.shape["hidden"] * case.shape["intermediate"] * layer.ids.numel()
    rate = ceilings[1] * (2 if is_fp8(case.shape) else 1)
    return max(expert_bytes * len(layer.ids.unique()) / ceilings[0], operations / rate)


@functools.cache
def four_bit_layer(**shape):
    torch.manual_seed(0)
    layer = random_layer(shape)
    if shape["quant"] == "nvfp4":
        # Gate and up share a global scale in published checkpoints, and vLLM reads only the gate's.
        gate_up = layer.stored["gate_up"]
        gate_up.global_scales[:, 1] = gate_up.global_scales[:, 0]
        layer.gate_up = gate_up.packed("gate_up", dtype=layer.x.dtype, **layer.options)
    return layer


def layer_of(case):
    """A 4-bit model's cases share their weights, which every peer has to repack."""
    tokens, experts, topk = (case.shape[axis] for axis in ("tokens", "experts", "topk"))
    shared = case.shape.get("quant") in FOUR_BIT and four_bit_layer(**case.shape | {"tokens": 1})
    torch.manual_seed(tokens)
    if not shared:
        return random_layer(case.shape, case.skew)
    x = shared.x.new_empty(tokens, case.shape["hidden"]).normal_()
    ids, weights = random_routing(tokens, experts, topk, case.skew, x.device)
    return dataclasses.replace(shared, x=x, ids=ids, weights=weights)


def launcher(shape, layer, cache, config):
    plan, out = Plan(shape, config, cache), torch.full_like(layer.x, float("nan"))
    return lambda: plan(layer, out)


def contenders(options, case, make_peers, watch):
    """The layer, and our launches and the peers on it, with their outputs checked."""
    layer, cache = layer_of(case), options.state / "cache"
    launcher_of = functools.partial(launcher, case.shape, layer, cache)
    ours = {"ours": launcher_of(case.config), "untuned": launcher_of(None)}
    if case.shape["topk"] > 2 and case.shape["tokens"] >= 1024:
        ours["any_order"] = launcher(case.shape | {"any_order": 1}, layer, cache, None)
    ours |= other_kernels(case.shape, launcher_of, watch)
    for path in options.baseline:
        ours[f"baseline:{path}"] = baseline_layer(path, case.shape, layer, cache)
    peers = make_peers(case, layer, watch)
    check(case, layer, ours, peers)
    return layer, ours, peers


def compile_cases(options, cases, make_peers):
    for case in cases:
        contenders(options, case, make_peers, Stopwatch())
        torch.cuda.empty_cache()


def time_cases(options, cases, make_peers, ceilings):
    watch, results = Stopwatch(), []
    for case in cases:
        layer, ours, peers = contenders(options, case, make_peers, watch)
        launches = ours | {name: peer.launch for name, peer in peers.items()}
        times, floor = watch.medians_us(launches, options.rounds), floor_us(case, layer, ceilings)
        listed = "  ".join(f"{name} {time:.1f}" for name, time in times.items())
        own = {name: times.pop(name) for name in ours}
        results.append(Result(case, own.pop("ours"), own, times, floor))
        gain = min(times.values()) / results[-1].ours
        print(f"{case.name:28} {gain:5.2f}x  floor {floor:.1f}  {listed}", flush=True)
    torch.cuda.empty_cache()
    return results


def with_winners(options, cases, vllm_shape):
    def by_name(op, shape_of):
        shapes = {c.name: shape for c in cases if not c.held_out and (shape := shape_of(c))}
        return dict(zip(shapes, winners(options, op, list(shapes.values())), strict=True))

    theirs, ours = by_name("vllm_moe", vllm_shape), by_name("fused_moe", lambda case: case.shape)
    return [c._replace(config=ours.get(c.name), vllm_config=theirs.get(c.name)) for c in cases]


def measure(options, cases, make_peers, vllm_shape, warm_up):
    """`make_peers(case, layer, watch)` gives a Peer for each name, and `vllm_shape(case)` what to
    tune vllm_moe at, if anything.

    Compiling the peers takes far longer than timing them, so each model has a process. They run
    `warm_up(case)` during the tuning, then compile side by side, and then take turns to time."""
    models = {case.name.split("/")[0]: case for case in cases}
    pools = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in models}
    started = [pools[name].submit(warm_up, case) for name, case in models.items()]
    cases = with_winners(options, cases, vllm_shape)
    work = {
        pool: (options, [case for case in cases if case.name.startswith(f"{name}/")], make_peers)
        for name, pool in pools.items()
    }
    for task in started:
        task.result()
    at_once = torch.cuda.get_device_properties(0).total_memory // MOST_PROCESS_BYTES
    with ThreadPoolExecutor(max(at_once, 1)) as threads:
        list(threads.map(lambda pool: pool.submit(compile_cases, *work[pool]).result(), work))
    ceilings = Stopwatch().ceilings()
    print(f"{torch.cuda.get_device_name()}: {ceilings[0] / 1e6:.2f} TB/s read,", end=" ")
    print(f"{ceilings[1] / 1e6:.0f} TFLOP/s in bf16. Times in microseconds.", flush=True)
    return [
        result
        for pool, share in work.items()
        for result in pool.submit(time_cases, *share, ceilings).result()
    ]


def summarise(title, results):
    if not results:
        return
    names = dict.fromkeys(name for result in results for name in result.peers)
    others = {name: [(r.peers[name], r) for r in results if name in r.peers] for name in names}
    others["the fastest peer"] = [(min(r.peers.values()), r) for r in results]
    others["our untuned default"] = [(r.own["untuned"], r) for r in results]
    print(f"{title}, {len(results)} cases:")
    for name, pairs in others.items():
        ratios = [time / result.ours for time, result in pairs]
        part = f" ({len(pairs)} cases)" if len(pairs) < len(results) else ""
        mean, worst = geometric_mean(ratios), min(ratios)
        print(f"  {mean:.3f}x {name} by geomean, {worst:.3f}x at worst{part}")
    for name in dict.fromkeys(name for r in results for name in r.own if name != "untuned"):
        ratios = [r.own[name] / r.own["untuned"] for r in results if name in r.own]
        mean, span = geometric_mean(ratios), f"{min(ratios):.3f}x to {max(ratios):.3f}x"
        print(f"  untuned, {mean:.3f}x {name}, from {span} ({len(ratios)} cases)")
    print(f"  {geometric_mean(r.ours / r.floor for r in results):.3f}x the floor")


def save(name, results):
    rows = [(r.case.name, r.ours, *peer, r.floor) for r in results for peer in r.peers.items()]
    if rows:
        print("wrote", write_table(name, rows))
