"""Socket activation, readiness, the watchdog and SIGTERM, with the test as the service manager."""

import os
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from harness import PATIENCE_S, eventually


@pytest.fixture(params=["path", "abstract"])
def manager(node, request):
    name = str(node.folder / "notify")
    abstract = request.param == "abstract"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind("\0" + name if abstract else name)
        inbox.settimeout(PATIENCE_S)
        node.env["NOTIFY_SOCKET"] = "@" + name if abstract else name
        yield inbox


def activate(node, *flags):
    tool = shutil.which("systemd-socket-activate")
    if not tool:
        pytest.skip("no systemd-socket-activate")
    node.socket.parent.mkdir(exist_ok=True)
    passed = [f"--setenv={name}={value}" for name, value in node.env.items() if "SAN_" in name]
    command = node.command("--socket", node.folder / "unused", "--gpus", "none")
    with open(node.folder / "stderr", "a") as stderr:
        node.process = subprocess.Popen(
            [tool, "--listen", node.socket, *flags, *passed, *command], stderr=stderr
        )
    eventually(lambda: "Listening on" in node.stderr())


def test_an_activated_daemon_serves_the_first_client_and_leaves_the_socket(node, toy):
    activate(node)
    assert node.call("status")["socket"] == str(node.socket)
    assert Path(f"{node.socket}.snapshot.v1").exists()
    listener = os.readlink(f"/proc/{node.process.pid}/fd/3")

    toy.script(hold={"do": "measure"})
    job = node.submit()
    runner = Path("/proc", str(eventually(lambda: toy.requests("measure"))[0]["pid"]))
    assert b"LISTEN_" not in (runner / "environ").read_bytes()
    assert listener not in [os.readlink(runner / f"fd/{fd}") for fd in range(3)]
    assert not (runner / "fd/3").is_socket()
    assert "SigBlk:\t0000000000000000" in (runner / "status").read_text()
    toy.script(hold=None)
    assert node.wait(job)["state"] == "done"
    node.stop()
    assert node.socket.is_socket()


def test_activation_with_two_sockets_is_refused(node):
    activate(node, "--listen", node.folder / "second")
    eventually(lambda: node.stderr().count("Listening on") == 2)
    with node.connect():
        process, node.process = node.process, None
        assert process.wait(PATIENCE_S) == 2
    assert "one ListenStream" in node.stderr()


def test_sockets_for_another_process_are_ignored(node):
    node.env |= {"LISTEN_FDS": "1", "LISTEN_PID": "1"}
    assert node.start().call("status")["socket"] == str(node.socket)


def test_readiness_and_stopping_are_reported(node, manager):
    node.start().stop()
    assert [manager.recv(100), manager.recv(100)] == [b"READY=1", b"STOPPING=1"]


def falls_silent(manager):
    manager.settimeout(0.5)
    try:
        manager.recv(100)
    except TimeoutError:
        return True
    finally:
        manager.settimeout(PATIENCE_S)
    return False


@pytest.mark.parametrize("manager", ["path"], indirect=True)
def test_the_watchdog_is_fed_only_while_the_store_works(node, toy, manager):
    node.env["WATCHDOG_USEC"] = "400000"
    node.start()
    assert [manager.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    with closing(sqlite3.connect(node.state / "gputune.db")) as db, node.connect() as client:
        db.execute("BEGIN IMMEDIATE")
        client.send("tune", op="toy", shapes={"tokens": 1})
        eventually(lambda: falls_silent(manager))
        db.rollback()
        assert manager.recv(100) == b"WATCHDOG=1"


def test_sigterm_does_not_wait_for_a_store_that_hangs(daemon):
    """Each of these writes would wait five seconds for the lock, far longer than `stop` does."""
    config = daemon.tune()["results"][0]["config"]
    with closing(sqlite3.connect(daemon.state / "gputune.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        for tokens in range(1, 40):
            with daemon.connect() as client:
                client.send("tune", op="toy", shapes={"tokens": tokens})
        daemon.call("status")
        daemon.stop()
    assert daemon.start().get(tokens=16)["config"] == config
