"""How much sooner eight devices finish a 64-shape sweep than one.

The daemon is real. The GPUs are a stand-in list, and the runners sleep for each sample, so this
measures the scheduling alone.
"""

import argparse
import csv
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "system"))

from harness import BUILD, Daemon, Gpu

SHAPES = {"tokens": [1, 2, 4, 8, 16, 32, 64, 128], "hidden": [8 * i for i in range(1, 9)]}
TARGET = 6


def sweep(devices, sample_s):
    with tempfile.TemporaryDirectory(prefix="gt-") as folder:
        daemon = Daemon(Path(folder))
        daemon.set_gpus(*(Gpu(f"GPU-{i}") for i in range(devices)))
        op = daemon.add_op(device="gpu")
        op.script(sample_s=sample_s)
        try:
            daemon.start()
            start = time.monotonic()
            job = daemon.tune(shapes=SHAPES)
            seconds = time.monotonic() - start
        finally:
            daemon.stop()
        assert [result["config"] for result in job["results"]] == [op.plan["best"]] * 64, job
        samples = sum(len(request["configs"]) for request in op.requests("measure"))
    return dict(devices=devices, seconds=round(seconds, 2), trials=job["trials"], samples=samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample-ms", type=float, default=5, help="sleep for each sample")
    sample_s = parser.parse_args().sample_ms / 1000
    rows = [sweep(devices, sample_s) for devices in (1, 8)]
    (BUILD / "bench").mkdir(exist_ok=True)
    with open(BUILD / "bench/spread.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    for row in rows:
        print("{devices} device(s): {seconds} s, {trials} trials, {samples} samples".format(**row))
    gain = rows[0]["seconds"] / rows[1]["seconds"]
    print(f"{gain:.1f}x sooner; the target is {TARGET}x")
    return 0 if gain >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
