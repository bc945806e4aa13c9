"""Qwen3-30B-A3B and gpt-oss-20b in real vLLM, with and without the plug-in, by `tunectl compare`.

It starts from an empty store, and so also shows what the plug-in adds to a first and a later start.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from engine_processes import FP8, GPT_OSS_20B, QWEN3_30B_A3B, ROOT, environment, model_folder


class Format(NamedTuple):
    model: dict
    peer: str
    expert_bytes: float  # of a weight, with its share of the scales
    other_bytes: int = 2
    flags: tuple = ("--moe-backend", "triton")


BUILD = Path(os.environ.get("GPUTUNE_BUILD", ROOT / "build")).resolve()
ROUTERS = [f"model.layers.{layer}.mlp.gate" for layer in range(QWEN3_30B_A3B["num_hidden_layers"])]
BLOCK_FP8 = {"quantization_config": FP8 | {"modules_to_not_convert": ["lm_head", *ROUTERS]}}
FORMATS = {
    "bf16": Format(QWEN3_30B_A3B, "vllm_triton", 2),
    "fp8": Format(QWEN3_30B_A3B | BLOCK_FP8, "vllm_triton", 1, 1),
    # vLLM's default. The plug-in leaves 4-bit layers to a back end that is named.
    "mxfp4": Format(GPT_OSS_20B, "vllm_triton_kernels", 17 / 32, flags=()),
}
GOALS = {
    "bf16/throughput": 1.13,
    "bf16/one_user": 1.10,
    "bf16/32_users": 1.05,
    "fp8/throughput": 1.18,
    "fp8/one_user": 1.08,
    "fp8/32_users": 1.08,
    "mxfp4/throughput": 1.0,
    "mxfp4/one_user": 1.0,
    "mxfp4/32_users": 1.0,
}
MOST_FIRST_START_S, MOST_SECOND_START_S, MOST_KV_LOSS = 45, 2, 0.01
# The logits have a deviation of 1. docs/benchmarks.md says where these lie between rounding and a
# wrong layer.
MOST_LOGPROB_RMS = {"bf16": 0.05, "fp8": 0.08, "mxfp4": 0.05}

# Graphs for decoding and no torch.compile, which would double the time of a start.
GRAPHS = {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}
GRAPHS |= {"cudagraph_capture_sizes": [1, 2, 4, 8, 16, 32, 64, 128]}
FLAGS = [
    *("--no-enable-prefix-caching", "--gpu-memory-utilization", "0.94"),
    *("--max-model-len", "2048", "--max-num-seqs", "128", "--max-num-batched-tokens", "8192"),
    *("--compilation-config", json.dumps(GRAPHS)),
    *("--kernel-config", json.dumps({"enable_jit_warmup": False, "enable_cutedsl_warmup": False})),
]


def engine_environment(scratch):
    """In which vLLM finds this checkout's plug-in by its entry point."""
    variables = environment(scratch, *filter(None, [os.environ.get("GPUTUNE_VLLM_SOURCE")]))
    # In one process, every repeat forms the same batches.
    variables.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
    return variables | {"GPUTUNE_LIBRARY_DIR": str(BUILD / "lib")}


def model_of(name, options):
    model = FORMATS[name].model
    return model | {"num_hidden_layers": options.layers or model["num_hidden_layers"]}


def compare(options, name, loads, scratch, variables):
    model = model_folder(scratch / name, model_of(name, options))
    command = [BUILD / "bin/tunectl", "--local", scratch / f"{name}-state", "--json", "compare"]
    command += ["--model", model, "--verbose", *(f"--load={load}" for load in loads)]
    command += [f"--rounds={options.rounds}", f"--repeats={options.repeats}"]
    command += ["--share"] * options.share + ["--", *FLAGS, *FORMATS[name].flags, *options.flags]
    done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        return None
    (BUILD / f"bench/serving-{name}.json").write_bytes(done.stdout)
    return json.loads(done.stdout)


def report_speed(name, result):
    """Prints the figures, and yields the goals that they miss. So do the next two."""
    print(
        f"{'tokens a second':18}{'stock':>9}{'gputune':>9}{'gain':>8}{'noise':>7}{'goal':>6}",
        end="",
    )
    print("  first token  per token")
    for load in result["loads"]:
        case, rate = f"{name}/{load['name']}", load["tokens_per_s"]
        print(
            f"{case:18}{rate['stock']:9.0f}{rate['gputune']:9.0f}{rate['speedup']:7.3f}x"
            f"{rate['noise']:7.1%}{GOALS[case]:6.2f}{load['first_token_s']['speedup']:12.3f}x"
            f"{load['per_token_s']['speedup']:10.3f}x"
        )
        if rate["speedup"] < GOALS[case]:
            yield case


def report_outputs(name, result):
    outputs, most = result["outputs"], MOST_LOGPROB_RMS[name]
    print(f"log-probabilities differ by {outputs['logprob_rms']} (RMS; at most {most}),", end=" ")
    print(f"and {outputs['same_choices']} of {outputs['steps']} steps chose the same token")
    if outputs["logprob_rms"] is None or outputs["logprob_rms"] > most:
        yield f"{name}: the logits"
    if not any("gputune's kernel" in line for line in result["plugin"]):
        yield f"{name}: the plug-in ran no kernel of ours"


def report_starts(name, result):
    """Against stock's last start: its first also fills caches that the plug-in's then finds."""
    stock, ours = result["runs"][::2], result["runs"][1::2]
    print("stock started in", " and ".join(f"{run['start_s']:.1f} s" for run in stock))
    if len(stock) == 1:
        print("that start may have had cold caches, which flatters the next figure")
    limits = {"first": MOST_FIRST_START_S, "second": MOST_SECOND_START_S}
    for run, (which, most_s) in zip(ours, limits.items(), strict=False):
        extra_s = run["start_s"] - stock[-1]["start_s"]
        kv_change = run["kv_tokens"] / stock[-1]["kv_tokens"] - 1
        print(f"the {which} start took {extra_s:+.1f} s (at most {most_s}),", end=" ")
        print(f"with a KV cache of {run['kv_tokens']} tokens ({kv_change:+.2%})")
        if extra_s > most_s or kv_change < -MOST_KV_LOSS:
            yield f"{name}: the {which} start"


def floor_us(name, load, model, ceilings):
    """The longer of the layers' products, and of reading each decoding step's weights."""
    hidden, layers, topk = (
        model[k] for k in ("hidden_size", "num_hidden_layers", "num_experts_per_tok")
    )
    experts = model.get("num_experts") or model["num_local_experts"]
    heads = model["num_attention_heads"] + model["num_key_value_heads"]
    attention = 2 * hidden * heads * model["head_dim"]
    expert = 3 * hidden * model.get("moe_intermediate_size", model["intermediate_size"])
    chosen = experts * (1 - (1 - topk / experts) ** load["requests"])
    width = FORMATS[name].other_bytes  # which is also that of the products' operands
    layer_bytes = width * attention + FORMATS[name].expert_bytes * chosen * expert
    step_bytes = layers * layer_bytes + 2 * hidden * model["vocab_size"]
    flops = 2 * layers * (attention + topk * expert) * tokens_in(load)
    return max(load["output_tokens"] * step_bytes / ceilings[0], flops * width / 2 / ceilings[1])


def tokens_in(load):
    return load["requests"] * (load["prompt_tokens"] + load["output_tokens"])


def write_rows(results, options):
    # Only now, as the engines must have the GPU to themselves.
    from gpu_timing import Stopwatch, write_table

    ceilings, rows = Stopwatch().ceilings(), []
    for name, result in results.items():
        for load in result["loads"]:
            ours, stock = (
                1e6 * tokens_in(load) / load["tokens_per_s"][side] for side in ("gputune", "stock")
            )
            floor = floor_us(name, load, model_of(name, options), ceilings)
            rows.append((f"{name}/{load['name']}", ours, FORMATS[name].peer, stock, floor))
    return write_table("serving", rows)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="*", help=f"a pattern for {', '.join(GOALS)}")
    parser.add_argument("--rounds", type=int, default=2, help="starts of each side")
    parser.add_argument("--repeats", type=int, default=2, help="of each load in each start")
    parser.add_argument("--layers", type=int, help="in place of the model's own number")
    parser.add_argument("--share", action="store_true", help="do not wait for an idle GPU")
    parser.add_argument("flags", nargs="*", help="for vLLM, after --")
    return parser.parse_args()


def main():
    options = parse_options()
    cases = [
        c.split("/")
        for c in GOALS
        if fnmatch.fnmatch(c, options.cases) or c.startswith(f"{options.cases}/")
    ]
    if not cases:
        sys.exit(f"no case matches {options.cases!r}")
    sys.stdout.reconfigure(line_buffering=True)
    (BUILD / "bench").mkdir(exist_ok=True)
    results, missed = {}, []
    with tempfile.TemporaryDirectory(prefix="gputune-serving-") as scratch:
        variables = engine_environment(Path(scratch))
        for name in dict.fromkeys(name for name, _ in cases):
            loads = [load for format, load in cases if format == name]
            if not (result := compare(options, name, loads, Path(scratch), variables)):
                missed.append(f"{name}: it did not run")
                continue
            results[name] = result
            print(f"\n{name} in vLLM {result['engine_version']} on {result['setup']['target']}")
            print(*result["plugin"], sep="\n")
            for report in report_speed, report_outputs, report_starts:
                missed += report(name, result)
    if results:
        print("\nwrote", write_rows(results, options))
    if missed:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
