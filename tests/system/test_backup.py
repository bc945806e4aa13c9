"""tunectl backup, and restoring what it wrote."""

import base64
import contextlib
import os
import random
import resource
import shutil
import signal
import sqlite3

import pytest
from harness import BAD_INPUT, RpcError, eventually
from tunectl_harness import Tunectl
from users import User, needs_root


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


def restore(node, backup):
    node.stop(signal.SIGKILL)
    shutil.rmtree(node.state)
    node.state.mkdir()
    shutil.copy(backup, node.state / "gputune.db")
    return node.start()


def import_bulk(daemon):
    """Enough for a backup of several pieces."""
    noise = random.Random(1)
    row = {"op": "toy", "target": "Far", "config": {"a": 1, "b": 1}}
    rows = [
        row | {"shape": {"tokens": tokens}, "provenance": {"note": noise.randbytes(7000).hex()}}
        for tokens in range(1, 60)
    ]
    daemon.call("import", source="bulk", rows=rows)


def piece(daemon, backup, offset=0):
    def ready():
        reply = daemon.call("backup", backup=backup, offset=offset)
        return reply["bytes"] and reply

    return eventually(ready)


def test_a_backup_taken_during_a_job_restores_the_winners_and_resumes_the_job(daemon, toy):
    import_bulk(daemon)
    daemon.tune()
    daemon.call("pin", op="toy", shape={"tokens": 16})
    toy.script(hold={"do": "check", "config": {"a": 3, "b": 2}, "shape": {"hidden": 8}})
    job = daemon.submit(shapes={"tokens": 4, "hidden": 8})
    daemon.wait(job, lambda job: job["state"] == "running")
    before = daemon.call("export"), daemon.history(tokens=16)

    saved = Tunectl(daemon).json("backup", "my backup.db")
    backup = daemon.folder / "my backup.db"
    assert saved == {"file": "my backup.db", "bytes": backup.stat().st_size}
    assert saved["bytes"] > 2**20
    assert query(backup, "PRAGMA integrity_check") == [("ok",)]
    assert not list(daemon.state.glob("backup*"))

    restore(daemon, backup)
    assert (daemon.call("export"), daemon.history(tokens=16)) == before
    toy.script(hold=None)
    assert daemon.wait(job)["state"] == "done"
    assert daemon.get(tokens=4, hidden=8)["config"] == {"a": 3, "b": 2}


def test_each_backup_of_a_busy_daemon_is_of_one_instant(daemon):
    job = daemon.submit(shapes={"tokens": list(range(1, 500))})
    backup = daemon.folder / "backup.db"
    seen = set()

    def saw_it_change():
        Tunectl(daemon).run("backup", backup)
        assert query(backup, "PRAGMA integrity_check") == [("ok",)]
        counts = "SELECT (SELECT count(*) FROM winners), count(DISTINCT shape) FROM duels"
        ((winners, duelled),) = query(backup, counts)
        assert winners == duelled
        seen.add(winners)
        return len(seen) > 3

    eventually(saw_it_change)
    assert daemon.call("cancel", job=job)["shapes_failed"] == 0


def test_a_bad_destination_is_refused_and_nothing_is_lost(daemon):
    ctl = Tunectl(daemon)
    daemon.tune()
    os.mkfifo(daemon.folder / "pipe")
    assert "not a plain file" in ctl.error("backup", "ops")
    assert "not a plain file" in ctl.error("backup", "pipe")
    assert "No such file" in ctl.error("backup", "missing/backup.db")
    assert "in use" in ctl.error("backup", "state/gputune.db")
    daemon.stop()
    assert "in use" in Tunectl(daemon, "--local", "state").error("backup", "state/gputune.db")
    (daemon.folder / "old.db").write_text("yesterday")
    assert "no daemon" in ctl.error("backup", "old.db", status=4)
    assert (daemon.folder / "old.db").read_text() == "yesterday"
    assert not list(daemon.folder.glob(".gputune*"))
    assert "Saved" in Tunectl(daemon, "--local", "state").text("backup", "old.db")
    assert query(daemon.folder / "old.db", "SELECT count(*) FROM winners") == [(1,)]


@needs_root
def test_the_file_is_written_with_the_clients_rights(node):
    node.config["operators"] = [61001]
    alice = User(node.start(), 61001)
    assert "Permission denied" in alice.tunectl("backup", "backup.db").stderr
    home = node.folder / "home"
    home.mkdir()
    os.chown(home, alice.uid, alice.gid)
    assert alice.tunectl("backup", "home/backup.db").returncode == 0
    assert (home / "backup.db").stat().st_uid == alice.uid


def test_copies_are_few_and_go_with_their_last_piece(daemon):
    import_bulk(daemon)
    first, *_ = [daemon.call("backup")["backup"] for _ in range(4)]
    with pytest.raises(RpcError, match="4 backups are under way"):
        daemon.call("backup")
    start = piece(daemon, first)
    assert base64.b64decode(start["data"], validate=True).startswith(b"SQLite format 3\0")
    with pytest.raises(RpcError) as refusal:
        piece(daemon, first, start["bytes"])
    assert refusal.value.code == BAD_INPUT
    assert len(base64.b64decode(piece(daemon, first, start["bytes"] - 2)["data"])) == 2
    with pytest.raises(RpcError, match="start again"):
        piece(daemon, first)
    assert daemon.call("backup")["backup"] != first


def test_a_copy_that_a_killed_daemon_left_is_removed(node):
    node.state.mkdir()
    (node.state / "backup-0.tmp").write_text("half")
    Tunectl(node.start()).run("backup", "backup.db")
    assert not list(node.state.glob("backup*"))


def test_a_copy_that_cannot_be_written_fails_the_backup_alone(daemon):
    import_bulk(daemon)
    ctl = Tunectl(daemon)
    (daemon.folder / "backup.db").write_text("yesterday")
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (2**16, limits[1]))
    for _ in range(5):
        assert "the backup failed" in ctl.error("backup", "backup.db", status=1)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
    assert (daemon.folder / "backup.db").read_text() == "yesterday"
    assert not list(daemon.state.glob("backup*"))
    assert daemon.tune()["state"] == "done"
    ctl.run("backup", "backup.db")


def test_the_daemon_stops_cleanly_with_backups_under_way(daemon):
    import_bulk(daemon)
    fetched = daemon.call("backup")["backup"]
    piece(daemon, fetched)
    daemon.call("backup")
    daemon.stop()
    assert not list(daemon.state.glob("backup*"))
    with pytest.raises(RpcError, match="start again"):
        piece(daemon.start(), fetched)
