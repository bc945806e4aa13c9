"""Tunes ep_dispatch and ep_combine in loopback, then times them against a copy on the same GPU."""

import argparse
import sys

try:
    import torch
except ImportError:
    sys.exit("skipped: this benchmark needs torch")
if not torch.cuda.is_available():
    sys.exit("skipped: this benchmark needs a GPU")

from gpu_timing import Stopwatch, add_tuning_options, tuned_configs, write_table

# isort: split
from cuda_runner import as_text
from ep_cases import VARIANTS, ep_shape
from ep_group import Group

TARGET = 0.85
COPY_BYTES = 1 << 30


def tune(options, shape):
    """The winner of each variant."""
    winners = {}
    for op in ("ep_dispatch", "ep_combine"):
        shapes = {name: shape | axes for name, (own, axes) in VARIANTS.items() if own == op}
        configs = tuned_configs(options.state, op, [*shapes.values()], options.tune, options.reuse)
        winners.update(zip(shapes, configs, strict=True))
    return winners


def copies():
    """The driver's copy and a kernel's. Each reads and writes COPY_BYTES."""
    source = torch.randn(COPY_BYTES // 4, device="cuda")
    target = torch.empty_like(source)
    launches = {
        "memcpy": lambda: target.copy_(source),
        "kernel": lambda: torch.neg(source, out=target),
    }
    for launch in launches.values():
        launch()
    return launches


def count_bytes(group, op, config, quant):
    """What any implementation must read and write, and what this one does. Labels are left out."""
    tokens = sum(len(own.input) for own in group.ranks)
    rows = sum(int(own.received) for own in group.ranks)
    needed = (tokens + rows) * (group.row_bytes + group.table.scale_bytes)
    if op == "ep_dispatch" or config["transfer"] == "pull":
        return needed, needed
    if quant == "fp8":
        return needed, needed + rows * group.row_bytes
    at_home = sum(int((own.slots[:, rank] >= 0).sum()) for rank, own in enumerate(group.ranks))
    return needed, needed + 2 * (rows - at_home) * group.row_bytes


def checked_launch(group, op, config, quant):
    launch = group.plan(op, config, quant=quant)
    for own, peer in zip(group.ranks, group.peers, strict=True):
        (peer.rows if op == "ep_dispatch" else own.output).fill_(torch.nan)
    launch()
    if group.delivery_errors() if op == "ep_dispatch" else not group.round_trip_is_right(quant):
        sys.exit(f"{op} gives wrong output with {launch.config}")
    return launch


def time_case(options, watch, peers, op, shape, config):
    """Median times, the bytes of count_bytes, and the config."""
    torch.manual_seed(shape["tokens"])
    scale_bytes = 0 if shape["dtype"] == "bf16" else 4 * -(-shape["hidden"] // 128)
    group = Group(shape | {"quant": "none"}, options.state / "cache", scale_bytes)
    if op == "ep_combine":
        group.plan("ep_dispatch")()
        for rank in range(group.size):
            group.run_experts(rank)
    launches = {
        name: checked_launch(group, op, chosen, shape["quant"])
        for name, chosen in (("ours", config), ("untuned", None))
    }
    times = watch.medians_us(launches | peers, options.rounds)
    return times, *count_bytes(group, op, config, shape["quant"])


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    for axis, default in dict(tokens=4096, hidden=7168, experts=256, topk=8, ep_size=8).items():
        parser.add_argument(f"--{axis.replace('_', '-')}", type=int, default=default)
    parser.add_argument("--rounds", type=int, default=15)
    add_tuning_options(parser)
    return parser.parse_args()


def main():
    options = parse_options()
    shape = ep_shape(options.tokens, options.hidden, options.experts, options.topk, options.ep_size)
    winners = tune(options, shape)
    cases = {name: (op, shape | axes, winners[name]) for name, (op, axes) in VARIANTS.items()}
    cases["combine_push"] = "ep_combine", shape, winners["combine_bf16"] | {"transfer": "push"}

    watch, peers, rows, shares = Stopwatch(), copies(), [], {}
    print(f"{torch.cuda.get_device_name()}: {as_text(shape)}. Times in microseconds.")
    print("Bytes are read plus written. Needed: each token's row and each copy of it, once.")
    print("Moved: with the rows that a push stages. The shares are of the faster copy's bandwidth.")
    columns = "ours", "untuned", "copy GB/s", "needed MB", "moved MB", "by needed", "by moved"
    print(f"{'':14}", *(f"{name:>9}" for name in columns))
    for name, (op, axes, config) in cases.items():
        times, needed, moved = time_case(options, watch, peers, op, axes, config)
        rate = 2 * COPY_BYTES / min(times[peer] for peer in peers)
        figures = times["ours"], times["untuned"], rate / 1e3, needed / 1e6, moved / 1e6
        shares[name] = [amount / rate / times["ours"] for amount in (needed, moved)]
        cells = *(f"{f:9.0f}" for f in figures), *(f"{share:9.1%}" for share in shares[name])
        print(f"{name:14}", *cells, "", as_text(config), flush=True)
        rows.append((name, times["ours"], "copy", moved / rate, needed / rate))
    for name in ("dispatch_bf16", "combine_bf16"):
        verdict = "reaches" if shares[name][0] >= TARGET else "misses"
        print(f"{name} {verdict} {TARGET:.0%} of the copy bandwidth by needed bytes")
    print("wrote", write_table("ep", rows))


if __name__ == "__main__":
    main()
