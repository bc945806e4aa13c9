"""What the daemon's benchmarks share. They drive it with the system tests' harness."""

import contextlib
import csv
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness import BUILD, Client, Daemon, RpcError

__all__ = ["BUILD", "Client", "RpcError", "peak_mib", "save", "seconds", "temporary_daemon"]


@contextlib.contextmanager
def temporary_daemon():
    """Not started yet."""
    with tempfile.TemporaryDirectory(prefix="gputune-bench-", dir="/tmp") as folder:
        daemon = Daemon(Path(folder))
        try:
            yield daemon
        finally:
            if daemon.process:
                daemon.stop()


def seconds(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def peak_mib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def save(name, rows):
    (BUILD / "bench").mkdir(exist_ok=True)
    with open(BUILD / f"bench/{name}.csv", "w", newline="") as out:
        csv.writer(out).writerows(rows)
