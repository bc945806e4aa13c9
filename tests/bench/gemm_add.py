"""Tunes gemm_add without cuBLASLt and then with it, and times both results against cuBLASLt.

The CUDA runner takes the samples, after it has compared each contender's output with the reference.
"""

import argparse
import fnmatch
import os
import random
import shutil
import sys
from statistics import geometric_mean, median
from unittest.mock import patch

try:
    import torch
except ImportError:
    sys.exit("skipped: this benchmark needs torch")
if not torch.cuda.is_available():
    sys.exit("skipped: this benchmark needs a GPU")

from gpu_timing import Stopwatch, add_tuning_options, tuned_configs, write_table

# isort: split
from cuda_runner import Runner, as_text
from gemm_cases import BENCHMARK_SIZES, DTYPES, cublaslt_config, gemm_shape

SERIES = {"own": "our kernels alone", "served": "what the tuner serves", "untuned": "the default"}
HEURISTICS = range(1, 9)
FINALISTS = 3


def case_name(shape):
    return "{dtype}/{batch}x{m}x{n}x{k}".format(**shape)


def tune_twice(options, shapes):
    """The second job starts from the first one's winners, which cuBLASLt then has to beat."""
    own, served = options.state / "own", options.state / "served"
    with patch.dict(os.environ, GPUTUNE_CUBLASLT="off"):
        own_configs = tuned_configs(own, "gemm_add", shapes, options.tune, options.reuse)
    if not options.reuse:
        shutil.rmtree(served, ignore_errors=True)
        shutil.copytree(own, served)
    return own_configs, tuned_configs(served, "gemm_add", shapes, options.tune_again, options.reuse)


def medians_us(runner, configs, rounds):
    """Each round runs every distinct config once, in a new order."""
    distinct = {as_text(dict(sorted(config.items()))): config for config in configs}
    order = [
        c
        for r in range(rounds)
        for c in random.Random(r).sample([*distinct.values()], len(distinct))
    ]
    samples = runner.must("measure", configs=order)["time_us"]
    return [median(t for c, t in zip(order, samples, strict=True) if c == x) for x in configs]


def time_case(runner, shape, tuned, rounds):
    """The peer is the best, in the final rounds, of the heuristics that led a first round."""
    prepared = runner.must("prepare", shape=shape)
    peers = [cublaslt_config(rank) for rank in HEURISTICS]
    first = medians_us(runner, peers, 3 if prepared["floor_us"] < 500 else 1)
    finalists = sorted(peers, key=lambda peer: first[peers.index(peer)])[:FINALISTS]
    times = medians_us(runner, [*tuned, prepared["default"], *finalists], rounds)
    return dict(zip(SERIES, times, strict=False)) | {
        "cublaslt": min(times[len(SERIES) :])
    }, prepared


def summarise(results):
    for dtype in DTYPES:
        cases = [times for case, times in results.items() if case.startswith(dtype)]
        for name, label in SERIES.items() if cases else ():
            gains = [times["cublaslt"] / times[name] for times in cases]
            print(f"{dtype}, {label}: {geometric_mean(gains):.3f}x cuBLASLt by geomean,", end=" ")
            print(f"{min(gains):.3f}x at worst")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=["*"], help="patterns such as 'int8/1x512x*'")
    parser.add_argument("--rounds", type=int, default=15)
    add_tuning_options(parser, "bench/gemm_add_state")
    parser.add_argument("--tune-again", default="", help="as --tune, for the job with cuBLASLt")
    return parser.parse_args()


def main():
    options = parse_options()
    shapes = [gemm_shape(*sizes, dtype) for dtype in DTYPES for sizes in BENCHMARK_SIZES]
    shapes = [s for s in shapes if any(fnmatch.fnmatch(case_name(s), p) for p in options.cases)]
    if not shapes:
        sys.exit(f"no case matches {' or '.join(options.cases)}")
    with Runner(options.state / "served/cache") as runner:
        toolchain = runner.hello("gemm_add")["toolchain"]
    if "cuBLASLt" not in toolchain:
        sys.exit("skipped: this benchmark needs cuBLASLt")
    own_configs, served_configs = tune_twice(options, shapes)

    bytes_per_us, flops_per_us = Stopwatch().ceilings()
    torch.cuda.empty_cache()
    print(
        f"{torch.cuda.get_device_name()}, {toolchain}: {bytes_per_us / 1e6:.2f} TB/s read,", end=" "
    )
    print(f"{flops_per_us / 1e6:.0f} TFLOP/s, taken twice for int8. Times in microseconds.")
    columns = "floor", *SERIES, "cublaslt", "own gain"
    print(f"{'dtype/batch x m x n x k':25}", *(f"{name:>8}" for name in columns), "served by")
    results, rows = {}, []
    with Runner(options.state / "served/cache") as runner:
        runner.hello("gemm_add")
        for shape, own, served in zip(shapes, own_configs, served_configs, strict=True):
            case = case_name(shape)
            times, work = time_case(runner, shape, [own, served], options.rounds)
            rate = flops_per_us * (2 if shape["dtype"] == "int8" else 1)
            floor_us = max(work["bytes"] / bytes_per_us, work["flops"] / rate)
            figures = (f"{figure:8.1f}" for figure in (floor_us, *times.values()))
            gain = times["cublaslt"] / times["own"]
            print(f"{case:25}", *figures, f"{gain:8.3f}", served["kernel"], flush=True)
            results[case] = times
            rows.append((case, times, floor_us))
    summarise(results)
    for name, series in ("gemm_add", "own"), ("gemm_add_served", "served"):
        table = [(case, t[series], "cublaslt", t["cublaslt"], floor) for case, t, floor in rows]
        print("wrote", write_table(name, table))


if __name__ == "__main__":
    main()
