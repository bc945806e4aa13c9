"""What the daemon has acknowledged outlasts kills, a full disk and damage."""

import contextlib
import os
import random
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from harness import Daemon, RpcError, eventually

BEST = {"a": 3, "b": 2}
KILLS = 200
PAGE = 4096


class Acknowledged:
    """Makes requests of all kinds, and remembers what the answers promised."""

    def __init__(self, daemon, chance):
        self.daemon = daemon
        self.chance = chance
        self.pending = []
        self.finished = {}
        self.winners = {}
        self.duels = {}
        self.serial = 0

    def new_shape(self):
        self.serial += 1
        return {"tokens": 1, "hidden": 8 * self.serial}

    def import_params(self):
        row = {"op": "toy", "target": "Toy", "shape": self.new_shape(), "config": {"a": 4, "b": 1}}
        return {"rows": [row], "source": "table"}

    def follow_jobs(self):
        for job in [self.daemon.call("watch", job=job) for job in self.pending]:
            if job["state"] in ("queued", "running"):
                continue
            assert job["state"] == "done", job
            self.pending.remove(job["id"])
            self.finished[job["id"]] = job["results"]
            for result in job["results"]:
                hidden = result["shape"]["hidden"]
                self.winners[hidden] = result["config"], result["origin"]
                self.duels[hidden] = self.daemon.history(**result["shape"])

    def change_something(self):
        if len(self.pending) < 2:
            self.pending.append(self.daemon.submit(shapes=self.new_shape(), trials=4))
        if self.duels and self.chance.random() < 0.5:
            hidden = self.chance.choice(list(self.duels))
            method = self.chance.choice(["pin", "unpin"])
            winner = self.daemon.call(method, op="toy", shape={"tokens": 1, "hidden": hidden})
            self.winners[hidden] = winner["config"], winner["origin"]
        else:
            params = self.import_params()
            assert self.daemon.call("import", **params)["served"] == 1
            (row,) = params["rows"]
            self.winners[row["shape"]["hidden"]] = row["config"], "imported"

    def check_winners(self):
        winners = self.daemon.call("list")
        served = {w["shape"]["hidden"]: (w["config"], w["origin"]) for w in winners}
        assert {hidden: served.get(hidden) for hidden in self.winners} == self.winners

    def check_history(self):
        for job, results in self.finished.items():
            assert self.daemon.call("watch", job=job)["results"] == results
        for hidden, duels in self.duels.items():
            assert len(duels) == 1
            history = self.daemon.history(tokens=1, hidden=hidden)
            assert [entry for entry in history if not entry["change"]] == duels


def kill_while_starting(node, delay_s):
    with subprocess.Popen(node.command(), env=node.env, stderr=subprocess.DEVNULL) as process:
        time.sleep(delay_s)
        process.kill()


def let_runner_work(toy, daemon, requests):
    """Counts requests and not time, so that kills hit the same phases on a slow machine."""
    wanted = len(toy.requests()) + requests
    eventually(
        lambda: len(toy.requests()) >= wanted or not any(daemon.call("status")["jobs"].values())
    )


def test_200_kills_lose_nothing_that_was_acknowledged(node, toy):
    chance = random.Random(200)
    told = Acknowledged(node, chance)
    trials = []
    for kill in range(KILLS):
        if kill % 10 == 0:  # the first of these meets a database that is just being made
            kill_while_starting(node, chance.uniform(0, 0.03))
            continue
        node.start()
        told.check_winners()
        before, trials = trials, node.stored_trials()
        assert trials[: len(before)] == before
        told.change_something()
        let_runner_work(toy, node, chance.randrange(25))
        told.follow_jobs()
        told.change_something()
        with node.connect() as client:
            client.send("import", **told.import_params())
            time.sleep(chance.uniform(0, 0.002))
            node.stop(signal.SIGKILL)
        eventually(lambda: not toy.live_pids(), "the runner to end")
        (toy.folder / "requests.jsonl").unlink(missing_ok=True)

    assert len(told.finished) >= 20, "jobs must get through between the kills"
    node.start().settle()
    told.follow_jobs()
    told.check_winners()
    told.check_history()
    trials = node.stored_trials()
    assert (told.pending, len(trials)) == ([], len(set(trials)))
    assert node.query("PRAGMA integrity_check") == [("ok",)]


def test_sigterm_keeps_every_trial_that_was_counted(daemon, toy):
    toy.script(hold={"do": "measure", "shape": {"tokens": 3}})
    job = daemon.submit(shapes={"tokens": [1, 2, 3]})
    eventually(lambda: any(r["at"]["tokens"] == 3 for r in toy.requests("measure")))
    counted = daemon.call("watch", job=job)["trials"]
    daemon.stop()
    assert len(daemon.stored_trials()) >= counted > 0
    assert not toy.live_pids()
    toy.script(hold=None)
    assert [result["config"] for result in daemon.start().wait(job)["results"]] == [BEST] * 3


class SmallDisk:
    """A real file system of 16 MiB as the daemon's state folder, in a mount namespace."""

    def __init__(self, node):
        node.state.mkdir()
        script = 'mount -t tmpfs -o size=16m none "$0" && echo mounted && read -r _'
        self.holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", script, node.state],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.mounted = self.holder.stdout.readline() == b"mounted\n"
        self.ballast = Path(f"/proc/{self.holder.pid}/root{node.state}/ballast")
        enter = ["nsenter", f"--target={self.holder.pid}", "--user", "--mount"]
        enter.append("--preserve-credentials")
        node.command = lambda *flags: [*enter, *Daemon.command(node, *flags)]

    def fill(self):
        with open(self.ballast, "ab", buffering=0) as file, contextlib.suppress(OSError):
            while file.write(bytes(PAGE)):
                pass
        assert os.statvfs(self.ballast).f_bfree == 0

    def free(self):
        self.ballast.unlink()


@pytest.fixture
def disk(node):
    disk = SmallDisk(node)
    with disk.holder:
        if not disk.mounted:
            pytest.skip("this system allows no mount namespace")
        yield disk


def test_a_full_disk_fails_the_job_keeps_lookups_and_heals(node, toy, disk):
    node.start().tune()
    toy.script(hold={"do": "measure"})
    job = node.submit(shapes={"tokens": 64})
    node.wait(job, lambda job: job["target"])
    disk.fill()
    toy.script(hold=None)
    failed = node.wait(job)
    assert failed["state"] == "failed"
    assert "disk is full" in failed["error"]
    with pytest.raises(RpcError, match="disk is full"):
        node.submit(shapes={"tokens": 32})
    assert node.get(tokens=9)["config"] == BEST

    disk.free()
    assert node.tune(shapes={"tokens": 32})["state"] == "done"
    assert node.get(tokens=32)["config"] == BEST
    node.stop()
    assert node.start().call("watch", job=job)["state"] == "failed"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_on_a_full_disk_serves_and_heals(node, toy, disk, how):
    node.start().tune()
    node.stop(how)
    disk.fill()
    Path(f"{node.socket}.snapshot.v1").unlink()  # as after a reboot
    assert node.start().get(tokens=9)["config"] == BEST
    assert Path(f"{node.socket}.snapshot.v1").exists()
    disk.free()
    assert node.tune(shapes={"tokens": 32})["state"] == "done"


def state_files(daemon):
    return {path.name: path.read_bytes() for path in daemon.state.glob("gputune.db*")}


def overwrite_table(data, root_page):
    return data[: (root_page - 1) * PAGE] + b"\xa5" * PAGE + data[root_page * PAGE :]


DAMAGE = {
    "header": lambda data, _: b"\xa5" * 100 + data[100:],
    "truncated": lambda data, _: data[: len(data) // 2],
    "table": overwrite_table,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_database_is_reported_and_left_as_it_is(daemon, damage):
    daemon.tune()
    daemon.stop()
    ((root_page,),) = daemon.query("SELECT rootpage FROM sqlite_schema WHERE name = 'winners'")
    database = daemon.state / "gputune.db"
    database.write_bytes(DAMAGE[damage](database.read_bytes(), root_page))
    snapshot = Path(f"{daemon.socket}.snapshot.v1")
    before = state_files(daemon), snapshot.read_bytes()
    refusal = daemon.refusal()
    assert refusal.returncode == 1
    (line,) = refusal.stderr.splitlines()
    assert str(database) in line and "corrupt" in line and "restore a backup" in line
    assert (state_files(daemon), snapshot.read_bytes()) == before


def test_damage_that_shows_later_stops_all_writing(daemon):
    daemon.tune()
    daemon.stop()
    ((root_page,),) = daemon.query("SELECT rootpage FROM sqlite_schema WHERE name = 'duels'")
    daemon.start()
    database = daemon.state / "gputune.db"
    with contextlib.closing(sqlite3.connect(database)) as db:
        db.execute("UPDATE jobs SET spent_s = 1")  # the daemon must then drop the pages it holds
        db.commit()
    with open(database, "r+b") as file:
        os.pwrite(file.fileno(), b"\xa5" * PAGE, (root_page - 1) * PAGE)
    before = database.read_bytes()
    with pytest.raises(RpcError, match="corrupt"):
        daemon.history(tokens=16)
    with pytest.raises(RpcError, match="corrupt"):
        daemon.submit(shapes={"tokens": 64})
    assert daemon.get(tokens=16)["config"] == BEST
    assert "corrupt" in daemon.stderr()
    assert any("corrupt" in problem for problem in daemon.call("status")["problems"])
    daemon.stop()
    assert database.read_bytes() == before
