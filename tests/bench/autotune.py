"""Triton's autotuner against capture, `tune --all` and serving. Exits 1 if a goal is missed.

Needs vLLM and fla-core. Other arguments go to autotuned/workload.py.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import torch
from gpu_timing import BUILD, tunectl, write_table

HERE = Path(__file__).resolve().parent
PACKAGES = [HERE.parents[1] / "client/python", HERE.parents[1] / "kernels/runner/python"]
RANKS = 4
LEAST_KERNELS, WALL_SHARE, SLOWEST, OUTPUT_ERROR = 12, 1 / 3, 1.02, 0.02


class Workload:
    def __init__(self, folder, arguments):
        self.folder, self.arguments = folder, arguments

    def start(self, name, cache, *more, under=(), **variables):
        command = [sys.executable, HERE / "autotuned/workload.py", self.folder / f"{name}.json"]
        variables["TRITON_CACHE_DIR"] = str(self.folder / cache)
        return subprocess.Popen(
            [*under, *command, *self.arguments, *more], env=os.environ | variables
        )

    def serve(self, name, *more):
        state = {"GPUTUNE_STATE_DIR": str(self.folder / "state"), "GPUTUNE_ENABLE": "1"}
        return self.start(name, "serving", *more, GPUTUNE_SOCKET=str(self.folder / "none"), **state)

    def finish(self, name, process):
        if process.wait():
            sys.exit(f"the {name} run failed")
        return json.loads((self.folder / f"{name}.json").read_text())

    def output_error(self, name):
        ours, stock = (torch.load(self.folder / f"{n}.pt") for n in (name, "stock"))
        errors = [
            (a.float() - b.float()).norm() / b.float().norm()
            for a, b in zip(ours, stock, strict=True)
        ]
        return float(torch.stack(errors).max())


def tune(workload, arguments):
    ops, began = workload.folder / "ops", time.monotonic()
    under = [BUILD / "bin/tunectl", "capture", ops, "--"]
    workload.finish("capture", workload.start("capture", "capturing", under=under))
    captured = time.monotonic()
    jobs = tunectl(workload.folder / "state", "--ops", ops, "tune", "--all", "--share", *arguments)
    for job in jobs:
        failures = [result["failures"] for result in job["results"]]
        print(f"{job['op']:42}{job['trials']:4} trials in {job['elapsed_s']:5.1f} s", *failures)
    print(f"capturing took {captured - began:.1f} s, which includes the program's own run")
    return time.monotonic() - captured


def serve(workload):
    """The first rank's report, and whether all agree, are right, and benchmarked nothing."""
    names = [f"rank{rank}" for rank in range(RANKS)]
    processes = {name: workload.serve(name) for name in names[1:]}
    others = [workload.finish(name, process) for name, process in processes.items()]
    against = "--against", workload.folder / "stock.json"
    reports = [workload.finish(names[0], workload.serve(names[0], *against)), *others]
    picks = [{name: kernel["config"] for name, kernel in report.items()} for report in reports]
    agree = all(each == picks[0] for each in picks)
    benchmarked = {name for r in reports for name, kernel in r.items() if kernel["tuning_s"]}
    errors = [workload.output_error(name) for name in names]
    print(f"{RANKS} processes use identical configs: {agree}; they benchmarked {len(benchmarked)}")
    print(f"their outputs differ from the stock run's by {max(errors):.2%}")
    return reports[0], agree and not benchmarked and all(e <= OUTPUT_ERROR for e in errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", default="", help="more arguments for `tunectl tune`")
    options, arguments = parser.parse_known_args()
    path = filter(None, [*map(str, PACKAGES), os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(path)
    os.environ.pop("GPUTUNE_ENABLE", None)
    with tempfile.TemporaryDirectory(prefix="gputune-bench-") as folder:
        workload = Workload(Path(folder), arguments)
        stock = workload.finish("stock", workload.start("stock", "stock"))
        wall_s = tune(workload, options.tune.split())
        served, sound = serve(workload)
    triton_s = sum(kernel["tuning_s"] for kernel in stock.values())
    times = {name: kernel["times_us"] for name, kernel in served.items()}
    for name, (ours, theirs) in times.items():
        print(f"{name:52}{ours:9.1f} us  Triton's {theirs:9.1f} us  {theirs / ours:.3f}x")
    gains = [theirs / ours for ours, theirs in times.values()]
    print(f"{torch.cuda.get_device_name()}, {len(os.sched_getaffinity(0))} cores")
    print(f"{len(gains)} kernels: geomean {geometric_mean(gains):.3f}x, worst {min(gains):.3f}x")
    print(f"tuning took {wall_s:.1f} s, and Triton's own {triton_s:.1f} s")
    rows = [(name, ours, "triton_autotune", theirs, "") for name, (ours, theirs) in times.items()]
    write_table("autotune", [*rows, ("wall", 1e6 * wall_s, "triton_autotune", 1e6 * triton_s, "")])
    fast = geometric_mean(gains) >= 1 and min(gains) >= 1 / SLOWEST
    met = sound and fast and len(gains) >= LEAST_KERNELS and wall_s <= WALL_SHARE * triton_s
    print("Goals:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
