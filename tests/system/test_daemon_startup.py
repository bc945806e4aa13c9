"""Flags, manifests, and the folders and socket that a daemon takes."""

import json
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from harness import BAD_INPUT, BUILD, PATIENCE_S, Client, RpcError, eventually


@pytest.mark.parametrize("text", ["", "{", '{"name": "bad"}', "[]"])
def test_a_broken_manifest_takes_no_other_op_down(node, toy, text):
    (node.add_op("bad").folder / "op.json").write_text(text)
    assert node.start().tune()["state"] == "done"
    (problem,) = node.call("status")["problems"]
    assert "bad/op.json" in problem
    (op,) = node.call("ops", op="bad")
    assert (op["state"], op["reason"]) == ("broken", problem)
    with pytest.raises(RpcError, match="bad/op.json") as refusal:
        node.submit("bad")
    assert refusal.value.code == BAD_INPUT


def test_a_name_belongs_to_the_first_op_and_a_folder_is_loaded_once(node, toy):
    node.add_op("cpu_gemm")
    node.start("--ops", node.ops_dir, "--ops", toy.folder)
    (problem,) = node.call("status")["problems"]
    assert "is taken" in problem
    assert "m" in node.call("ops", op="cpu_gemm")[0]["shape"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--frobnicate"], "--frobnicate"),
        (["extra"], "extra"),
        (["--ops"], "needs a value"),
        (["--ops", "{folder}/none"], "NAME/op.json"),
        (["--gpus", "7"], "names no single GPU"),
        (["--socket", "{folder}/" + "s" * 120], "at most 107"),
        (["--socket", "{folder}/config.json"], "is not a socket"),
        (["--state-dir", "{folder}/config.json"], "not a folder"),
        (["--config", "{folder}/none"], "cannot be opened"),
    ],
)
def test_bad_flags_get_one_message(node, toy, flags, words):
    refusal = node.refusal(*(flag.format(folder=node.folder) for flag in flags))
    assert refusal.returncode == 2
    (line,) = refusal.stderr.splitlines()
    assert words in line
    assert json.loads((node.folder / "config.json").read_text()) == node.config


@pytest.mark.parametrize("config", [{"compile_workers": -1}, {"sockt": "x"}, {"ops": [1]}])
def test_a_bad_setting_is_named(node, config):
    node.config = config
    refusal = node.refusal()
    assert refusal.returncode == 2
    assert next(iter(config)) in refusal.stderr


@pytest.mark.parametrize("differing", ["--socket", "--state-dir"])
def test_two_daemons_share_neither_state_nor_socket(daemon, differing):
    refusal = daemon.refusal(differing, daemon.folder / "second")
    assert refusal.returncode == 1
    assert f"in use by another gputuned (pid {daemon.process.pid}" in refusal.stderr
    assert daemon.call("status")["pid"] == daemon.process.pid


def test_another_programs_socket_is_left_alone(node):
    node.socket.parent.mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(node.socket))
        listener.listen()
        assert "in use by another program" in node.refusal().stderr
        assert node.socket.exists()


def contents(database):
    return {path.name: path.read_bytes() for path in database.parent.glob(database.name + "*")}


def test_a_newer_database_is_refused_untouched(daemon):
    daemon.tune()
    daemon.stop()
    assert not daemon.socket.exists()
    database = daemon.state / "gputune.db"
    with closing(sqlite3.connect(database)) as db:
        db.execute("PRAGMA user_version = 9999")
    before = contents(database)
    refusal = daemon.refusal()
    assert refusal.returncode == 1
    assert "newer" in refusal.stderr
    assert contents(database) == before


@contextmanager
def private_daemon(node):
    flags = ["--private", "--state-dir", node.state, "--ops", node.ops_dir]
    with subprocess.Popen(
        [BUILD / "bin/gputuned", *flags],
        env=node.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            node.socket = Path(process.stdout.readline().strip())
            yield node
            process.stdin.close()
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
    assert not node.socket.parent.exists()


def test_a_private_daemon_runs_only_what_it_is_asked(node, toy):
    node.state = node.folder / ("long" * 40)
    toy.script(hold={"do": "measure", "shape": {"tokens": 16}})
    with private_daemon(node):
        interrupted = node.submit()
        eventually(lambda: toy.requests("measure"))
    assert not toy.live_pids()

    with private_daemon(node), Client(node.socket) as client:
        assert node.tune(shapes={"tokens": 1})["state"] == "done"
        assert [job["state"] for job in client.call("jobs")] == ["queued", "done"]
        toy.script(hold=None)
        assert node.submit() == interrupted
        assert node.wait(interrupted)["state"] == "done"
