"""Compares a store of a million trials with one of 100,000. Exits 1 if a goal is missed.

Both are copies of one real cpu_gemm job's rows, with 1,000 winners. Jobs, their results, duels and
configs grow with the trials, as they do on a node that keeps tuning the same shapes.
"""

import contextlib
import sqlite3
import statistics
import subprocess
import sys
import time

from daemon_bench import BUILD, peak_mib, save, seconds, temporary_daemon

SIZES = (100_000, 1_000_000)
SHAPES = 1000
TRIALS_A_DUEL, DUELS_A_JOB, TRIALS_A_CONFIG = 40, 18, 10
STARTS, CALLS = 15, 400
PROBE = {"m": 8, "n": 32, "k": 32}


def multiply(db, table, count, where="true", **columns):
    """Adds `count` copies of the table's longest row. `columns` are SQL over i, which counts."""
    names = [row[1] for row in db.execute(f"PRAGMA table_info({table})") if row[1] != "id"]
    length = " + ".join(f"coalesce(length({name}), 0)" for name in names)
    db.execute(
        f"WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {count}),"
        f" model AS MATERIALIZED (SELECT * FROM {table} WHERE {where} ORDER BY {length} DESC"
        f" LIMIT 1) INSERT INTO {table} ({', '.join(names)})"
        f" SELECT {', '.join(columns.get(name, name) for name in names)} FROM n, model"
    )


def fill(daemon, trials):
    """PROBE's shape has id 1. It gets its share of the trials, and the same duels at any size."""
    daemon.start().tune("cpu_gemm", PROBE, trials=8)
    daemon.stop()
    duels = trials // TRIALS_A_DUEL
    jobs = duels // DUELS_A_JOB + 1
    with contextlib.closing(sqlite3.connect(daemon.state / "gputune.db")) as db, db:
        multiply(db, "shapes", SHAPES - 1, bucket="i + 9", shape="json_set(shape, '$.m', i + 9)")
        multiply(db, "winners", SHAPES - 1, shape="i + 2")
        multiply(db, "configs", trials // TRIALS_A_CONFIG, config="json_set(config, '$.x', i)")
        multiply(db, "jobs", jobs)
        job = f"2 + i / {DUELS_A_JOB}"
        multiply(db, "job_results", duels, "shape_index = 0", job=job, shape_index="i")
        multiply(db, "duels", 19)
        multiply(db, "duels", duels, job=job, shape=f"2 + i % {SHAPES - 1}")
        multiply(
            db,
            "trials",
            trials,
            job=f"2 + i / {TRIALS_A_DUEL * DUELS_A_JOB}",
            shape=f"1 + i / {TRIALS_A_DUEL} % {SHAPES}",
            config=f"1 + i / {TRIALS_A_CONFIG}",
        )


def start(daemon):
    """As Daemon.start, which polls too slowly for this."""
    daemon.process = subprocess.Popen(daemon.command(), env=daemon.env, stderr=subprocess.DEVNULL)
    while daemon.process.poll() is None:
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
            return daemon.get("cpu_gemm", **PROBE)
        time.sleep(0.0005)
    sys.exit("gputuned did not start")


def restart_s(daemon):
    if daemon.process:
        daemon.stop()
    return seconds(start, daemon)


def interleaved_ms(daemons, rounds, timed):
    times = [[timed(daemon) for daemon in daemons] for _ in range(rounds)]
    return [statistics.median(column) * 1e3 for column in zip(*times, strict=True)]


def back_up(daemon):
    command = [BUILD / "bin/tunectl", "--socket", daemon.socket, "backup", daemon.folder / "copy"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=600)


def work(daemon):
    """Whatever else might take memory in proportion to the store."""
    daemon.call("list")
    daemon.call("jobs")
    if daemon.tune("cpu_gemm", PROBE, trials=8)["state"] != "done":
        sys.exit("a job failed on the large store")


def main():
    with temporary_daemon() as small, temporary_daemon() as large:
        daemons = (small, large)
        for daemon, trials in zip(daemons, SIZES, strict=True):
            fill(daemon, trials)
        bound = {"start-up, ms": interleaved_ms(daemons, STARTS, restart_s)}
        for method in ("get", "history"):
            bound[f"{method}, ms"] = interleaved_ms(
                daemons, CALLS, lambda d, m=method: seconds(d.call, m, op="cpu_gemm", shape=PROBE)
            )
        for daemon in daemons:
            work(daemon)
        figures = bound | {
            "backup, s": [seconds(back_up, daemon) for daemon in daemons],
            "database, MiB": [(d.state / "gputune.db").stat().st_size / 2**20 for d in daemons],
            "peak memory, MiB": [peak_mib(daemon) for daemon in daemons],
        }
    print(f"{'trials':20}{SIZES[0]:10,}{SIZES[1]:12,}")
    for name, (few, many) in figures.items():
        print(f"{name:20}{few:10.2f}{many:12.2f}{many / few:8.2f}x")
    met = all(many <= 2 * few for few, many in bound.values())
    met &= figures["peak memory, MiB"][1] < 64
    print("Goals (2x for start-up, get and history; 64 MiB):", "met" if met else "MISSED")
    save("scale", [("figure", *SIZES), *((name, *pair) for name, pair in figures.items())])
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
