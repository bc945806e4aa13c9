"""The daemon's side of tuning on first run: precedence, limits and the requesters' own GPUs."""

import os
import signal

import pytest
from harness import Gpu, RpcError, eventually

ME, STRANGER = os.getpid(), os.getppid()
HOST_PID = 2**22 + 1  # above any PID here, as NVML lists them in a container


def request(daemon, *values, shape=None, **params):
    return daemon.call("request", op="toy", shape=shape or {}, values=values, **params)


def is_waiting_for(text):
    return lambda job: text in (job["waiting_for"] or "")


def test_it_goes_ahead_of_sweeps_at_the_next_shape(daemon, toy):
    toy.script(hold={"do": "measure"})
    sweep = daemon.submit(shapes={"tokens": [1, 2, 3]})
    later = daemon.submit(shapes={"tokens": 5})
    eventually(lambda: toy.requests("measure"))
    visited = len(toy.requests("prepare"))
    asked = request(daemon, 64)["job"]
    assert daemon.call("watch", job=sweep)["state"] == "running"
    toy.script(hold=None)
    assert [daemon.wait(job)["state"] for job in (asked, sweep, later)] == ["done"] * 3

    visits = [entry["at"]["tokens"] for entry in toy.requests("prepare")]
    assert visits[visited] == 64
    assert not {2, 64} & set(visits[visits.index(5) :])
    assert len(daemon.stored_trials()) == len(set(daemon.stored_trials()))


def test_a_pending_job_that_covers_the_request_is_joined(daemon):
    daemon.call("pause")
    first = request(daemon, 1, 16, 64)
    assert request(daemon, 64, "1", shape={"DTYPE": "bfloat16"}) | {"shapes": 0} == {
        "job": first["job"],
        "shared": True,
        "shapes": 0,
    }
    for value in range(2, 7):
        assert not request(daemon, 1, value)["shared"]


def test_a_shape_that_keeps_failing_is_given_up(daemon, toy):
    toy.script(faults=[{"do": "prepare", "shape": {"tokens": 8}, "fault": "error"}])
    for _ in range(3):
        assert daemon.wait(request(daemon, 8)["job"])["state"] == "failed"
    with pytest.raises(RpcError, match="gave up on toy .*tokens=8 after 3 jobs"):
        request(daemon, 8)
    assert "gave up" in daemon.call("status")["requests"][0]["error"]
    toy.script(faults=None)
    daemon.tune(shapes={"tokens": 8})
    assert request(daemon, 8)["job"] is None


def test_a_flood_leaves_room_for_operators(daemon):
    daemon.call("pause")
    with daemon.connect() as client:
        for value in range(1, 201):
            client.send("request", op="toy", shape={}, values=[value])
        replies = [client.receive() for _ in range(200)]
    assert sum("result" in reply for reply in replies) == 128
    assert "128 jobs pending" in replies[-1]["error"]["message"]
    assert len(daemon.call("status")["requests"]) == 32
    assert daemon.submit() == 129


@pytest.mark.parametrize(
    ("setting", "asked", "budget"), [(5, None, 10), (5, 3, 3), (5, 99, 10), (0, 3, 3), (0, None, 0)]
)
def test_a_request_may_lower_its_budget(node, toy, setting, asked, budget):
    node.config["request_budget"] = setting
    node.start().call("pause")
    request(node, 1, 2, budget=asked)
    assert node.query("SELECT json_extract(request, '$.budget') FROM jobs") == [(budget,)]


def test_shapes_are_rationed_by_the_hour(node, toy):
    node.config["max_requested_shapes"] = 3
    node.start().wait(request(node, 1, 2)["job"])
    with pytest.raises(RpcError, match="3 shapes an hour"):
        request(node, 3, 4)
    assert request(node, 1, 2, 3)["shapes"] == [{"tokens": 3, "hidden": 64, "dtype": "bf16"}]


@pytest.mark.parametrize(
    ("axis", "tuned"),
    [({"values": [3, 12, 48]}, [3, 12, 48]), ({"min": 2, "max": 100}, [2, 8, 100])],
)
def test_a_miss_moves_to_a_value_that_the_axis_allows(node, axis, tuned):
    node.add_op(shape={"tokens": {"match": "ceil"} | axis}, constraints=[])
    node.start().call("pause")
    shapes = [request(node, value, miss=True)["shapes"] for value in (1, "8", 128)]
    assert shapes == [[{"tokens": value}] for value in tuned]


def test_an_op_without_a_bucket_axis_ignores_values(node):
    node.add_op(shape={"hidden": {}})
    assert request(node.start(), 5, 6, shape={"hidden": 8})["shapes"] == [{"hidden": 8}]


@pytest.fixture
def gpu_toy(node):
    return node.add_op(device="gpu")


def test_it_runs_on_the_requesters_gpu_and_not_on_a_strangers(node, gpu_toy):
    node.set_gpus(Gpu("GPU-a", pids=(STRANGER,)), Gpu("GPU-b", pids=(ME,)))
    sweep = node.start().submit()
    assert node.wait(request(node, 4)["job"])["state"] == "done"
    assert {entry["gpus"] for entry in gpu_toy.requests()} == {"GPU-b"}
    assert node.call("watch", job=sweep)["state"] == "queued"


@pytest.mark.parametrize("requester", [ME, HOST_PID], ids=["host", "container"])
def test_it_stays_beside_its_requester_and_steps_aside_for_a_stranger(node, gpu_toy, requester):
    node.set_gpus(Gpu("GPU-a", pids=(requester,)))
    gpu_toy.script(hold={"do": "measure"})
    job = request(node.start(), 4)["job"]
    runner = eventually(lambda: gpu_toy.requests("measure"))[0]["pid"]
    listed = runner if requester == ME else HOST_PID + 1
    node.set_gpus(Gpu("GPU-a", pids=(requester, listed)))
    since = node.call("status")["uptime_s"]
    eventually(lambda: node.call("status")["uptime_s"] > since + 2, "several readings")
    assert gpu_toy.live_pids() == {runner}

    node.set_gpus(Gpu("GPU-a", pids=(requester, listed, STRANGER)))
    node.wait(job, is_waiting_for("another process"))
    node.set_gpus(Gpu("GPU-a", pids=(requester,)))
    gpu_toy.script(hold=None)
    assert node.wait(job)["state"] == "done"


@pytest.mark.parametrize(
    ("setting", "pids", "runs"),
    [
        ("askers", (ME, STRANGER), False),
        ("askers", (HOST_PID, HOST_PID + 1), False),
        ("always", (STRANGER,), True),
        ("never", (ME,), False),
    ],
)
def test_the_operator_chooses_beside_whom_it_runs(node, gpu_toy, setting, pids, runs):
    node.config["request_share"] = setting
    node.set_gpus(Gpu("GPU-a", pids=pids))
    job = request(node.start(), 4)["job"]
    node.wait(job, (lambda job: job["state"] == "done") if runs else is_waiting_for("another"))
    assert bool(gpu_toy.requests()) == runs


def test_its_requester_is_remembered_over_a_restart(node, gpu_toy):
    node.set_gpus(Gpu("GPU-a", pids=(ME,)))
    node.start().call("pause")
    job = request(node, 4)["job"]
    node.stop(signal.SIGKILL)
    assert node.start().wait(job)["state"] == "done"


def test_the_target_chooses_the_kind_of_gpu(node, gpu_toy):
    node.set_gpus(Gpu("GPU-a", name="Other"), Gpu("GPU-b"))
    node.start()
    for target, cause in ((None, "several kinds"), ("Third", "no 'Third'")):
        with pytest.raises(RpcError, match=cause):
            request(node, 4, target=target)
    node.wait(request(node, 4, target="GPU-b")["job"])
    assert {entry["gpus"] for entry in gpu_toy.requests()} == {"GPU-b"}
    assert request(node, 4, target="Toy")["job"] is None


def test_the_compiled_kernels_are_linked_beside_the_socket(daemon):
    link = daemon.socket.with_suffix(".cache")
    daemon.stop()
    daemon.state = daemon.folder / "moved"
    daemon.start()
    assert link.resolve() == (daemon.state / "cache").resolve()
