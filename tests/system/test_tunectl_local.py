"""--local: a private daemon that lasts for one command."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import BUILD, PATIENCE_S, eventually, process_state
from tunectl_harness import Tunectl


@pytest.fixture
def scratch(node):
    """Where the private daemon makes the folder for its socket."""
    folder = node.folder / "tmp"
    folder.mkdir()
    return folder


@pytest.fixture
def ctl(node, toy, scratch):
    local = Tunectl(node, "--local", "state", "--ops", "ops")
    local.env["TMPDIR"] = str(scratch)
    return local


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_cpu_gemm_is_tuned_without_wait_and_served_by_the_next_command(ctl, scratch):
    shape = ("n=64", "k=64")
    (result,) = ctl.json("tune", "cpu_gemm", "m=16", *shape, "--trials", "8")["results"]
    assert 0 < result["after_us"] <= result["before_us"]
    assert ctl.json("get", "cpu_gemm", "m=9", *shape)["config"] == result["config"]
    assert "of limit" in ctl.text("watch", "1")
    assert process_state(ctl.json("status")["pid"]) is None
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_leaves_no_process_and_loses_no_result(ctl, toy, scratch, how):
    ctl.run("tune", "toy", "tokens=4")
    toy.script(hold={"do": "measure"})
    with ctl.spawn("tune", "toy") as process:
        (held,) = eventually(
            lambda: [entry for entry in toy.requests("measure") if entry["at"]["tokens"] != 4]
        )
        daemon = parent_of(held["pid"])
        os.killpg(process.pid, how)
        assert process.wait(PATIENCE_S) == -how
    if how == signal.SIGKILL:
        eventually(lambda: process_state(daemon) is None, "the daemon to end")
    assert process_state(daemon) is None
    eventually(lambda: not toy.live_pids(), "the runners to end")
    assert not list(scratch.iterdir())

    toy.script(hold=None)
    assert ctl.json("get", "toy", "tokens=4")["config"] == {"a": 3, "b": 2}
    job = ctl.json("tune", "toy")
    assert (job["id"], job["state"]) == (2, "done")
    assert not any(result["failures"] for result in job["results"])


def test_a_state_folder_in_use_is_refused(ctl, node):
    node.start()
    assert "state" in ctl.error("status", status=4)


def test_a_missing_ops_folder_is_bad_input(ctl):
    assert "nowhere" in ctl.error("--ops", "nowhere", "ops")


def test_the_daemon_is_also_found_on_path(ctl, scratch):
    ctl.program = shutil.copy(ctl.program, scratch)
    ctl.env["PATH"] = str(scratch)
    assert "neither beside tunectl nor on PATH" in ctl.error("status", status=4)
    ctl.env["PATH"] = str(BUILD / "bin")
    assert "cpu_gemm" in ctl.text("ops")
