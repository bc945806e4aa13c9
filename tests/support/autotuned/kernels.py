"""Kernels that use what `triton.autotune` offers, and know nothing of gputune."""

import torch
import triton
import triton.language as tl

BENCHMARKS = []
CONFIGS = [
    triton.Config({"BLOCK": 16, "SPLIT": 1}, num_warps=1),
    triton.Config({"BLOCK": 32, "SPLIT": 2}, num_warps=1),
    triton.Config({"BLOCK": 64, "SPLIT": 1}, num_warps=2),
    triton.Config({"BLOCK": 128, "SPLIT": 1}, num_warps=2),
]


def do_bench(call, quantiles):
    """Triton's own needs a GPU."""
    BENCHMARKS.append(call())
    return [float(len(BENCHMARKS))] * 3


def no_wider_than_a_row(configs, named, **keywords):
    return [config for config in configs if config.kwargs["BLOCK"] <= (named | keywords)["width"]]


@triton.jit
def scaled(value):
    return value * 2


@triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None})
@triton.autotune(
    CONFIGS,
    key=["width", "HAS_BIAS"],
    prune_configs_by={"early_config_prune": no_wider_than_a_row},
    reset_to_zero=["total"],
    restore_value=["x"],
    do_bench=do_bench,
)
@triton.heuristics({"EVEN": lambda args: args["width"] % args["BLOCK"] == 0})
@triton.jit
def scale_rows(
    x,
    rows,
    bias,
    total,
    stride,
    width,
    HAS_BIAS: tl.constexpr,
    EVEN: tl.constexpr,
    BLOCK: tl.constexpr,
    SPLIT: tl.constexpr,
):
    """In place, with their sum. It has a bug: with SPLIT above 1, it skips the last row."""
    if SPLIT == 1 or tl.program_id(0) < tl.num_programs(0) - 1:
        at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        inside = at >= 0 if EVEN else at < width
        row = x + tl.load(rows + tl.program_id(0)) * stride
        value = scaled(tl.load(row + at, inside, other=0))
        if HAS_BIAS:
            value += tl.load(bias + at, inside, other=0)
        tl.store(row + at, value, inside)
        tl.atomic_add(total, tl.sum(value))


def scale(x, rows, bias=None):
    total = torch.full((1,), 1000.0, device=x.device)
    width = x.shape[1]

    def grid(meta):
        return len(rows), triton.cdiv(width, meta["BLOCK"])

    scale_rows[grid](x, rows, bias, total, stride=x.stride(0), width=width)
    return total
