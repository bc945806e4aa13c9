"""Times lookups and promotions with 100,000 winners stored. Exits 1 if a goal is missed."""

import csv
import os
import socket
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

BUILD = Path(os.environ.get("GPUTUNE_BUILD", Path(__file__).resolve().parents[2] / "build"))

LOOKUPS = {
    "hit_ns": "hit",
    "threaded_hit_ns": "hit, slowest of 4 threads",
    "bucket_miss_ns": "miss above the largest bucket",
    "table_miss_ns": "miss of an untuned shape",
    "asked_miss_ns": "miss with GPUTUNE_TUNE_MISSES",
}


def figures_of(program, *arguments):
    command = [BUILD / "tests/bin" / program, *arguments]
    run = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=600)
    return {name: float(value) for name, value in map(str.split, run.stdout.splitlines())}


def await_answer(daemon, path):
    deadline = time.monotonic() + 120
    while daemon.poll() is None and time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(120)
            if probe.connect_ex(path) == 0:
                probe.sendall(b'{"jsonrpc":"2.0","id":1,"method":"status"}\n')
                if probe.recv(1):
                    return
        time.sleep(0.05)
    sys.exit("gputuned did not start")


def python_figures(path):
    """In CPU time, the least of 21 rounds."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
    import binding  # noqa: F401

    import gputune

    table = gputune.Client(path).bind("bench_moe", {"hidden": 4096}, "NVIDIA H200")
    names = {"table": table, "kernel": lambda **config: None}
    calls = {"python_ns": "table.lookup(100)", "python_call_ns": "kernel(**table.lookup(100))"}
    timers = {n: timeit.Timer(c, timer=time.thread_time, globals=names) for n, c in calls.items()}
    return {name: 1e9 / 5000 * min(timer.repeat(21, 5000)) for name, timer in timers.items()}


def measure():
    with tempfile.TemporaryDirectory(prefix="gputune-bench-", dir="/tmp") as folder:
        path = f"{folder}/socket"
        figures = figures_of("bench-lookup-promote", f"{folder}/gputune.db", path)
        command = [BUILD / "bin/gputuned", "--state-dir", folder, "--socket", path]
        with subprocess.Popen(command) as daemon:
            try:
                await_answer(daemon, path)
                return figures | figures_of("bench-lookup-read", path) | python_figures(path)
            finally:
                daemon.kill()


def main():
    figures = measure()
    search, trip = figures["search_ns"], figures["round_trip_ns"]
    print(f"{'binary search over 18 entries':32}{search:10.1f} ns")
    print(f"{'round trip on the socket':32}{trip:10.0f} ns")
    met = figures["worst_promotion_ms"] <= 50
    for name, label in LOOKUPS.items():
        ns = figures[name]
        met &= ns <= 3 * search and 100 * ns <= trip
        print(f"{label:32}{ns:10.1f} ns  {ns / search:.2f}x the search, 1/{trip / ns:.0f} trip")
    print(f"{'hit from Python':32}{figures['python_ns']:10.0f} ns")
    print(f"{'the same, and kernel(**config)':32}{figures['python_call_ns']:10.0f} ns")
    print(f"{'promotion, median':32}{figures['promotion_ms']:10.2f} ms")
    print(f"{'promotion, worst':32}{figures['worst_promotion_ms']:10.2f} ms")
    print(f"{'writing a whole snapshot':32}{figures['rewrite_ms']:10.0f} ms")
    print("Goals (3x the search, 1/100 trip, 50 ms):", "met" if met else "MISSED")
    (BUILD / "bench").mkdir(exist_ok=True)
    with open(BUILD / "bench/lookup.csv", "w", newline="") as out:
        csv.writer(out).writerows([("figure", "value"), *figures.items()])
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
