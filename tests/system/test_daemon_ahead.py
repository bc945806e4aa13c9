"""Runners that are started while their jobs are still queued."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import Gpu, eventually, process_state, waiting_for


class Queue:
    """A job that holds the GPU until `go`, and four behind it. Two of those may start ahead."""

    def __init__(self, node, **manifest):
        self.node = node
        node.config["compile_workers"] = 3
        options = {"device": "gpu", "compile_ahead": False, "start_ahead": True} | manifest
        self.first = node.add_op("first", device="gpu", compile_ahead=False)
        self.first.script(hold={"do": "measure"})
        self.ops = [node.add_op(f"op{number}", **options) for number in range(4)]
        node.set_gpus(Gpu("GPU-a"))
        node.start().submit("first")
        eventually(lambda: self.first.requests("measure"))
        self.jobs = [node.submit(op.name) for op in self.ops]

    def standby(self, number, nth=0):
        return eventually(lambda: self.ops[number].requests("ahead")[nth:])[0]["pid"]

    def go(self):
        self.first.script(hold=None)
        assert {self.node.wait(job)["state"] for job in self.jobs} == {"done"}
        assert not any(op.live_pids() for op in self.ops)


def test_the_next_runners_start_early_and_are_asked_nothing_until_their_turn(node):
    queue = Queue(node)
    early = [queue.standby(0), queue.standby(1)]
    queue.ops[0].script(hold={"do": "measure"})
    assert [[r["do"] for r in op.requests()] for op in queue.ops] == [["ahead"], ["ahead"], [], []]
    queue.first.script(hold=None)
    early.append(queue.standby(2))
    assert [len(op.requests()) for op in queue.ops[1:]] == [1, 1, 0]
    queue.ops[0].script(hold=None)
    queue.go()
    for op, pid in zip(queue.ops, early, strict=False):
        assert {(r["pid"], r["gpus"]) for r in op.requests()} == {(pid, "GPU-a")}
        assert op.requests("ahead")[0]["workers"] == 3
    assert "started ahead" in Path(node.wait(queue.jobs[0])["log"]).read_text()


def test_an_op_must_allow_it(node):
    queue = Queue(node, start_ahead=False)
    queue.go()
    assert not any(op.requests("ahead") for op in queue.ops)


def test_one_that_dies_costs_its_job_nothing(node):
    queue = Queue(node)
    pid = queue.standby(0)
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not Path(f"/proc/{pid}").exists())
    queue.go()


def test_a_pause_returns_once_they_have_ended(node):
    queue = Queue(node)
    pids = [queue.standby(0), queue.standby(1)]
    node.call("pause")
    assert not any(map(process_state, pids))
    node.call("resume")
    queue.standby(0, nth=1)
    queue.go()


def test_a_cancelled_job_leaves_its_place_to_the_next(node):
    queue = Queue(node)
    pid = queue.standby(0)
    node.call("cancel", job=queue.jobs.pop(0))
    queue.standby(2)
    assert not process_state(pid)
    queue.go()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_they_end_with_the_daemon(node, how):
    queue = Queue(node)
    pid = queue.standby(0)
    os.kill(pid, signal.SIGSTOP)  # so that it cannot leave by itself
    node.stop(how)
    eventually(lambda: not process_state(pid))


def test_they_do_not_wait_for_ever(node):
    queue = Queue(node, timeout_s=3)
    pid = queue.standby(0)
    eventually(lambda: not process_state(pid))
    queue.go()
    assert len(queue.ops[0].requests("ahead")) == 1


def test_they_end_when_another_process_takes_the_gpu(node):
    queue = Queue(node)
    pid = queue.standby(0)
    node.set_gpus(Gpu("GPU-a", pids=(1, 2)))
    node.wait(queue.jobs[0], waiting_for("another process"))
    eventually(lambda: not process_state(pid))


def test_one_from_an_outdated_manifest_is_replaced(node):
    queue = Queue(node)
    old, op = queue.standby(0), queue.ops[0]
    (op.folder / "op.json").write_text(json.dumps(op.manifest | {"description": "new"}))
    node.process.send_signal(signal.SIGHUP)
    new = queue.standby(0, nth=1)
    queue.go()
    assert [request["pid"] for request in op.requests("hello")] == [new] != [old]


def test_a_job_that_gets_another_gpu_gets_another_runner(node):
    node.config["compile_workers"] = 1
    first, second, op = (
        node.add_op(name, device="gpu", compile_ahead=False, start_ahead=name == "op")
        for name in ("first", "second", "op")
    )
    node.set_gpus(Gpu("GPU-a"), Gpu("GPU-b"))
    node.start()
    for holder in (first, second):
        holder.script(hold={"do": "measure"})
        node.submit(holder.name)
        eventually(lambda holder=holder: holder.requests("measure"))
    job = node.submit("op")
    assert eventually(op.requests)[0]["gpus"] == "GPU-a"
    second.script(hold=None)
    assert node.wait(job)["state"] == "done"
    assert [request["gpus"] for request in op.requests("hello")] == ["GPU-b"]
    eventually(lambda: not op.live_pids())


def test_they_stand_still_while_the_cpu_is_timed(node, toy):
    toy.script(hold={"do": "measure"})
    queue = Queue(node)
    pid = queue.standby(0)
    node.submit()
    eventually(lambda: process_state(pid) == "T", "the runner to stop")
    queue.go()
