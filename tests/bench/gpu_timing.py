"""Interleaved timing of contenders on one GPU, and the table that every GPU benchmark writes."""

import csv
import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from cuda_runner import BUILD


class Stopwatch:
    """A sample is one launch from rest, with L2 evicted and the stream held until it is queued."""

    def __init__(self):
        l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
        self.eviction = torch.ones(l2_bytes, device="cuda")
        self.hold_cycles = 1_000_000
        self.orders = random.Random(0)

    def sample_us(self, launch, rest_us):
        for _ in range(8):
            held, start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(3))
            # The hold is also the rest: it idles for at least as long as the work takes.
            torch.cuda._sleep(max(self.hold_cycles, int(2000 * rest_us)))
            held.record()
            self.eviction.sum()
            start.record()
            launch()
            stop.record()
            in_time = not held.query()
            stop.synchronize()
            if in_time:
                return 1000 * start.elapsed_time(stop)
            self.hold_cycles = min(int(1.3 * self.hold_cycles), 20_000_000)
        raise RuntimeError("the launch waits for the GPU, so it cannot be timed from a held stream")

    def medians_us(self, launches, rounds):
        """`launches` maps names to functions. Each round runs all of them, in a new order."""
        rest_us = max(self.sample_us(launch, 0) for launch in launches.values())
        samples = {name: [] for name in launches}
        for _ in range(rounds):
            for name in self.orders.sample(list(launches), len(launches)):
                samples[name].append(self.sample_us(launches[name], rest_us))
        return {name: statistics.median(times) for name, times in samples.items()}

    def ceilings(self):
        """Bytes read and 16-bit operations per microsecond, as this card delivers them."""
        data = torch.randn(1 << 29, device="cuda")
        square = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
        launches = {"read": data.sum, "product": lambda: square @ square.T}
        for launch in launches.values():
            launch()
        times = self.medians_us(launches, 9)
        return data.nbytes / times["read"], 2 * 8192**3 / times["product"]


def add_tuning_options(parser, state="bench/state", reuse=True):
    parser.add_argument("--state", type=BUILD.joinpath, default=BUILD / state)
    parser.add_argument("--tune", default="", help="more arguments for `tunectl tune`")
    if reuse:
        parser.add_argument(
            "--reuse", action="store_true", help="tune only the shapes that have no winner"
        )


def tunectl(state, *arguments):
    command = [BUILD / "bin/tunectl", "--local", state, "--json", *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def local_winners(state, *op):
    """A state folder may hold other cards' winners too."""
    return [w for w in tunectl(state, "list", *op) if w["target"] == torch.cuda.get_device_name()]


def axis_defaults(op):
    axes = json.loads((BUILD / "share/gputune/ops" / op / "op.json").read_text())["shape"]
    return {name: axis["default"] for name, axis in axes.items() if "default" in axis}


def tuned_configs(state, op, shapes, arguments, reuse):
    """The winner of each shape, from one job. With `reuse`, it leaves out those that have one."""
    defaults = axis_defaults(op)

    def look_up():
        winners = local_winners(state, op)
        return [
            next((w["config"] for w in winners if w["shape"] == defaults | shape), None)
            for shape in shapes
        ]

    state.mkdir(parents=True, exist_ok=True)
    known = look_up() if reuse else [None] * len(shapes)
    wanted = [shape for shape, config in zip(shapes, known, strict=True) if not config]
    if not wanted:
        return known
    path, began = state / "shapes.csv", time.monotonic()
    rows = list(dict.fromkeys(tuple(shape.values()) for shape in wanted))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([wanted[0].keys(), *rows])
    tunectl(state, "tune", op, "--shapes", path, "--wait", "--share", *arguments.split())
    print(f"tuned {len(rows)} shapes of {op} in {time.monotonic() - began:.1f} s")
    return look_up()


def write_table(name, rows):
    """Each row is (case, ours_us, peer, peer_us, floor_us)."""
    path = BUILD / "bench" / f"{name}.csv"
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["case", "ours_us", "peer", "peer_us", "floor_us"])
        writer.writerows([f"{v:.2f}" if isinstance(v, float) else v for v in row] for row in rows)
    return path
