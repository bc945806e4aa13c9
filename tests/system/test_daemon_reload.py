"""SIGHUP makes the daemon read its ops again. A request sent after it meets the new ones."""

import json
import shutil
import signal

from harness import eventually


def reload(daemon):
    daemon.process.send_signal(signal.SIGHUP)
    return {op["name"]: op for op in daemon.call("ops")}


def rewrite(op, **changes):
    (op.folder / "op.json").write_text(json.dumps(op.manifest | changes))


def test_ops_come_change_break_and_go(daemon, toy):
    daemon.tune()
    late = daemon.add_op("late")
    assert reload(daemon)["late"]["state"] == "available"
    assert daemon.tune("late")["state"] == "done"
    for number in range(30):
        rewrite(toy, description=str(number))
        assert reload(daemon)["toy"]["description"] == str(number)
    rewrite(toy, regime="hot")
    shutil.rmtree(late.folder)
    ops = reload(daemon)
    assert "late" not in ops
    assert "line 1: regime" in ops["toy"]["reason"]
    assert daemon.get(tokens=16)["config"] == daemon.get("late", tokens=16)["config"]
    rewrite(toy)
    assert reload(daemon)["toy"]["state"] == "available"
    assert daemon.call("status")["problems"] == []


def test_queued_jobs_take_the_new_manifest(daemon, toy):
    gone = daemon.add_op("gone")
    reload(daemon)
    daemon.call("pause")
    jobs = daemon.submit(), daemon.submit("gone")
    toy.script(best={"a": 9, "b": 2})
    rewrite(toy, params={"a": {"values": [1, 9]}, "b": {"values": [1, 2]}})
    shutil.rmtree(gone.folder)
    reload(daemon)
    daemon.call("resume")
    assert [daemon.wait(job)["state"] for job in jobs] == ["done", "failed"]
    assert daemon.get(tokens=16)["config"] == {"a": 9, "b": 2}


def test_a_running_job_restarts_only_for_its_own_changed_manifest(daemon, toy):
    toy.script(hold={"do": "prepare"})
    job = daemon.submit()
    eventually(lambda: toy.requests("prepare"))
    runners = toy.live_pids()
    daemon.add_op("other")
    reload(daemon)
    rewrite(toy, regime="hot")
    reload(daemon)
    assert toy.live_pids() == runners
    rewrite(toy, params={"a": {"values": [1, 3]}, "b": {"values": [1]}})
    reload(daemon)
    eventually(lambda: toy.live_pids() - runners)
    toy.script(hold=None)
    assert daemon.wait(job)["state"] == "done"
    assert daemon.get(tokens=16)["config"] == {"a": 3, "b": 1}


def test_a_missing_folder_leaves_the_ops_as_they_were(daemon):
    daemon.ops_dir.rename(daemon.folder / "elsewhere")
    assert "toy" in reload(daemon)
    assert "the ops stay as they were" in daemon.stderr()
