"""Trials, jobs, logs and the compile cache keep to their sizes. Winners and duels stay."""

import contextlib
import os
import sqlite3
import time

from harness import eventually

KIB = 1024
DAY_S = 86400


def sql(node, statement):
    with contextlib.closing(sqlite3.connect(node.state / "gputune.db")) as db, db:
        return db.execute(statement).fetchall()


def write_old(path, kib, days):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"x" * kib * KIB)
    for aged in (path, path.parent):
        os.utime(aged, (time.time() - days * DAY_S,) * 2)


def files_in(folder):
    return {
        os.path.relpath(os.path.join(parent, name), folder)
        for parent, _, names in os.walk(folder)
        for name in names
    }


def test_the_newest_trials_stay_with_every_winner_and_duel(daemon):
    daemon.tune(shapes={"tokens": [1, 16]})
    kept = daemon.call("list"), daemon.history(tokens=1), daemon.history(tokens=16)
    daemon.stop()
    for _ in range(8):
        columns = "job, shape, config, environment, message, samples_us, sample_count, at"
        sql(daemon, f"INSERT INTO trials ({columns}) SELECT {columns} FROM trials")
    ids = sql(daemon, "SELECT id FROM trials ORDER BY id")
    assert len(ids) > 2500
    daemon.config["max_trials"] = 5
    daemon.start()
    eventually(lambda: sql(daemon, "SELECT id FROM trials ORDER BY id") == ids[-5:])
    assert (daemon.call("list"), daemon.history(tokens=1), daemon.history(tokens=16)) == kept
    assert daemon.tune()["state"] == "done"
    eventually(lambda: len(daemon.stored_trials()) == 5)


def test_a_pending_job_keeps_its_trials_and_its_log(node, toy):
    node.config |= {"max_trials": 0, "max_logs_mib": 0}
    toy.script(hold={"do": "check", "config": {"a": 3, "b": 2}, "shape": {"tokens": 16}})
    node.start()
    job = node.submit(shapes={"tokens": [1, 16]})
    eventually(node.stored_trials)
    node.call("pause")
    node.wait(job, lambda job: job["state"] == "queued")
    trials = node.stored_trials()
    logs = node.state / "logs"
    write_old(logs / f"job-{job}.log", 1, days=9)
    write_old(logs / "job-99.log", 1, days=1)
    columns = "shape, config, environment, message, samples_us, sample_count, at"
    sql(node, f"INSERT INTO trials ({columns}) SELECT {columns} FROM trials")

    node.call("cancel", job=node.submit())
    eventually(lambda: len(node.stored_trials()) <= len(trials))
    assert trials
    assert node.stored_trials() == trials
    assert files_in(logs) == {f"job-{job}.log"}

    node.call("cancel", job=job)
    eventually(lambda: not node.stored_trials() and not files_in(logs))


def test_old_jobs_are_forgotten_but_not_their_duels(daemon):
    jobs = [daemon.tune(shapes={"tokens": tokens})["id"] for tokens in (1, 2, 3, 4)]
    daemon.stop()
    sql(daemon, f"UPDATE jobs SET finished_at = finished_at - {DAY_S} WHERE id != {jobs[1]}")
    daemon.config["max_finished_jobs"] = 1
    daemon.start()
    eventually(lambda: [job["id"] for job in daemon.call("jobs")] == [jobs[1], jobs[3]])
    assert sql(daemon, "SELECT DISTINCT job FROM job_results ORDER BY 1") == [(2,), (4,)]
    assert daemon.history(tokens=1)[0]["job"] == jobs[0]


def test_the_oldest_logs_go_first(node):
    for job in range(1, 6):
        write_old(node.state / f"logs/job-{job}.log", 400, days=10 - job)
    node.config["max_logs_mib"] = 1
    node.start()
    eventually(lambda: files_in(node.state / "logs") == {"job-4.log", "job-5.log"})


def test_the_cache_loses_whole_entries_by_last_use_and_follows_no_link(node):
    cache = node.state / "cache"
    write_old(node.folder / "outside/precious", 2000, days=99)
    write_old(cache / "old.cubin", 300, days=9)
    write_old(cache / "read-lately.cubin", 300, days=9)
    os.utime(cache / "read-lately.cubin", (time.time() - DAY_S, time.time() - 9 * DAY_S))
    write_old(cache / "triton/older/kernel.cubin", 300, days=8)
    (cache / "triton/older/link").symlink_to(node.folder / "outside")
    write_old(cache / "triton/older/kernel.json", 1, days=8)
    write_old(cache / "triton/newer/kernel.json", 1, days=20)
    write_old(cache / "triton/newer/kernel.cubin", 500, days=2)
    (cache / "link").symlink_to(node.folder / "outside")
    node.config["max_cache_mib"] = 1
    node.start()
    left = {"read-lately.cubin", "triton/newer/kernel.json", "triton/newer/kernel.cubin"}
    eventually(lambda: files_in(cache) == left and os.listdir(cache / "triton") == ["newer"])
    node.stop()
    assert files_in(cache) == left
    assert (node.folder / "outside/precious").exists()


def test_a_running_jobs_fresh_code_stays_in_the_cache(node, toy):
    node.config["max_cache_mib"] = 0
    toy.script(hold={"do": "prepare"})
    job = node.start().submit()
    node.wait(job, lambda job: job["state"] == "running")
    cache = node.state / "cache"
    write_old(cache / "fresh.cubin", 1, days=5 / DAY_S)
    write_old(cache / "old.cubin", 1, days=1)
    node.call("cancel", job=node.submit(shapes={"tokens": 1}))
    eventually(lambda: files_in(cache) == {"fresh.cubin"})
    node.call("cancel", job=job)
    eventually(lambda: not files_in(cache))
