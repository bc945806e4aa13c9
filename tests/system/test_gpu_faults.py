"""GPUs that die, come back, are hidden, or only look busy, as the stand-in for NVML shows them."""

import pytest
from harness import GIB, Gpu, eventually, waiting_for
from test_daemon_busy import held_runner, let_time_pass
from tunectl_harness import Tunectl

BEST = {"a": 3, "b": 2}
GPUS = [Gpu(f"GPU-{i}") for i in range(4)]
SHAPES = {"tokens": list(range(1, 9))}
MEASURING = {"do": "measure"}


@pytest.fixture
def op(node):
    node.set_gpus(*GPUS)
    return node.add_op(device="gpu")


def problems(node):
    return node.call("status")["problems"]


def used(op, verb="measure"):
    return {request["gpus"] for request in op.requests(verb)}


def test_a_lost_gpu_is_set_aside_reported_and_taken_back(node, op):
    node.start().set_gpus("lost", *GPUS[1:])
    (problem,) = eventually(lambda: problems(node))
    assert "GPU 0 (GPU-0)" in problem and problem in node.stderr()
    assert [d["fault"] for d in node.call("status")["devices"]] == [problem, *[None] * 4]
    assert "set aside" in Tunectl(node).text("status")
    assert "gputune_problems 1" in Tunectl(node).text("metrics")
    assert node.tune(shapes=SHAPES)["state"] == "done"
    assert used(op, "hello") == {"GPU-1", "GPU-2", "GPU-3"}

    node.set_gpus(*GPUS)
    eventually(lambda: not problems(node))
    assert node.tune(shapes=SHAPES)["state"] == "done" and "GPU-0" in used(op)


def test_a_gpu_that_dies_under_a_job_gets_no_config_blamed(node, op):
    node.start().tune()
    op.script(hold=MEASURING)
    job = node.submit()
    held_runner(op)
    node.set_gpus("lost", *GPUS[1:])
    op.script(hold=None, faults=[{"gpus": "GPU-0", "fault": "wrong"}])
    (result,) = node.wait(job)["results"]
    assert (result["outcome"], result["config"], result["failures"]) == ("kept", BEST, {})


def test_a_job_waits_for_its_only_gpu_to_recover(node, op):
    node.set_gpus(GPUS[0])
    node.start().set_gpus("lost")
    eventually(lambda: problems(node))
    job = node.submit()
    node.wait(job, waiting_for("recover"))
    node.set_gpus(GPUS[0])
    assert node.wait(job)["state"] == "done"


@pytest.mark.parametrize("shapes", [{"tokens": 16}, SHAPES], ids=["one shape", "spread"])
def test_work_leaves_a_gpu_on_which_only_the_runner_fails(node, op, shapes):
    op.script(faults=[{"do": "hello", "gpus": "GPU-0", "fault": "error"}], message="ECC error")
    assert node.start().tune(shapes=shapes)["state"] == "done"
    (problem,) = problems(node)
    assert "GPU 0 (GPU-0)" in problem and "ECC error" in problem
    assert node.call("ops", op="toy")[0]["state"] == "available"


def test_such_a_gpu_is_tried_again_later(node, op):
    op.script(faults=[{"do": "hello", "gpus": "GPU-0", "fault": "error"}])
    node.start().tune()
    op.script(faults=None)
    eventually(lambda: node.tune(trials=1) and not problems(node))
    assert "GPU-0" in used(op)


def test_a_runner_that_starts_nowhere_fails_its_job_and_blames_no_gpu(node, op):
    op.script(faults=[{"do": "hello", "fault": "error"}], message="no such module")
    job = node.start().tune()
    assert job["state"] == "failed" and "no such module" in job["error"]
    assert not problems(node)


def uuids(node):
    return [device["uuid"] for device in node.call("status")["devices"]]


@pytest.mark.parametrize("chosen", ["0,1", "GPU-0,GPU-1"])
@pytest.mark.parametrize("by_flag", [True, False], ids=["--gpus", "CUDA_VISIBLE_DEVICES"])
def test_a_gpu_that_is_lost_at_start_is_reported_and_taken_back(node, op, chosen, by_flag):
    node.set_gpus("lost", *GPUS[1:])
    node.env["CUDA_VISIBLE_DEVICES"] = "" if by_flag else chosen
    node.start(*(["--gpus", chosen] if by_flag else []))
    assert node.tune()["state"] == "done" and uuids(node) == ["GPU-1", None]
    (problem,) = problems(node)
    assert "GPU 0 could not be opened" in problem and problem in node.stderr()

    node.set_gpus(*GPUS)
    eventually(lambda: not problems(node))
    assert uuids(node) == ["GPU-1", "GPU-0", None]
    assert node.tune(shapes=SHAPES)["state"] == "done" and used(op) == {"GPU-0", "GPU-1"}
    eventually(lambda: node.query("SELECT 1 FROM local_targets WHERE device = 'GPU-0'"))
    node.set_gpus("lost", *GPUS[1:])
    assert "GPU 0 (GPU-0)" in eventually(lambda: problems(node))[0]


def test_a_lost_gpu_that_is_not_chosen_is_no_problem(node, op):
    node.set_gpus("lost", GPUS[1])
    assert not problems(node.start("--gpus", "1"))


def test_jobs_outlast_a_start_without_their_only_gpu(node, op):
    on_cpu = node.add_op("other")
    on_cpu.script(hold=MEASURING)
    node.set_gpus(GPUS[0])
    node.start().call("pause")
    job, beside = node.submit(), node.submit("other")
    node.stop()
    node.set_gpus("lost")
    node.start().wait(job, waiting_for("recover"))
    assert "could not be opened" in node.call("ops", op="toy")[0]["reason"]
    held_runner(on_cpu)
    node.set_gpus(GPUS[0])
    assert node.wait(job)["state"] == "done"
    on_cpu.script(hold=None)
    assert node.wait(beside)["state"] == "done" and used(on_cpu) == {""}


@pytest.mark.parametrize(
    ("visible", "wanted"), [("0", ["GPU-1"]), ("0,1", ["GPU-1", "GPU-3"]), ("3", ["GPU-3"])]
)
def test_cuda_visible_devices_counts_only_what_a_cgroup_shows(node, op, visible, wanted):
    node.set_gpus("hidden", GPUS[1], "hidden", GPUS[3])
    node.env["CUDA_VISIBLE_DEVICES"] = visible
    status = node.start().call("status")
    assert [d["uuid"] for d in status["devices"][:-1]] == wanted and not status["problems"]
    assert node.tune()["state"] == "done"


def test_an_mps_server_counts_only_through_its_clients(node, op):
    node.set_gpus(Gpu("GPU-0", pids=("mps-server", f"mps=4000000:{GIB}")))
    op.script(hold=MEASURING)
    job = node.start().submit()
    node.wait(job, waiting_for("another process"))
    node.set_gpus(Gpu("GPU-0", pids=("mps-server",)))
    runner = held_runner(op)
    node.set_gpus(Gpu("GPU-0", pids=("mps-server", f"mps={runner}:{GIB}", "computing")))
    let_time_pass(node, job, 0.8)
    assert op.live_pids() == {runner}


def test_unexplained_memory_is_waited_for_only_while_the_gpu_computes(node, op):
    leak = f"0:{GIB}"
    node.config["idle_memory_wait"] = 1
    node.set_gpus(Gpu("GPU-0", pids=(leak, "computing")))
    op.script(hold=MEASURING)
    job = node.start().submit()
    node.wait(job, waiting_for("another process"))
    assert let_time_pass(node, job, 1)["state"] == "queued"
    node.set_gpus(Gpu("GPU-0", pids=(leak,)))
    runner = held_runner(op)
    own = f"{runner}:{GIB}:{runner}"
    node.set_gpus(Gpu("GPU-0", pids=(leak, own, "computing")))
    let_time_pass(node, job, 0.8)
    assert op.live_pids() == {runner}
    node.set_gpus(Gpu("GPU-0", pids=(leak, leak, own, "computing")))
    node.wait(job, waiting_for("another process"))
