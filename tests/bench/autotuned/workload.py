"""Other people's autotuned kernels, as their users call them. Run by ../autotune.py."""

import argparse
import importlib
import json
import sys
from pathlib import Path

import torch
from triton.runtime.autotuner import Autotuner

import gputune.engines.autotune  # noqa: F401
from gputune.autotune.kernel import Launch
from gputune.autotune.space import Space

ROUNDS = 200
MODULES = {
    "gated_delta_rule": "fla.ops.gated_delta_rule",
    "mamba2": "vllm.model_executor.layers.mamba.ops.ssd_combined",
}


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device="cuda")


def gated_delta_rule(fla, tokens, heads=16, width=128):
    q, k, v = (normal(1, tokens, heads, width) for _ in range(3))
    decay = torch.nn.functional.logsigmoid(normal(1, tokens, heads, dtype=torch.float32)) / 16
    beta = normal(1, tokens, heads).sigmoid()
    inputs = [tensor.requires_grad_() for tensor in (q, k, v, decay, beta)]
    out, _ = fla.chunk_gated_delta_rule(*inputs, use_qk_l2norm_in_kernel=True)
    out.backward(torch.randn_like(out))
    return [out.detach(), *(tensor.grad for tensor in inputs)]


def mamba2(vllm, tokens, heads=64, width=64, groups=8, state=128, chunk=128):
    def integers(values):
        return torch.tensor(list(values), dtype=torch.int32, device="cuda")

    x, chunks = normal(tokens, heads, width), tokens // chunk
    out = torch.empty_like(x)
    states = vllm.mamba_chunk_scan_combined_varlen(
        x,
        normal(tokens, heads) - 4,
        -torch.rand(heads, device="cuda").exp(),
        normal(tokens, groups, state),
        normal(tokens, groups, state),
        chunk,
        cu_seqlens=integers([0, tokens]),
        cu_chunk_seqlens=integers(range(0, tokens + 1, chunk)),
        last_chunk_indices=integers([chunks - 1]),
        seq_idx=integers([0] * chunks),
        out=out,
        D=normal(heads, dtype=torch.float32),
        dt_softplus=True,
    )
    return [out, states]


def observe():
    """The first launch for each key, with its config and the seconds that Triton tuned it for."""
    seen, run = {}, Autotuner.run

    def observed(tuner, *args, grid, warmup, **kwargs):
        known, tuner.bench_time = len(tuner.cache), 0
        result = run(tuner, *args, grid=grid, warmup=warmup, **kwargs)
        if len(tuner.cache) > known:
            name = tuner.base_fn.__name__ + (f"#{known + 1}" if known else "")
            seen[name] = Launch(tuner, grid, args, kwargs), tuner.best_config, tuner.bench_time
            if tuner.bench_time:
                print(f"Triton tuned {name} in {tuner.bench_time:.1f} s")
        return result

    Autotuner.run = observed
    return seen


def time_against(seen, peer):
    sys.path.append(str(Path(__file__).parents[1]))
    from gpu_timing import Stopwatch

    watch, times = Stopwatch(), {}
    for name, (launch, ours, _) in seen.items():
        theirs = Space(launch.tuner).config(peer[name]["config"])
        launches = {config: lambda c=config, run=launch.run: run(c) for config in (ours, theirs)}
        for start in launches.values():
            start()
        medians = watch.medians_us(launches, ROUNDS)
        times[name] = medians[ours], medians[theirs]
    return times


def wait_for_turn():
    if not sys.stdin.readline():
        sys.exit("the benchmark has ended")


def errors_against(path, outputs):
    pairs = zip(outputs, torch.load(path), strict=True)
    return [float((a.float() - b.float()).norm() / b.float().norm()) for a, b in pairs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--models", nargs="+", choices=MODULES, default=list(MODULES))
    parser.add_argument("--save", type=Path, help="write the outputs here")
    parser.add_argument("--expect", type=Path, help="compare the outputs with those")
    parser.add_argument("--against", type=Path, help="time these configs against that report's")
    parser.add_argument(
        "--gated", action="store_true", help="await a line before each use of the GPU"
    )
    options = parser.parse_args()
    wait = wait_for_turn if options.gated else lambda: None
    seen = observe()
    modules = {model: importlib.import_module(MODULES[model]) for model in options.models}
    wait()
    torch.manual_seed(0)
    outputs = [t for model, m in modules.items() for t in globals()[model](m, options.tokens)]
    if options.save:
        torch.save(outputs, options.save)
    errors = errors_against(options.expect, outputs) if options.expect else []
    kernels = {
        name: {"config": Space(launch.tuner).fields(config), "tuning_s": seconds}
        for name, (launch, config, seconds) in seen.items()
    }
    if options.against:
        wait()
        peer = json.loads(options.against.read_text())["kernels"]
        for name, times in time_against(seen, peer).items():
            kernels[name]["times_us"] = times
    options.report.write_text(json.dumps({"kernels": kernels, "errors": errors}))


if __name__ == "__main__":
    main()
