"""forget, an operator's own config, filters, and the check of a Python op."""

import fcntl
import json
import sys

import pytest
from harness import eventually
from test_new_axes import look_up
from tunectl_harness import Tunectl

BEST, DEFAULT = {"a": 3, "b": 2}, {"a": 1, "b": 1}
AT = ("toy", "tokens=16")


@pytest.fixture
def ctl(daemon):
    daemon.tune()
    return Tunectl(daemon)


def served(daemon, tokens=16):
    winner = daemon.get(tokens=tokens)
    return winner["config"], winner["origin"]


def test_forget_removes_a_winner_and_rollback_brings_it_back(daemon, ctl):
    assert ctl.json("forget", *AT)["config"] == BEST
    assert daemon.call("list") == [] and "a=" not in look_up(daemon, "", 16)
    assert daemon.history(tokens=16)[-1]["change"] == "forget"
    assert "no winner" in ctl.error("forget", *AT, status=3)
    ctl.run("rollback", *AT)
    assert served(daemon) == (BEST, "pinned") and look_up(daemon, "", 16) == "a=3 b=2"


def test_a_challenger_replaces_the_winner_only_by_beating_it(daemon, toy, ctl):
    (result,) = ctl.json("challenge", *AT, "--config", "a=4 b=2")["results"]
    assert result["outcome"] == "kept" and served(daemon) == (BEST, "tuned")
    assert daemon.history(tokens=16)[-1]["challenger"] == {"a": 4, "b": 2}
    toy.script(best={"a": 7, "b": 2})
    job = ctl.json("challenge", *AT, "--config", '{"A": 7, "b": "2"}')
    assert job["mode"] == "challenge" and served(daemon) == ({"a": 7, "b": 2}, "tuned")


def test_a_challenger_meets_the_default_where_there_is_no_winner(daemon):
    Tunectl(daemon).run("challenge", "toy", "tokens=1,2", "--config", "a=2 b=2")
    assert served(daemon, 1) == served(daemon, 2) == ({"a": 2, "b": 2}, "tuned")
    assert daemon.history(tokens=2)[0]["incumbent"] == DEFAULT


def test_a_config_is_pinned_however_slow_and_that_can_be_undone(daemon, ctl):
    ctl.run("pin", *AT, "--config", "a=4 b=1")
    assert served(daemon) == ({"a": 4, "b": 1}, "pinned") and look_up(daemon, "", 16) == "a=4 b=1"
    assert daemon.get(tokens=16)["time_us"] == pytest.approx(116 * 1.2)
    assert "unpin it first" in ctl.run("challenge", *AT, "--config", "a=3 b=2", status=1).stderr
    ctl.run("pin", *AT, "--config", "a=4 b=3", "--target", "Toy")
    assert ctl.json("unpin", *AT)["origin"] == "tuned"
    ctl.run("rollback", *AT)
    ctl.run("rollback", *AT)
    assert served(daemon) == (BEST, "pinned")


@pytest.mark.parametrize("command", ["challenge", "pin"])
@pytest.mark.parametrize("tokens", [16, 1], ids=["at the shape", "at another size"])
def test_a_config_that_fails_a_check_changes_nothing(daemon, toy, ctl, command, tokens):
    rule = {"do": "check", "config": {"a": 4}, "shape": {"tokens": tokens}, "fault": "wrong"}
    toy.script(best={"a": 4, "b": 3}, faults=[rule])
    before = daemon.history(tokens=16)
    (result,) = ctl.json(command, *AT, "--config", "a=4 b=3", status=1)["results"]
    assert "the config failed (wrong): scripted wrong" in result["error"]
    assert served(daemon) == (BEST, "tuned") and daemon.history(tokens=16) == before


def test_a_pending_pin_survives_a_restart(daemon, toy):
    toy.script(hold={"do": "measure"})
    job = daemon.call("challenge", op="toy", shapes={"tokens": 16}, config=BEST, pin=True)["job"]
    eventually(lambda: toy.requests("measure"))
    daemon.stop()
    toy.script(hold=None)
    assert daemon.start().wait(job)["mode"] == "pin" and served(daemon) == (BEST, "pinned")


def test_a_config_that_cannot_be_right_is_refused_at_once(node):
    node.add_op(constraints=["a * b <= 8"])
    ctl = Tunectl(node.start())
    causes = {
        "a=1": "lacks b",
        "a=1 b=2 bb=3": "unknown parameter 'bb'",
        "a=1 b=two": "b must be an integer",
        '{"a": 1.5, "b": 1}': "a must be an integer",
        '{"a": 1, "A": 2, "b": 1}': "given twice",
        "a=4 b=3": "needs a * b <= 8",
        "a=1,b=2": "--config takes",
        "{": "--config takes",
    }
    for config, cause in causes.items():
        assert cause in ctl.error("challenge", *AT, "--config", config), config
    assert "needs --config" in ctl.error("challenge", *AT)
    assert 'no "H200"' in ctl.error("pin", *AT, "--config", "a=1 b=1", "--target", "H200")
    assert node.call("jobs") == []


def test_list_and_history_take_some_of_the_axes(daemon):
    daemon.tune(shapes={"tokens": [1, 2, 3], "hidden": [8, 64], "dtype": ["bf16", "fp16"]})
    ctl = Tunectl(daemon)

    def shapes(command, *axes):
        return [tuple(row["shape"].values()) for row in ctl.json(command, "toy", *axes)]

    for command in ("list", "history"):
        assert len(shapes(command)) == 12
        assert shapes(command, "HIDDEN=8", "dtype=half") == [("fp16", 8, t) for t in (1, 2, 3)]
        assert len(shapes(command, "tokens=1,3")) == 8
        assert shapes(command, "hidden=16") == []
        assert "did you mean 'hidden'" in ctl.error(command, "toy", "hiden=8")
    assert len(ctl.json("history", "toy", "tokens=1")) == 1
    heading, _, columns, *rows = ctl.text("history", "toy", "hidden=8").splitlines()
    assert "hidden=8" in heading and columns.split()[:2] == ["tokens", "dtype"] and len(rows) == 6
    assert "need an op" in ctl.error("list", "hidden=8")


ANSWER = 'import sys\nfor _ in sys.stdin: print(\'{"ok": false, "message": "no GPU"}\')\n'
SCRIPTS = {
    "missing": (None, "No such file"),
    "syntax": ("def run(:\n", "SyntaxError"),
    "import": ("import no_such_module\n" + ANSWER, "no_such_module"),
    "never serves": ("", "without answering"),
}


def python_op(node, script, **manifest):
    op = node.add_op(**{"runner": [sys.executable, "-S", "op.py"], "device": "gpu"} | manifest)
    if script is not None:
        (op.folder / "op.py").write_text(script)
    return op.folder


@pytest.mark.parametrize("flaw", SCRIPTS)
def test_the_check_fails_on_a_script_that_is_missing_or_broken(node, flaw):
    script, cause = SCRIPTS[flaw]
    (report,) = Tunectl(node).json("ops", "--check", python_op(node, script), status=2)
    assert not report["ok"] and cause in report["message"]


def test_the_check_takes_a_refusal_only_from_a_gpu_op(node):
    hidden = "import os\nassert os.environ['CUDA_VISIBLE_DEVICES'] == ''\n"
    folder = python_op(node, hidden + ANSWER)
    assert "starts and answers" in Tunectl(node).text("ops", "--check", folder)
    manifest = json.loads((folder / "op.json").read_text()) | {"device": "cpu"}
    (folder / "op.json").write_text(json.dumps(manifest))
    assert "no GPU" in Tunectl(node).run("ops", "--check", folder, status=2).stderr


def test_an_export_removes_what_killed_ones_left_and_no_more(daemon, ctl):
    ctl.run("export", "--format", "gputune", "fleet")
    (exported,) = (path for path in (daemon.folder / "fleet").rglob("*") if path.is_file())
    abandoned, in_use, other = (
        exported.with_name(name)
        for name in (".gputune-a1B2c3", ".gputune-d4E5f6", ".gputune-notes")
    )
    abandoned.touch()
    other.touch()
    with open(in_use, "w") as draft:
        fcntl.flock(draft, fcntl.LOCK_EX)
        ctl.run("export", "--format", "gputune", "fleet")
    assert set(exported.parent.iterdir()) == {exported, in_use, other}
