"""tunectl's commands against a running daemon."""

import os
import re
import shlex
import signal

import pytest
from harness import PATIENCE_S, eventually
from tunectl_harness import Tunectl

TUNE = ("tune", "toy", "tokens=1,16")


@pytest.fixture
def ctl(daemon):
    return Tunectl(daemon)


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_tuning_reports_each_shape_and_serves_the_winner(ctl):
    done = ctl.run(*TUNE, "--wait")
    assert done.stderr == ""
    assert done.stdout.count("hidden=64 dtype=bf16") == 1
    assert "a=3" not in done.stdout
    assert "Config: a=3 b=2" in ctl.text("watch", "1", "--verbose")
    assert [row[0] for row in rows(done.stdout) if row[-1:] == ["replaced"]] == ["1", "16"]
    assert "2 replaced; geomean gain +" in done.stdout
    assert ctl.text("watch", "1") == done.stdout

    winner = ctl.json("get", "toy", "TOKENS=9", "DType=torch.bfloat16")
    assert winner["shape"] == {"tokens": 16, "hidden": 64, "dtype": "bf16"}
    assert (winner["config"], winner["match"]) == ({"a": 3, "b": 2}, "bucket")
    assert ["Config", "a=3", "b=2"] in rows(ctl.text("get", "toy", "tokens=9"))
    assert [entry["shape"]["tokens"] for entry in ctl.json("list", "toy")] == [1, 16]
    assert "toy on Toy: 2 winners" in ctl.text("list", "--target", "Toy")
    assert [duel["replaced"] for duel in ctl.json("history", "toy", "tokens=16")] == [True]
    assert "replaced  a=1->3 b=1->2" in ctl.text("history", "toy", "tokens=16")
    assert "no winner" in ctl.error("get", "toy", "tokens=17", status=3)

    again = ctl.json(*TUNE, "--wait")
    assert [result["outcome"] for result in again["results"]] == ["kept", "kept"]


def test_search_options_reach_the_daemon(ctl):
    options = ["--trials=3", "--budget", "2m", "--seed", str(2**63 - 1), "--share"]
    job = ctl.json(*options, "tune", "toy", "tokens=1", "--wait")
    assert 1 <= job["trials"] <= 3


def test_a_dry_run_expands_lists_and_queues_nothing(ctl):
    plan = ctl.json("tune", "toy", "dtype=half,bfloat16", "--dry-run")
    found = {(shape["tokens"], shape["dtype"]) for shape in plan["shapes"]}
    assert found == {(1, "fp16"), (16, "fp16"), (1, "bf16"), (16, "bf16")}
    assert plan["skipped"] == []
    assert "Would tune 2 shapes" in ctl.text("tune", "toy", "--dry-run", "--wait")
    assert ctl.json("jobs") == []


def test_a_failed_shape_is_reported_and_exits_1(ctl, toy):
    toy.script(
        faults=[
            {"do": "prepare", "shape": {"tokens": 1}, "fault": "memory"},
            {"do": "check", "config": {"a": 2}, "fault": "wrong"},
        ]
    )
    done = ctl.run(*TUNE, "--wait", status=1)
    assert "Failed: tokens=1: " in done.stdout
    assert "gave wrong output" in done.stdout
    assert "job 1 failed" in done.stderr
    assert ctl.json("watch", "1", status=1)["state"] == "failed"


def test_pause_holds_jobs_and_cancel_ends_a_wait(ctl):
    assert ctl.json("pause") == {"paused": True}
    assert "paused" in ctl.text("status")
    assert "Queued job 1: 2 shapes" in ctl.text(*TUNE)
    assert "Joined the identical job 1" in ctl.text(*TUNE)
    assert rows(ctl.text("jobs"))[1][:4] == ["1", "toy", "queued", "0/2"]
    with ctl.spawn("watch", "1") as watcher:
        assert "job 1 is waiting for" in watcher.stderr.readline()
        assert "cancelled" in ctl.text("cancel", "1")
        assert watcher.wait(PATIENCE_S) == 1
    assert ctl.json("resume") == {"paused": False}
    assert [job["state"] for job in ctl.json("jobs")] == ["cancelled"]


def test_ctrl_c_leaves_the_job_running(ctl, daemon, toy):
    toy.script(hold={"do": "measure"})
    with ctl.on_terminal(*TUNE, "--wait") as terminal:
        terminal.read(until="0/2 shapes")
        os.killpg(terminal.process.pid, signal.SIGINT)
        assert "'tunectl cancel 1' stops it" in terminal.read()
        assert terminal.process.wait(PATIENCE_S) == -signal.SIGINT
    toy.script(hold=None)
    assert daemon.wait(1)["state"] == "done"


def test_a_daemon_that_dies_during_a_wait_exits_4(ctl, daemon, toy):
    toy.script(hold={"do": "measure"})
    with ctl.spawn(*TUNE, "--wait") as process:
        eventually(lambda: toy.requests("measure"))
        daemon.stop(signal.SIGKILL)
        assert process.wait(PATIENCE_S) == 4


@pytest.mark.parametrize("colour", [True, False])
def test_a_terminal_gets_a_bar_with_the_time_left(ctl, colour):
    ctl.env["NO_COLOR"] = "" if colour else "1"
    with ctl.on_terminal("tune", "cpu_gemm", "n=256", "k=256", "--wait", columns=70) as terminal:
        terminal.read(until="s left")
        ctl.run("cancel", "1")
        shown = terminal.read()
    assert bool(re.search(r"\x1b\[\d+m", shown)) == colour
    plain = re.sub(r"\x1b\[\d+m", "", shown)
    assert re.search(r"\rJob 1 \[[#.]+\] +\d+%  .*s left", plain)
    assert "\r\x1b[KJob 1: cpu_gemm on " in plain
    assert max(map(len, re.findall(r"\r(Job 1 \[.*?)\x1b\[K", plain))) < 70


def test_outside_text_cannot_steer_the_terminal(node):
    node.add_op(description="red\x1b[31m\x9b")
    ctl = Tunectl(node.start())
    assert "red\\x1b[31m\\x9b" in ctl.text("ops", "toy")
    assert ctl.json("ops", "toy")[0]["description"] == "red\x1b[31m\x9b"
    shown = ctl.text("ops", "--json") + ctl.error("tune", "toy", "\x1b]0;title\x07")
    assert not re.search("[\x07\x1b\x9b]", shown)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tnue toy", ["did you mean 'tune'"]),
        ("tune toy --wiat", ["did you mean --wait"]),
        ("jobs --wait", ["--wait does not go with 'jobs'"]),
        ("jobs 3", ["unexpected '3'"]),
        ("tune tokens=1", ["missing OP"]),
        ("watch", ["missing JOB"]),
        ("watch one", ["a job is a number"]),
        ("cancel 99", ["99"]),
        ("--ops here ops", ["--ops needs --local"]),
        ("--local here --socket there ops", ["not both"]),
        ("tune toy --budget soon", ["90s", "'soon'"]),
        ("tune tyo", ["'tyo'", "toy", "cpu_gemm"]),
        ("tune tyo --shapes shapes.csv", ["'tyo'", "toy"]),
        ("tune toy token=1", ["'token'", "tokens"]),
        ("tune cpu_gemm m=1 n=8", ["missing", "k"]),
        ("get toy", ["missing", "tokens"]),
        ("get toy tokens=1,2", ["one value"]),
        ("tune toy tokens=1 Tokens=2", ["'Tokens' is repeated"]),
        ("tune toy tokens=0", ["tokens=0", "positive"]),
        ("tune toy tokens=1,-4", ["tokens=-4", "positive"]),
        ("tune toy tokens=1.5", ["1.5", "integer"]),
        ("tune toy tokens=9223372036854775808", ["64 bits"]),
        ("tune toy dtype=fp64", ["fp64", "bf16, fp16"]),
        ("tune toy hidden=63", ["hidden % 8 == 0"]),
        ("tune cpu_gemm m=99999999 n=99999999 k=1", ["memory"]),
    ],
)
def test_bad_input_gets_one_message_and_queues_nothing(ctl, line, expected):
    message = ctl.error(*line.split())
    assert all(part in message for part in expected), message
    assert ctl.json("jobs") == []


def test_a_broken_manifest_is_named_and_spares_the_other_ops(node, toy):
    node.add_op("faulty", params={"a": {"values": []}})
    ctl = Tunectl(node.start())
    assert ["faulty", "broken"] in [row[:2] for row in rows(ctl.text("ops"))]
    assert "Problem" in ctl.text("status")
    assert "values" in ctl.error("tune", "faulty", "tokens=1")
    assert ctl.json(*TUNE, "--wait")["state"] == "done"


def test_without_a_daemon_the_message_says_what_to_do(node):
    ctl = Tunectl(node)
    message = ctl.error("status", status=4)
    assert str(node.socket) in message and "--local" in message
    assert "elsewhere" in ctl.error("status", "--socket", "elsewhere", status=4)


def test_output_that_cannot_be_written_is_a_failure(ctl):
    with open("/dev/full", "w") as full, ctl.spawn("status", stdout=full) as process:
        assert process.wait(PATIENCE_S) == 1


def test_every_command_has_examples_that_are_valid_usage(node):
    ctl = Tunectl(node)
    commands = re.findall(r"^  ([a-z]+) .*  ", ctl.text("--help").split("Options")[0], re.M)
    assert {"tune", "get", "jobs", "status"} <= set(commands)
    for command in commands:
        text = ctl.text("help", command)
        assert text == ctl.text(command, "--help")
        assert max(map(len, text.splitlines())) <= 100
        examples = [shlex.split(line) for line in re.findall(r"^  tunectl (.*)", text, re.M)]
        assert examples and all(command in words for words in examples)
        # Valid usage gets as far as the daemon, which this test does not start.
        for words in examples:
            if not {"--local", "--socket", "help", "doctor", "new", "--check"} & set(words):
                ctl.error(*words, status=4)
