"""Sharing GPUs with other processes and other daemons. GPUs are those of a stand-in NVML."""

import signal

import pytest
from harness import BAD_INPUT, GIB, Daemon, Gpu, RpcError, eventually, waiting_for
from tunectl_harness import Tunectl

HOLD = {"do": "measure"}
HOST_PID = 5_000_000  # above any PID of this machine, as another namespace's may be
UNLISTED = f"0:{GIB}"


def let_time_pass(daemon, job, seconds=1.5):
    """Several readings of the GPUs, during which a held job has no reason to change."""
    seen = daemon.call("watch", job=job)
    for _ in range(2):
        seen = daemon.call("watch", job=job, after=seen["revision"], timeout=seconds)
    return seen


@pytest.fixture
def gpu_op(node):
    node.set_gpus(Gpu("GPU-aaa"))
    return node.add_op(device="gpu", memory_bytes="tokens * 1024 * 1024 * 1024")


def held_runner(op):
    """The PID of the live runner, once it is held at its first measurement."""
    return eventually(lambda: op.live_pids() & {r["pid"] for r in op.requests("measure")}).pop()


def test_a_busy_gpu_is_waited_for_unless_shared(node, gpu_op):
    node.set_gpus(Gpu("GPU-aaa", pids=(HOST_PID,)))
    job = node.start().submit()
    node.wait(job, waiting_for("another process"))
    assert node.call("status")["devices"][0]["busy"]
    assert not gpu_op.requests()
    assert node.tune(share=True)["state"] == "done"
    assert [job["state"] for job in node.call("jobs")] == ["queued", "done"]
    node.set_gpus(Gpu("GPU-aaa"))
    assert node.wait(job)["state"] == "done"


@pytest.mark.parametrize("own_pids", [True, False])
def test_a_job_steps_aside_for_others_and_not_for_its_own_runner(node, gpu_op, own_pids):
    gpu_op.script(hold=HOLD)
    job = node.start().submit()
    runner = eventually(lambda: gpu_op.requests("measure"))[0]["pid"]
    listed = runner if own_pids else HOST_PID
    node.set_gpus(Gpu("GPU-aaa", pids=(listed,)))
    assert let_time_pass(node, job)["state"] == "running"
    assert gpu_op.live_pids() == {runner}

    node.set_gpus(Gpu("GPU-aaa", pids=(listed, HOST_PID + 1)))
    node.wait(job, waiting_for("another process"))
    assert not gpu_op.live_pids()
    gpu_op.script(hold=None)
    node.set_gpus(Gpu("GPU-aaa"))
    assert node.wait(job)["results"][0]["failures"] == {}


def test_memory_is_waited_for_and_too_much_is_refused(node, gpu_op):
    node.set_gpus(Gpu("GPU-aaa", free=8 * GIB))
    with pytest.raises(RpcError, match="memory") as refusal:
        node.start().submit(shapes={"tokens": 81})
    assert refusal.value.code == BAD_INPUT
    job = node.submit(share=True)
    node.wait(job, waiting_for("16.0 GiB of free GPU memory"))
    node.set_gpus(Gpu("GPU-aaa"))
    assert node.wait(job)["state"] == "done"


def test_a_driver_that_tells_no_memory_holds_nothing_up(node, gpu_op):
    node.set_gpus(Gpu("GPU-aaa", total=0, free=0))
    assert node.start().tune()["state"] == "done"
    assert node.call("status")["devices"][0]["memory_bytes"] is None


def test_memory_gives_away_a_process_that_the_driver_does_not_list(node, gpu_op):
    node.set_gpus(Gpu("GPU-aaa", pids=(UNLISTED,)))
    node.config["idle_memory_wait"] = 3600
    gpu_op.script(hold=HOLD)
    job = node.start().submit()
    node.wait(job, waiting_for("another process"))
    bookkeeping = f"0:{GIB // 10}"
    node.set_gpus(Gpu("GPU-aaa", pids=(bookkeeping,)))
    runner = held_runner(gpu_op)
    node.set_gpus(Gpu("GPU-aaa", pids=(bookkeeping, f"{runner}:{8 * GIB}")))
    let_time_pass(node, job, 1)
    assert gpu_op.live_pids() == {runner}
    node.set_gpus(Gpu("GPU-aaa", pids=(UNLISTED, f"{runner}:{8 * GIB}:{runner}")))
    node.wait(job, waiting_for("another process"))
    assert not gpu_op.live_pids()


@pytest.mark.parametrize("listed", [(HOST_PID, HOST_PID + 1), ("runner", 0)], ids=str)
def test_what_twice_leaves_with_the_runner_is_its_own(node, gpu_op, listed):
    gpu_op.script(hold=HOLD)
    job = node.start().submit()

    def list_runner():
        runner = held_runner(gpu_op)
        own = [f"{runner if pid == 'runner' else pid}:{GIB}:{runner}" for pid in listed]
        node.set_gpus(Gpu("GPU-aaa", pids=own))
        return runner, own

    for _ in range(2):
        runner, _ = list_runner()
        eventually(lambda gone=runner: gone not in gpu_op.live_pids(), "the job to step aside")
    runner, own = list_runner()
    let_time_pass(node, job, 1)
    assert gpu_op.live_pids() == {runner}
    node.set_gpus(Gpu("GPU-aaa", pids=(*own, f"{HOST_PID + 2}:{GIB}")))
    node.wait(job, waiting_for("another process"))


@pytest.fixture
def rival(node):
    """A second daemon with folders of its own, and the same GPUs."""
    (node.folder / "rival").mkdir()
    daemon = Daemon(node.folder / "rival")
    daemon.env = node.env
    yield daemon
    if daemon.process:
        daemon.stop()


@pytest.mark.parametrize("ending", ["cancel", "pause", "kill"])
def test_two_daemons_never_share_a_gpu(node, gpu_op, rival, ending):
    rival_op = rival.add_op(device="gpu")
    gpu_op.script(hold=HOLD)
    first = node.start().submit()
    held_runner(gpu_op)
    job = rival.start().submit(share=True)
    rival.wait(job, waiting_for("another gputuned"))
    assert rival.call("status")["devices"][0]["busy"]
    assert not node.call("status")["devices"][0]["busy"]
    assert not rival_op.requests()
    if ending == "kill":
        node.stop(signal.SIGKILL)
    else:
        node.call(ending, **({"job": first} if ending == "cancel" else {}))
    assert rival.wait(job)["state"] == "done"


def test_doctor_keeps_off_a_gpu_that_another_daemon_times(node, gpu_op, rival):
    rival_op = rival.add_op(device="gpu")
    gpu_op.script(hold=HOLD)
    node.start().submit()
    held_runner(gpu_op)
    (check,) = rival.start().call("doctor", op="toy", share=True)["checks"]
    assert (check["status"], check["message"]) == ("skipped", "no GPU is free")
    assert not rival_op.requests()


def test_a_daemon_that_has_just_seen_the_gpu_idle_does_not_take_it(node, gpu_op, rival):
    rival_op = rival.add_op(device="gpu")
    gpu_op.script(hold=HOLD)
    node.start()
    assert not rival.start().call("status")["devices"][0]["busy"]
    node.wait(node.submit(), lambda job: job["state"] == "running")
    rival.wait(rival.submit(), waiting_for("another gputuned"))
    assert not rival_op.requests()


def test_two_daemons_take_different_gpus(node, gpu_op, rival):
    node.set_gpus(Gpu("MIG-GPU-aaa/1/0"), Gpu("MIG-GPU-aaa/2/0"))
    rival_op = rival.add_op(device="gpu")
    gpu_op.script(hold=HOLD)
    node.start().submit()
    held_runner(gpu_op)
    assert rival.start().tune(shapes={"tokens": [1, 2]})["state"] == "done"
    assert {request["gpus"] for request in rival_op.requests()} == {"MIG-GPU-aaa/2/0"}


def test_a_local_command_waits_for_the_lock_unless_it_shares(node, gpu_op, rival):
    rival.add_op(device="gpu")
    gpu_op.script(hold=HOLD)
    node.start().submit()
    held_runner(gpu_op)
    local = Tunectl(rival, "--local", "state", "--ops", "ops")
    assert local.json("tune", "toy", "tokens=1", "--share")["state"] == "done"
    with local.on_terminal("tune", "toy", "tokens=2") as terminal:
        terminal.read(until="another gputuned")
        node.call("pause")
        terminal.read()
        assert terminal.process.wait() == 0


def test_a_lock_folder_of_its_own_lets_a_daemon_share(node, gpu_op, rival):
    rival.add_op(device="gpu")
    rival.env = node.env | {"GPUTUNE_LOCK_DIR": str(rival.folder)}
    gpu_op.script(hold=HOLD)
    node.start().submit()
    held_runner(gpu_op)
    assert rival.start().tune(share=True)["state"] == "done"


def test_without_a_place_for_locks_it_warns_and_tunes(node, gpu_op):
    node.env["GPUTUNE_LOCK_DIR"] = str(node.folder / "missing")
    assert node.start().tune()["state"] == "done"
    assert "set GPUTUNE_LOCK_DIR" in node.stderr()
