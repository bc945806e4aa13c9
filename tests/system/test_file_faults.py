"""Files and folders that are deleted or replaced under a running daemon."""

import contextlib
import os
import shutil
import signal
import sqlite3
import struct
from pathlib import Path

import pytest
from harness import RpcError, eventually
from library_harness import run, skip_if_sanitized
from test_new_axes import look_up
from tunectl_harness import Tunectl

BEST = {"a": 3, "b": 2}


def problems(daemon):
    return daemon.call("status")["problems"]


def tuned_tokens(daemon):
    return [winner["shape"]["tokens"] for winner in daemon.call("list")]


def snapshot(daemon):
    return Path(f"{daemon.socket}.snapshot.v1")


def generation(daemon):
    return struct.unpack_from("=Q", snapshot(daemon).read_bytes(), 8)[0]


def move_away(folder):
    """At once, where a removal file by file would race with the daemon's repairs."""
    folder.rename(f"{folder}.old")


@pytest.mark.parametrize("pattern", ["gputune.db", "gputune.db-wal", "gputune.db*", None])
def test_a_deleted_database_is_written_again_with_nothing_lost(daemon, pattern):
    daemon.tune(shapes={"tokens": 1})
    assert daemon.get(tokens=1)["config"] == BEST
    for path in [*daemon.state.glob(pattern)] if pattern else []:
        path.unlink(missing_ok=True)
    if not pattern:
        move_away(daemon.state)
    assert daemon.tune(shapes={"tokens": 2})["state"] == "done"
    assert daemon.get(tokens=2)["match"] == "exact"
    assert "written again" in daemon.stderr() and not problems(daemon)
    assert "in use" in daemon.refusal("--socket", daemon.folder / "other").stderr
    daemon.stop(signal.SIGKILL)
    assert tuned_tokens(daemon.start()) == [1, 2]
    assert daemon.query("PRAGMA integrity_check") == [("ok",)]


def test_a_database_deleted_just_before_the_daemon_stops_is_saved(daemon):
    daemon.tune()
    (daemon.state / "gputune.db").unlink()
    daemon.stop()
    assert tuned_tokens(daemon.start()) == [16]


@pytest.mark.parametrize("put", [os.rename, shutil.copyfile], ids=["mv", "cp"])
def test_a_replaced_database_is_reported_and_left_as_it_is(daemon, put):
    database, backup = daemon.state / "gputune.db", daemon.folder / "backup.db"
    daemon.tune(shapes={"tokens": 1})
    Tunectl(daemon).run("backup", backup)
    daemon.tune(shapes={"tokens": 2})
    restored = backup.read_bytes()
    put(backup, database)
    with pytest.raises(RpcError, match="was replaced"):
        daemon.submit()
    assert "restart gputuned" in problems(daemon)[0]
    assert "was replaced" in " ".join(Tunectl(daemon).text("doctor", "toy", status=1).split())
    assert look_up(daemon, "", 2) == "a=3 b=2"
    daemon.stop()
    assert database.read_bytes() == restored
    assert tuned_tokens(daemon.start()) == [1]
    if put is os.rename:
        (former,) = (p for p in daemon.state.glob("*.replaced-*") if p.name[-1].isdigit())
        with contextlib.closing(sqlite3.connect(former)) as db:
            assert db.execute("SELECT count(*) FROM winners").fetchone() == (2,)


def test_the_cache_and_the_logs_may_be_deleted_at_any_time(daemon, toy):
    toy.script(hold={"do": "measure"})
    job = daemon.submit()
    eventually(lambda: toy.requests("measure"))
    for name in ("cache", "logs"):
        shutil.rmtree(daemon.state / name)
    toy.script(hold=None, faults=[{"do": "check", "config": {"a": 2}, "fault": "wrong"}])
    assert "scripted wrong" in Path(daemon.wait(job)["log"]).read_text()
    eventually(Path(f"{daemon.socket}.cache").is_dir)


def test_a_file_in_the_place_of_the_cache_is_reported_until_it_is_gone(daemon):
    cache = daemon.state / "cache"

    def put_file():
        with contextlib.suppress(IsADirectoryError):
            cache.rmdir()
            return cache.write_text("x")

    eventually(put_file)
    assert "not a folder" in eventually(lambda: problems(daemon))[0]
    cache.unlink()
    eventually(lambda: not problems(daemon))
    assert cache.is_dir()


@pytest.mark.parametrize("what", ["folder", "socket"])
def test_the_daemon_listens_again_when_its_socket_is_gone(node, toy, what):
    folder = node.socket.parent
    folder.mkdir(mode=0o750)
    node.start().tune()
    move_away(folder) if what == "folder" else node.socket.unlink()
    eventually(node._answers)
    assert look_up(node, "", 16) == "a=3 b=2" and not problems(node)
    assert folder.stat().st_mode & 0o777 == 0o750
    assert "in use" in node.refusal("--state-dir", node.folder / "other").stderr


def test_a_file_in_the_place_of_the_socket_is_reported_and_left(daemon):
    with daemon.connect() as client:
        (daemon.folder / "note").write_text("mine")
        (daemon.folder / "note").rename(daemon.socket)
        assert "no client can connect" in eventually(lambda: client.call("status")["problems"])[0]
    daemon.stop()
    assert daemon.socket.read_text() == "mine"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root to give a folder away")
def test_another_users_folder_in_the_place_of_the_sockets_is_not_used(daemon):
    folder, theirs = daemon.socket.parent, daemon.folder / "theirs"
    theirs.mkdir()
    os.chown(theirs, 4242, 4242)
    with daemon.connect() as client:
        daemon.process.send_signal(signal.SIGSTOP)
        move_away(folder)
        theirs.rename(folder)
        daemon.process.send_signal(signal.SIGCONT)
        assert "uid 4242" in eventually(lambda: client.call("status")["problems"])[0]
    daemon.stop()
    assert not list(folder.iterdir())


def test_a_failed_publish_is_reported_and_retried(daemon):
    daemon.tune()
    obstacle = Path(f"{snapshot(daemon)}.new")
    obstacle.mkdir()
    snapshot(daemon).unlink()
    assert "keeps trying" in Tunectl(daemon).text("rollback", "toy", "tokens=16")
    assert "snapshot" in problems(daemon)[0]
    job = daemon.tune(shapes={"tokens": 64})
    assert job["state"] == "done" and "lookups do not see" in job["notes"][0]
    obstacle.rmdir()
    eventually(lambda: not problems(daemon))
    assert (look_up(daemon, "", 16), look_up(daemon, "", 64)) == ("a=1 b=1", "a=3 b=2")


@pytest.mark.parametrize("clock", ["runs on", "was set back"])
def test_no_generation_comes_twice_after_a_restore(daemon, clock):
    if clock == "was set back":
        daemon.stop()
        with open(snapshot(daemon), "r+b") as file:
            os.pwrite(file.fileno(), struct.pack("=Q", 2**60), 8)
        daemon.start()
    Tunectl(daemon).run("backup", daemon.folder / "backup.db")
    daemon.tune()
    daemon.stop()
    seen = generation(daemon)
    shutil.rmtree(daemon.state)
    daemon.state.mkdir()
    (daemon.folder / "backup.db").rename(daemon.state / "gputune.db")
    if clock == "runs on":
        snapshot(daemon).unlink()
    assert generation(daemon.start()) > seen


def test_a_state_folder_on_nfs_gets_a_warning_at_start(node):
    skip_if_sanitized()
    node.start().stop()
    assert "network" not in node.stderr()
    source = """#include <sys/vfs.h>
        int statfs(const char *path, struct statfs *info) { info->f_type = 0x6969; return 0; }"""
    shim = node.folder / "nfs.so"
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", shim, input=source, check=True)
    node.env["LD_PRELOAD"] = str(shim)
    assert f"{node.state} is on a network filesystem" in node.start().stderr()
