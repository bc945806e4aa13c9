"""Triton's autotuner against capture, `tune --all` and serving. Exits 1 if a goal is missed.

Needs vLLM and fla-core. Other arguments go to autotuned/workload.py.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import torch
from gpu_timing import BUILD, write_table

HERE = Path(__file__).resolve().parent
PACKAGES = [HERE.parents[1] / "client/python", HERE.parents[1] / "kernels/runner/python"]
RANKS = [f"rank{rank}" for rank in range(4)]
LEAST_KERNELS, WALL_SHARE, SLOWEST, OUTPUT_ERROR = 12, 1 / 3, 1.02, 0.02
BEGAN = time.monotonic()


def say(*words):
    print(f"[{time.monotonic() - BEGAN:5.1f} s]", *words, flush=True)


class Runs(contextlib.ExitStack):
    """Of the workload. All import at once, and each then waits for its turn on the GPU."""

    def __init__(self, folder, arguments):
        super().__init__()
        self.folder, self.arguments, self.processes = folder, arguments, {}

    def start(self, name, *more, under=(), **variables):
        command = [sys.executable, "-u", HERE / "autotuned/workload.py", self.path(name)]
        self.path(name).unlink(missing_ok=True)
        # Cold for the stock run, which is the first. The others are not timed.
        variables["TRITON_CACHE_DIR"] = str(self.folder / "triton")
        process = subprocess.Popen(
            [*under, *command, *self.arguments, "--gated", *more],
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            bufsize=0,
        )
        self.processes[name] = self.enter_context(process)

    def path(self, name):
        return self.folder / f"{name}.json"

    def release(self, name):
        with contextlib.suppress(BrokenPipeError):
            self.processes[name].stdin.write(b"\n")

    def report(self, name):
        return json.loads(self.path(name).read_text())

    def finish(self, name):
        if self.processes[name].wait():
            sys.exit(f"the {name} run failed")
        say(f"the {name} run has ended")

    def run(self, name):
        self.release(name)
        self.finish(name)


def start_all(runs):
    folder = runs.folder
    for leftover in ["ops", "state", *([] if runs.path("stock").exists() else ["triton"])]:
        shutil.rmtree(folder / leftover, ignore_errors=True)
    if not runs.path("stock").exists():
        runs.start("stock", "--save", folder / "stock.pt")
    runs.start("capture", under=[BUILD / "bin/tunectl", "capture", folder / "ops", "--"])
    for rank in RANKS:
        runs.start(
            rank,
            *("--expect", folder / "stock.pt"),
            *(["--against", runs.path("stock")] if rank == RANKS[0] else []),
            GPUTUNE_ENABLE="1",
            GPUTUNE_STATE_DIR=str(folder / "state"),
            GPUTUNE_SOCKET=str(folder / "none"),
        )


def forget_tritons_picks(folder):
    """With them on disk, a kernel that gputune does not serve would seem to be served."""
    for pick in folder.glob("triton/*/*.autotune.json"):
        pick.unlink()


def tune(folder, arguments):
    """The seconds that it took, and whether all jobs succeeded."""
    command = [
        BUILD / "bin/tunectl",
        "--json",
        "--local",
        folder / "state",
        "--ops",
        folder / "ops",
    ]
    say("tuning")
    began = time.monotonic()
    done = subprocess.run(
        [*command, "tune", "--all", "--share", *arguments], stdout=subprocess.PIPE
    )
    wall_s = time.monotonic() - began
    jobs = json.loads(done.stdout or "[]")
    for job in jobs if isinstance(jobs, list) else []:
        print(f"{job['op']:42}{job['trials']:4} trials in {job['elapsed_s']:5.1f} s", job["error"])
        print(Path(job["log"]).read_text(errors="replace")[-2000:], end="")
    say(f"tuning took {wall_s:.1f} s, and ended with status {done.returncode}")
    return wall_s, done.returncode == 0


def serve(runs):
    """The first rank's kernels, and whether all ranks agree, are right, and benchmarked nothing."""
    for rank in RANKS:
        runs.release(rank)
    for rank in RANKS[1:]:
        runs.finish(rank)
    runs.run(RANKS[0])  # it times its kernels only now, with the GPU to itself
    reports = [runs.report(rank) for rank in RANKS]
    kernels = [report["kernels"] for report in reports]
    picks = [{name: kernel["config"] for name, kernel in each.items()} for each in kernels]
    agree = all(each == picks[0] for each in picks)
    benchmarked = sorted(
        {n for each in kernels for n, kernel in each.items() if kernel["tuning_s"]}
    )
    errors = [error for report in reports for error in report["errors"]]
    say(f"{len(RANKS)} processes use identical configs: {agree}; they benchmarked {benchmarked}")
    say(f"their outputs differ from the stock run's by {torch.tensor(errors).max():.2%}")
    return kernels[0], agree and not benchmarked and all(e <= OUTPUT_ERROR for e in errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", default="", help="more arguments for `tunectl tune`")
    parser.add_argument(
        "--keep", type=Path, help="a work folder, whose stock run is used again if it has one"
    )
    options, arguments = parser.parse_known_args()
    sys.stdout.reconfigure(line_buffering=True)
    path = filter(None, [*map(str, PACKAGES), os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(path)
    os.environ.pop("GPUTUNE_ENABLE", None)
    with tempfile.TemporaryDirectory(prefix="gputune-bench-") as temporary:
        folder = (options.keep or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        with Runs(folder, arguments) as runs:
            start_all(runs)
            if "stock" in runs.processes:
                runs.run("stock")
            stock = runs.report("stock")["kernels"]
            triton_s = sum(kernel["tuning_s"] for kernel in stock.values())
            say(f"Triton's autotuners took {triton_s:.1f} s")
            forget_tritons_picks(folder)
            runs.run("capture")
            wall_s, tuned = tune(folder, options.tune.split())
            forget_tritons_picks(folder)
            served, sound = serve(runs)
    times = {name: kernel["times_us"] for name, kernel in served.items()}
    for name, (ours, theirs) in times.items():
        print(f"{name:52}{ours:9.1f} us  Triton's {theirs:9.1f} us  {theirs / ours:.3f}x")
        if theirs < ours:
            print(f"    {served[name]['config']} against {stock[name]['config']}")
    gains = [theirs / ours for ours, theirs in times.values()]
    print(f"{torch.cuda.get_device_name()}, {len(os.sched_getaffinity(0))} cores")
    print(f"{len(gains)} kernels: geomean {geometric_mean(gains):.3f}x, worst {min(gains):.3f}x")
    print(f"tuning took {wall_s:.1f} s, and Triton's own {triton_s:.1f} s")
    rows = [(name, ours, "triton_autotune", theirs, "") for name, (ours, theirs) in times.items()]
    write_table("autotune", [*rows, ("wall", 1e6 * wall_s, "triton_autotune", 1e6 * triton_s, "")])
    fast = geometric_mean(gains) >= 1 and min(gains) >= 1 / SLOWEST
    quick = tuned and wall_s <= WALL_SHARE * triton_s
    met = sound and fast and quick and len(gains) >= LEAST_KERNELS
    say("Goals:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
