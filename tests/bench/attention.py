"""Tunes attention, then times it against torch's cuDNN and FlashAttention-2 back ends."""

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
from torch.nn.attention import SDPBackend, sdpa_kernel

# isort: split
from attention_cases import attention_shape
from attention_reference import matches_reference, random_operands

from gputune.ops.flash import arguments_for
from gputune.ops.runtime import make_plan

# batch, heads, seq, head_dim: 16,384 tokens of 2,048 features at each length, and one more
SIZES = [
    *(
        (16384 // seq, 2048 // d, seq, d)
        for seq in (16384 >> i for i in range(6))
        for d in (128, 64)
    ),
    (4, 48, 1024, 64),
]
PEERS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash2": SDPBackend.FLASH_ATTENTION}
CHECKED_ROWS = 64  # of each head; the tuner has checked all of ours


def case_name(shape):
    sizes = "x".join(str(shape[axis]) for axis in ("batch", "heads", "seq", "head_dim"))
    return f"{sizes}/{'causal' if shape['causal'] else 'full'}"


def own_launch(options, shape, config, operands, scale):
    out = torch.full_like(operands[0], torch.nan)
    plan = make_plan("attention", shape, config, out.device, options.state / "cache")
    arguments = arguments_for(*operands, out, scale)

    def launch():
        plan.launch(arguments, 0, 0, torch.cuda.current_stream().cuda_stream)
        return out

    return launch


def peer_launch(backend, shape, operands, scale):
    def launch():
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                *operands, is_causal=bool(shape["causal"]), scale=scale
            )

    return launch


def time_case(options, watch, shape, config):
    torch.manual_seed(shape["seq"])
    operands, scale = random_operands(shape), options.logits * shape["head_dim"] ** -0.5
    launches = {
        "ours": own_launch(options, shape, config, operands, scale),
        "untuned": own_launch(options, shape, None, operands, scale),
    } | {name: peer_launch(backend, shape, operands, scale) for name, backend in PEERS.items()}
    rows = slice(0, None, shape["seq"] // CHECKED_ROWS + 1)
    for name, launch in launches.items():
        if not matches_reference(launch(), *operands, shape["causal"], scale, rows):
            sys.exit(f"{name} gives wrong output for {case_name(shape)}")
    return watch.medians_us(launches, options.rounds)


def work(shape):
    """Bytes moved and operations. A causal mask counts as half of the operations."""
    elements = shape["batch"] * shape["heads"] * shape["seq"] * shape["head_dim"]
    return 8 * elements, 4 * elements * shape["seq"] / (1 + shape["causal"])


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="*", help="a pattern, such as '*x128/causal'")
    parser.add_argument("--dtype", choices=["fp16", "bf16"], default="fp16")
    parser.add_argument("--logits", type=float, default=1, help="their standard deviation")
    parser.add_argument("--rounds", type=int, default=15)
    add_tuning_options(parser)
    return parser.parse_args()


def main():
    options = parse_options()
    shapes = [
        attention_shape(*sizes, causal, options.dtype) for sizes in SIZES for causal in (0, 1)
    ]
    shapes = [shape for shape in shapes if fnmatch.fnmatch(case_name(shape), options.cases)]
    if not shapes:
        sys.exit(f"no case matches {options.cases!r}")
    winners = tuned_configs(options.state, "attention", shapes, options.tune, options.reuse)

    watch = Stopwatch()
    ceilings = watch.ceilings()
    print(f"{torch.cuda.get_device_name()}: {ceilings[0] / 1e6:.2f} TB/s read,", end=" ")
    print(f"{ceilings[1] / 1e6:.0f} TFLOP/s. {options.dtype}; times in microseconds.")
    print("Causal cases count half of the operations. The gain is over the faster peer.")
    columns = "floor", "ours", "untuned", *PEERS, "TFLOP/s", "gain"
    print(f"{'batch x heads x seq x dim':26}", *(f"{name:>8}" for name in columns))
    results, rows = [], []
    for shape, config in zip(shapes, winners, strict=True):
        times = time_case(options, watch, shape, config)
        floor_us = max(amount / rate for amount, rate in zip(work(shape), ceilings, strict=True))
        figures = floor_us, *times.values(), work(shape)[1] / times["ours"] / 1e6
        gain = min(times[peer] for peer in PEERS) / times["ours"]
        print(f"{case_name(shape):26}", *(f"{figure:8.1f}" for figure in figures), f"{gain:8.2f}")
        results.append(times)
        rows += [(case_name(shape), times["ours"], peer, times[peer], floor_us) for peer in PEERS]
    for name in (*PEERS, "untuned"):
        ratios = [times[name] / times["ours"] for times in results]
        print(f"{geometric_mean(ratios):.3f}x {name} by geomean, {min(ratios):.3f}x at worst")
    variant = "" if options.dtype == "fp16" else f"_{options.dtype}"
    variant += "" if options.logits == 1 else f"_logits_{options.logits:g}"
    print("wrote", write_table(f"attention{variant}", rows))


if __name__ == "__main__":
    main()
