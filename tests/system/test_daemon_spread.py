"""Jobs on several GPUs, which are those of a stand-in NVML."""

import random
import signal
import time

import pytest
from harness import GIB, Gpu, eventually

BEST = {"a": 3, "b": 2}
SWEEP = {"tokens": list(range(1, 9))}
HOST_PID = 5_000_000
GPUS = [Gpu(f"GPU-{letter}") for letter in "abcd"]


@pytest.fixture
def op(node):
    node.set_gpus(*GPUS)
    return node.add_op(device="gpu", memory_bytes=str(16 * GIB))


def gpus_at_work(op):
    return {request["gpus"] for request in op.requests("measure")}


def test_a_sweep_takes_all_free_gpus_of_one_kind_and_each_shape_one(node, op):
    node.set_gpus(*GPUS, Gpu("GPU-x", name="Other"), Gpu("GPU-y", pids=(HOST_PID,)))
    op.script(hold={"do": "measure"})
    job = node.start().submit(shapes=SWEEP, seed=1)
    eventually(lambda: len(gpus_at_work(op)) == 4)
    op.script(hold=None)
    done = node.wait(job)
    assert [(r["shape"]["tokens"], r["config"]) for r in done["results"]] == [
        (tokens, BEST) for tokens in SWEEP["tokens"]
    ]
    assert done["trials"] == len(node.stored_trials())
    assert gpus_at_work(op) == {gpu.uuid for gpu in GPUS}
    assert len({(r["at"]["tokens"], r["gpus"]) for r in op.requests("measure")}) == 8


@pytest.mark.parametrize("killed", [False, True])
def test_the_cap_on_trials_is_for_the_whole_job(node, op, killed):
    op.script(hold={"do": "measure", "shape": {"tokens": 5}} if killed else None)
    job = node.start().submit(shapes=SWEEP, trials=40)
    if killed:
        node.wait(job, lambda job: job["shapes_done"] == 6)
        node.call("jobs")  # answered after every write that was posted before it
        node.stop(signal.SIGKILL)
        op.script(hold=None)
        node.start()
    done = node.wait(job)
    trials = node.stored_trials()
    assert (done["state"], done["shapes_done"]) == ("done", 8)
    assert 32 <= done["trials"] == len(trials) == len(set(trials)) <= 40
    assert all(len(node.history(tokens=tokens)) == 1 for tokens in SWEEP["tokens"])


def test_a_gpu_that_comes_free_joins_in(node, op):
    node.set_gpus(GPUS[0], Gpu("GPU-b", pids=(HOST_PID,)))
    op.script(sample_s=0.02)
    job = node.start().submit(shapes=SWEEP)
    eventually(lambda: gpus_at_work(op))
    node.set_gpus(*GPUS[:2])
    eventually(lambda: len(gpus_at_work(op)) == 2)
    op.script(sample_s=None)
    assert [result["config"] for result in node.wait(job)["results"]] == [BEST] * 8
    trials = node.stored_trials()
    assert len(trials) == len(set(trials))


def test_the_shapes_of_a_gpu_that_turns_busy_go_to_the_others(node, op):
    op.script(hold={"do": "measure"})
    job = node.start().submit(shapes=SWEEP)
    eventually(lambda: len(gpus_at_work(op)) == 4)
    node.set_gpus(Gpu("GPU-a", pids=(HOST_PID, HOST_PID + 1)), *GPUS[1:])
    eventually(lambda: len(op.live_pids()) == 3)
    op.script(hold=None)
    assert [result["config"] for result in node.wait(job)["results"]] == [BEST] * 8


def test_a_job_for_all_gpus_runs_before_later_jobs_for_one(node, op):
    wide = node.add_op("wide", device="gpu", gpus=4)
    op.script(hold={"do": "measure"})
    wide.script(hold={"do": "measure"})
    node.start().submit()
    node.submit("wide")
    later = [node.submit(shapes=SWEEP, seed=seed) for seed in range(2)]
    eventually(lambda: gpus_at_work(op))
    op.script(hold=None)
    assert eventually(lambda: gpus_at_work(wide)) == {"GPU-a,GPU-b,GPU-c,GPU-d"}
    assert len(op.requests("hello")) == 1
    wide.script(hold=None)
    assert [node.wait(job)["state"] for job in later] == ["done", "done"]


def test_cancel_and_pause_stop_every_part(node, op):
    op.script(hold={"do": "measure"})
    job = node.start().submit(shapes=SWEEP)
    eventually(lambda: len(gpus_at_work(op)) == 4)
    node.call("pause")
    node.wait(job, lambda job: job["state"] == "queued")
    assert not op.live_pids()
    node.call("resume")
    eventually(lambda: len(op.live_pids()) == 4)
    assert node.call("cancel", job=job)["state"] == "cancelled"
    assert not op.live_pids()


def test_a_job_that_fails_keeps_what_its_parts_have_finished(node, op):
    op.script(hold={"do": "measure", "shape": {"tokens": 1}})
    job = node.start().submit(shapes={"tokens": [1, 2]})
    node.wait(job, lambda job: job["shapes_done"] == 1)
    op.script(faults=[{"do": "hello", "fault": "error"}])
    node.call("pause")
    node.call("resume")
    failed = node.wait(job)
    assert (failed["state"], len(failed["results"])) == ("failed", 1)


def test_a_job_steps_aside_when_free_memory_shrinks(node, op):
    node.set_gpus(GPUS[0])
    op.script(hold={"do": "measure"})
    job = node.start().submit(share=True)
    eventually(lambda: gpus_at_work(op))
    node.set_gpus(Gpu("GPU-a", free=GIB))
    node.wait(job, lambda job: "free GPU memory" in (job["waiting_for"] or ""))
    assert not op.live_pids()
    op.script(hold=None)
    node.set_gpus(GPUS[0])
    assert node.wait(job)["results"][0]["failures"] == {}


def test_a_sweep_survives_kills_at_any_point(node, op):
    op.script(sample_s=0.001)
    job = node.start().submit(shapes=SWEEP)
    chance = random.Random(1)
    for _ in range(12):
        time.sleep(chance.uniform(0, 0.25))
        node.stop(signal.SIGKILL)
        eventually(lambda: not op.live_pids(), "the runners to end")
        node.start()
    assert [result["config"] for result in node.wait(job)["results"]] == [BEST] * 8
    trials = node.stored_trials()
    assert len(trials) == len(set(trials))
    assert all(len(node.history(tokens=tokens)) == 1 for tokens in SWEEP["tokens"])
