"""Replays recorded spaces through a real daemon and scores what it serves.

Exits 1 if a goal is missed. Every run is a row of build/bench/search.csv.
"""

import argparse
import csv
import json
import lzma
import os
import random
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/system"), str(ROOT / "tests/support")]

from harness import BUILD, Daemon  # noqa: E402
from samples import VARIABLE, find_sample  # noqa: E402

RUNNER = Path(__file__).resolve().parent / "search_replay/runner.py"

EXPERTS = {"mixtral_tp8": 8, "qwen3_30b_tp1": 128}
TABLE_TRIALS, TABLE_CONFIGS, TABLE_GEOMEAN, TABLE_WORST = 345, 100, 1.005, 1.03
DEFAULT_EFFORT_CONFIGS = 115  # without a budget, it has to come near the same goals
PUBLIC_GOALS = {50: 0.89, 100: 0.94, 200: 0.975}


def vllm_default(tokens, experts):
    """What vLLM runs for bf16 where it ships no tuned table."""
    return {
        "BLOCK_SIZE_M": 16
        if tokens <= 32
        else 32
        if tokens <= 96
        else 64
        if tokens <= 512
        else 128,
        "BLOCK_SIZE_N": 64 if tokens <= 64 else 128,
        "BLOCK_SIZE_K": 128 if tokens <= 64 else 64,
        "GROUP_SIZE_M": 16 if tokens // experts > 128 else 1,
        "num_warps": 4 if tokens <= 128 else 8,
        "num_stages": 4 if tokens <= 32 else 3,
    }


class Space:
    """A recorded space. One without a `tokens` column has the single bucket value 1."""

    def __init__(self, path, scratch):
        self.name = path.name.partition(".")[0]
        self.times = {}
        with (lzma.open if path.suffix == ".xz" else open)(path, "rt", newline="") as file:
            reader = csv.DictReader(file)
            self.params = [name for name in reader.fieldnames if name not in ("tokens", "time_us")]
            for row in reader:
                samples = [float(word) for word in row["time_us"].split()]
                times = self.times.setdefault(int(row.get("tokens", 1)), {})
                times[self.key(row)] = statistics.median(samples) if samples else None
        self.table = scratch / f"{self.name}.json"
        self.table.write_text(json.dumps(self.times))

    def key(self, config):
        return ",".join(str(config[name]) for name in self.params)

    def config(self, key):
        return dict(zip(self.params, map(int, key.split(",")), strict=True))

    def manifest(self):
        configs = [self.config(key) for key in self.times[1]]
        return {
            "name": "replay",
            "runner": [sys.executable, "-S", str(RUNNER)],
            "device": "cpu",
            "shape": {"tokens": {"match": "nearest", "runtime": True, "sweep": list(self.times)}},
            "params": {
                name: {"values": sorted({c[name] for c in configs})} for name in self.params
            },
        }

    def defaults(self, seed):
        if self.name in EXPERTS:
            return {tokens: vllm_default(tokens, EXPERTS[self.name]) for tokens in self.times}
        valid = [key for key, time_us in self.times[1].items() if time_us]
        return {1: self.config(random.Random(seed).choice(valid))}

    def over_optimum(self, tokens, config):
        times = self.times[tokens]
        return times[self.key(config)] / min(filter(None, times.values()))


@dataclass
class Run:
    space: str
    budget: int  # 0 is default effort
    seed: int
    trials: int
    configs: int
    geomean: float
    worst: float


def tune(space, budget, seed, workers):
    with tempfile.TemporaryDirectory(prefix="gt-", dir="/tmp") as folder:
        daemon = Daemon(Path(folder))
        daemon.config = {"compile_workers": workers}
        op = daemon.ops_dir / "replay"
        op.mkdir()
        (op / "op.json").write_text(json.dumps(space.manifest()))
        plan = {"table": str(space.table), "params": space.params, "seed": seed}
        (op / "replay.json").write_text(json.dumps(plan | {"defaults": space.defaults(seed)}))

        tunectl = [BUILD / "bin/tunectl", "--socket", daemon.socket, "--json"]
        options = ["--seed", str(seed), *(["--trials", str(budget)] if budget else [])]
        daemon.start()
        try:
            job = json_of(*tunectl, "tune", "replay", "--wait", *options)
            served = json_of(*tunectl, "list", "replay")
        finally:
            daemon.stop()
        configs = len(set((op / "configs.log").read_text().split()))

    assert len(served) == len(space.times), served
    ratios = [space.over_optimum(each["shape"]["tokens"], each["config"]) for each in served]
    geomean = statistics.geometric_mean(ratios)
    return Run(space.name, budget, seed, job["trials"], configs, geomean, max(ratios))


def json_of(*command):
    return json.loads(
        subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=900).stdout
    )


def verdict(met):
    return "met" if met else "MISSED"


def report_table(runs):
    """Means over the seeds, and the most configs that any seed used."""
    geomean = statistics.geometric_mean(run.geomean for run in runs)
    worst = statistics.mean(run.worst for run in runs)
    configs = max(run.configs for run in runs)
    most_configs = TABLE_CONFIGS if runs[0].budget else DEFAULT_EFFORT_CONFIGS
    met = geomean <= TABLE_GEOMEAN and worst <= TABLE_WORST and configs <= most_configs
    print(
        f"{runs[0].space:<16}{runs[0].budget or 'default':>8}{max(r.trials for r in runs):>8}"
        f"{configs:>9}{geomean:>9.4f}{worst:>8.4f}{max(r.worst for r in runs):>12.4f}"
        f"  {verdict(met)}",
        flush=True,
    )
    return met


def report_public(budget, runs_by_space):
    shares = [statistics.mean(1 / run.geomean for run in runs) for runs in runs_by_space]
    met = statistics.mean(shares) >= PUBLIC_GOALS[budget]
    cells = "".join(f"{share:>20.3f}" for share in shares)
    print(f"{budget:>6}{cells}{statistics.mean(shares):>7.3f}  {verdict(met)}", flush=True)
    return met


def write_csv(runs):
    (BUILD / "bench").mkdir(exist_ok=True)
    with open(BUILD / "bench/search.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, [field.name for field in fields(Run)])
        writer.writeheader()
        writer.writerows(map(asdict, runs))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40, help="runs for each figure")
    parser.add_argument("--workers", type=int, default=1, help="compile workers of each daemon")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="daemons at a time")
    parser.add_argument("--only", choices=["tables", "public"])
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    everything, met = [], []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:

        def repeat(space, budget):
            seeds = range(1, arguments.seeds + 1)
            runs = list(pool.map(lambda seed: tune(space, budget, seed, arguments.workers), seeds))
            everything.extend(runs)
            return runs

        if arguments.only != "public":
            print(f"Served time over the optimum; the goals are {TABLE_GEOMEAN} and {TABLE_WORST}")
            print("table             budget  trials  configs  geomean   worst  worst seed")
            for name in EXPERTS:
                space = Space(ROOT / f"tests/data/{name}.csv.xz", Path(scratch))
                met += [report_table(repeat(space, budget)) for budget in (TABLE_TRIALS, 0)]
        folder = find_sample("spaces/public")
        if arguments.only != "tables" and not folder:
            print(f"SKIP: the public spaces, since ${VARIABLE} names no folder with spaces/public")
        elif arguments.only != "tables":
            public = [Space(path, Path(scratch)) for path in sorted(folder.glob("*.csv"))]
            print(f"Optimum over served time; the goals are {list(PUBLIC_GOALS.values())}")
            print("trials" + "".join(f"{space.name:>20}" for space in public) + "   mean")
            for budget in PUBLIC_GOALS:
                met.append(report_public(budget, [repeat(space, budget) for space in public]))
    write_csv(everything)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
