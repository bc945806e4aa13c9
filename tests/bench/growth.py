"""A job of thousands of shapes in one family, and the largest import. Exits 1 if a goal is missed.

The runner is the tests' stand-in, which answers at once, so the daemon's own work is all there is.
"""

import contextlib
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from daemon_bench import Client, RpcError, save, seconds, temporary_daemon

FEW, MANY, STOPPED = 300, 3000, 4000
IMPORTED_ROWS, ROWS_A_PART = 50_000, 5000
MOST_GET_MS = 100


def cpu_s(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def gets_ms(daemon, busy):
    """Hits and misses in turn, for as long as `busy()`."""
    times = []

    def get(hidden):
        with contextlib.suppress(RpcError):
            client.call("get", op="toy", shape={"tokens": 1, "hidden": hidden})

    with daemon.connect() as client:
        while busy():
            times += [seconds(get, hidden) * 1e3 for hidden in (64, 8)]
            time.sleep(0.02)
    return times


@contextlib.contextmanager
def sweeping(shapes):
    with temporary_daemon() as daemon:
        daemon.add_op()
        yield daemon, daemon.start().submit(shapes={"tokens": [*range(1, shapes + 1)]}, trials=1)


def sweep(shapes):
    with sweeping(shapes) as (daemon, job):
        times = gets_ms(daemon, lambda: any(daemon.call("status")["jobs"].values()))
        spent = cpu_s(daemon)
        if daemon.wait(job)["state"] != "done":
            sys.exit("the sweep failed")
        return spent, max(times)


def lost_to_sigterm():
    with sweeping(STOPPED) as (daemon, job):
        told = daemon.wait(job, lambda job: job["shapes_done"] > STOPPED * 0.9)["shapes_done"]
        daemon.stop()
        ((stored,),) = daemon.query("SELECT count(*) FROM job_results WHERE shape_index >= 0")
        return max(told - stored, 0)


def import_rows(socket, source):
    upload = {}
    with Client(socket) as client:
        for first in range(0, IMPORTED_ROWS, ROWS_A_PART):
            rows = [
                {"op": "toy", "target": "Toy", "shape": {"tokens": i + 1}, "config": {"a": i % 99}}
                for i in range(first, first + ROWS_A_PART)
            ]
            more = first + ROWS_A_PART < IMPORTED_ROWS
            upload = client.call("import", source=source, rows=rows, more=more, **upload)
    return upload["rows"]


def gets_beside_imports():
    """The second import meets a store that the first has filled."""
    times = []
    with temporary_daemon() as daemon, ProcessPoolExecutor(1) as importer:
        daemon.add_op()
        daemon.start().tune(shapes={"tokens": 1})
        for source in ("first", "second"):
            work = importer.submit(import_rows, daemon.socket, source)
            times += gets_ms(daemon, lambda work=work: not work.done())
            if work.result() != IMPORTED_ROWS:
                sys.exit("the import lost rows")
    return times


def main():
    (few_s, _), (many_s, sweep_ms) = sweep(FEW), sweep(MANY)
    lost = lost_to_sigterm()
    import_ms = gets_beside_imports()
    figures = {
        f"daemon's CPU for {FEW} shapes, s": few_s,
        f"daemon's CPU for {MANY} shapes, s": many_s,
        "slowest get beside that job, ms": sweep_ms,
        f"shapes called done and lost to SIGTERM, of {STOPPED}": lost,
        "median get beside an import, ms": statistics.median(import_ms),
        "slowest get beside an import, ms": max(import_ms),
    }
    for name, figure in figures.items():
        print(f"{name:52}{figure:8.2f}")
    met = (
        many_s <= 1.3 * MANY / FEW * few_s and not lost and max(sweep_ms, *import_ms) < MOST_GET_MS
    )
    print(f"Goals (linear, none lost, get under {MOST_GET_MS} ms):", "met" if met else "MISSED")
    save("growth", figures.items())
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
