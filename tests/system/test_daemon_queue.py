"""Which job runs when and where. GPUs are those of a stand-in NVML."""

import signal
from contextlib import ExitStack

import pytest
from harness import FAILED, Gpu, RpcError, eventually, waiting_for

HOLD = {"do": "measure"}


def states(daemon):
    return [job["state"] for job in daemon.call("jobs")]


def test_one_job_at_a_time_in_order(daemon, toy):
    toy.script(hold=HOLD)
    jobs = [daemon.submit(shapes={"tokens": tokens}) for tokens in (3, 5, 7)]
    assert states(daemon) == ["running", "queued", "queued"]
    assert "earlier jobs" in daemon.call("jobs")[1]["waiting_for"]
    assert daemon.call("status")["jobs"] == {"queued": 2, "running": 1}
    toy.script(hold=None)
    daemon.wait(jobs[-1])
    assert states(daemon) == ["done"] * 3
    order = [request["at"]["tokens"] for request in toy.requests("measure")]
    assert order == sorted(order)
    assert [job["id"] for job in daemon.call("jobs", limit=2)] == jobs[1:]


def test_identical_requests_share_a_job_while_it_is_pending(daemon, toy):
    toy.script(hold=HOLD)
    with ExitStack() as stack:
        clients = [stack.enter_context(daemon.connect()) for _ in range(8)]
        for client, dtype in zip(clients, ["bf16", "bfloat16"] * 4, strict=True):
            client.send("tune", op="toy", shapes={"tokens": 16, "dtype": dtype})
        results = [client.receive()["result"] for client in clients]
    assert {result["job"] for result in results} == {1}
    assert sum(result["shared"] for result in results) == 7
    assert daemon.submit(trials=3) == 2
    toy.script(hold=None)
    daemon.wait(2)
    assert daemon.submit() == 3


def test_cancel(daemon, toy):
    toy.script(hold=HOLD)
    running, queued = daemon.submit(), daemon.submit(trials=3)
    eventually(lambda: toy.requests("measure"))
    assert daemon.call("cancel", job=queued)["state"] == "cancelled"
    assert daemon.call("cancel", job=running)["state"] == "cancelled"
    assert not toy.live_pids()
    assert daemon.call("list") == []
    daemon.stop(signal.SIGKILL)
    assert states(daemon.start()) == ["cancelled"] * 2

    toy.script(hold=None)
    assert daemon.call("cancel", job=daemon.tune()["id"])["state"] == "done"


def test_pause_frees_the_device_and_resume_goes_on(daemon, toy):
    toy.script(hold=HOLD)
    job = daemon.submit()
    eventually(lambda: toy.requests("measure"))
    assert daemon.call("pause") == {"paused": True}
    assert not toy.live_pids()
    assert daemon.wait(job, waiting_for("paused"))["state"] == "queued"
    toy.script(hold=None)
    daemon.call("resume")
    assert daemon.wait(job)["results"][0]["failures"] == {}


def test_a_full_queue_refuses_new_jobs_but_not_twins(node, toy):
    node.config["max_pending_jobs"] = 1
    node.start().call("pause")
    job = node.submit()
    with pytest.raises(RpcError, match="queue is full"):
        node.submit(trials=3)
    assert node.submit() == job


def test_a_queued_job_whose_op_is_gone_fails(daemon, toy):
    daemon.call("pause")
    job = daemon.submit()
    daemon.stop()
    (toy.folder / "op.json").write_text("{")
    assert "no longer loaded" in daemon.start().wait(job)["error"]


@pytest.fixture
def gpu_op(node):
    node.set_gpus(Gpu("GPU-aaa"))
    return node.add_op(device="gpu", memory_bytes="tokens * 1024 * 1024 * 1024")


def test_a_gpu_op_is_unavailable_without_a_gpu(node, gpu_op):
    node.set_gpus()
    with pytest.raises(RpcError, match="needs a GPU") as refusal:
        node.start().submit()
    assert refusal.value.code == FAILED
    assert node.call("ops", op="toy")[0]["state"] == "unavailable"


def test_each_gpu_runs_one_job(node, gpu_op):
    node.set_gpus(Gpu("GPU-aaa"), Gpu("GPU-bbb"))
    gpu_op.script(hold=HOLD)
    node.start()
    jobs = [node.submit(shapes={"tokens": tokens}) for tokens in (1, 2, 3)]
    eventually(lambda: len(gpu_op.requests("measure")) == 2)
    assert states(node) == ["running", "running", "queued"]
    assert {request["gpus"] for request in gpu_op.requests()} == {"GPU-aaa", "GPU-bbb"}
    gpu_op.script(hold=None)
    assert [node.wait(job)["state"] for job in jobs] == ["done"] * 3


def test_a_job_for_several_gpus_gets_them_of_one_kind(node):
    node.set_gpus(Gpu("GPU-aaa"), Gpu("GPU-bbb", name="Other"), Gpu("GPU-ccc"))
    pair = node.add_op("pair", device="gpu", gpus=2)
    node.add_op("triple", device="gpu", gpus=3)
    assert node.start().tune("pair")["state"] == "done"
    assert {request["gpus"] for request in pair.requests()} == {"GPU-aaa,GPU-ccc"}
    with pytest.raises(RpcError, match="needs 3 GPUs of one kind"):
        node.submit("triple")


@pytest.mark.parametrize("gpus", ["if(link == 'p2p', ranks, 1)", "max(1, (link == 'p2p') * ranks)"])
def test_the_number_of_gpus_may_be_an_expression(node, gpus):
    node.set_gpus(Gpu("GPU-aaa"), Gpu("GPU-bbb"))
    shape = {"ranks": {}, "link": {"values": ["loopback", "p2p"]}}
    toy = node.add_op(device="gpu", gpus=gpus, shape=shape, constraints=[])
    node.start().tune(shapes={"ranks": 8, "link": "loopback"})
    node.tune(shapes={"ranks": 2, "link": "p2p"})
    assert [hello["gpus"] for hello in toy.requests("hello")] == ["GPU-aaa", "GPU-aaa,GPU-bbb"]
    with pytest.raises(RpcError, match="needs 8 GPUs"):
        node.submit(shapes={"ranks": 8, "link": "p2p"})


@pytest.mark.parametrize(
    ("flags", "visible", "expected"),
    [
        ([], None, ["GPU-aaa", "GPU-bbb"]),
        ([], "1", ["GPU-bbb"]),
        ([], "", []),
        ([], "0,-1,1", ["GPU-aaa"]),
        (["--gpus", "GPU-b,0"], "", ["GPU-bbb", "GPU-aaa"]),
        (["--gpus", "none"], None, []),
    ],
)
def test_choosing_gpus(node, flags, visible, expected):
    node.set_gpus(Gpu("GPU-aaa"), Gpu("GPU-bbb"))
    if visible is not None:
        node.env["CUDA_VISIBLE_DEVICES"] = visible
    devices = node.start(*flags).call("status")["devices"]
    assert [device["uuid"] for device in devices if device["kind"] == "gpu"] == expected
