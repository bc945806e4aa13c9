"""The busy-GPU rule beside a real load. It needs an idle GPU. Use -s to see the figures."""

import os
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from cuda_runner import Runner, moe_shape
from harness import Daemon, eventually, waiting_for

SHAPE = moe_shape(1, 4, 2, 256, 256)
SWEEP = SHAPE | {"tokens": [2**i for i in range(14)]}
IDLE_SLACK = 32 * 2**20


@pytest.fixture
def daemon(cache, monkeypatch):
    """It and the load see one GPU."""
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    uuid = subprocess.check_output(query, text=True, timeout=60).split()[0]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES", uuid))
    with tempfile.TemporaryDirectory(prefix="gt-") as folder:
        daemon = Daemon(Path(folder))
        daemon.env = dict(os.environ)
        daemon.config = {}
        daemon.state.mkdir()
        cache.mkdir(exist_ok=True)
        (daemon.state / "cache").symlink_to(cache.resolve())
        daemon.start()
        yield daemon
        daemon.stop()


@contextmanager
def load(cache):
    """Another process, which runs a layer over and over. Yields when it first held the GPU."""
    stop = threading.Event()
    with Runner(cache) as runner:
        runner.hello()
        arrived = time.monotonic()
        config = runner.must("prepare", shape=SHAPE)["default"]
        runner.must("check", config=config)

        def compute():
            while not stop.is_set():
                runner.must("measure", configs=[config] * 8)

        thread = threading.Thread(target=compute)
        thread.start()
        try:
            yield arrived
        finally:
            stop.set()
            thread.join()


def held_bytes(daemon, idle_free):
    return idle_free - daemon.call("status")["devices"][0]["free_bytes"]


def states_during(daemon, job, seconds):
    seen = [daemon.call("watch", job=job)]
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        seen.append(daemon.call("watch", job=job, after=seen[-1]["revision"], timeout=0.2))
    return {each["state"] for each in seen}


@pytest.mark.usefixtures("idle_gpu")
def test_a_job_waits_for_a_load_and_steps_aside_when_it_returns(gpu, cache, daemon):
    idle = daemon.call("status")["devices"][0]
    if idle["busy"]:
        pytest.skip("another process is on the GPU")
    print(f"\n{gpu['target']}")

    with load(cache):
        eventually(lambda: daemon.call("status")["devices"][0]["busy"], "the load to show")
        job = daemon.submit("fused_moe", SWEEP, budget=600)
        assert daemon.wait(job, waiting_for("another process"))["trials"] == 0
        print("waiting for:", daemon.call("jobs")[0]["waiting_for"])

    before = daemon.wait(job, lambda job: job["trials"] > 0)
    assert before["state"] == "running"
    assert states_during(daemon, job, 2) == {"running"}, "it stepped aside for its own runner"
    print(f"running: {held_bytes(daemon, idle['free_bytes']) / 2**20:.0f} MiB held")

    with load(cache) as arrived:
        aside = daemon.wait(job, waiting_for("another process"))
        print(f"stepped aside {time.monotonic() - arrived:.2f} s after the load returned")
        assert aside["state"] == "queued"

    daemon.wait(job, lambda job: job["trials"] > aside["trials"])
    eventually(lambda: held_bytes(daemon, idle["free_bytes"]) > IDLE_SLACK, "a new reading")
    asked = time.monotonic()
    daemon.call("pause")
    held = held_bytes(daemon, idle["free_bytes"])
    print(f"pause took {time.monotonic() - asked:.2f} s, and left {held / 2**20:.0f} MiB held")
    assert held <= IDLE_SLACK

    daemon.call("cancel", job=job)
    daemon.stop()
    query = ["nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
    free_mib = int(subprocess.check_output([*query, "--id", idle["uuid"]], timeout=60))
    assert abs(held_bytes(daemon.start(), free_mib * 2**20)) <= IDLE_SLACK
