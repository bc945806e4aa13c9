"""Runners that misbehave, and daemons that are killed."""

import resource
import signal
from collections import Counter
from pathlib import Path

import pytest
from harness import FAILED, NO_WINNER, Gpu, RpcError, eventually, process_state

BEST = {"a": 3, "b": 2}


@pytest.mark.parametrize("verb", ["check", "measure"])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("compile", "compile"),
        ("wrong", "wrong"),
        ("memory", "memory"),
        ("crash", "crash"),
        ("garbage", "error"),
        ("restart", "error"),
        ("quit", "error"),
    ],
)
def test_a_bad_candidate_alone_is_blamed_and_the_job_goes_on(daemon, toy, verb, fault, reason):
    toy.script(faults=[{"do": verb, "config": BEST, "fault": fault}])
    job = daemon.tune()
    (result,) = job["results"]
    assert (job["state"], result["failures"]) == ("done", {reason: 1})
    assert result["after_us"] == pytest.approx(116 * 1.1)
    assert f"stand-in: {fault}" in Path(job["log"]).read_text()
    assert not toy.live_pids()


def test_a_hanging_candidate_times_out(node):
    toy = node.add_op(timeout_s=3)
    toy.script(faults=[{"do": "check", "config": BEST, "fault": "hang"}])
    job = node.start().tune()
    assert (job["state"], job["results"][0]["failures"]) == ("done", {"timeout": 1})
    assert not toy.live_pids()


@pytest.mark.parametrize("fault", ["crash", "memory"])
def test_a_config_is_blamed_only_when_it_fails_again_in_a_fresh_runner(daemon, toy, fault):
    toy.script(faults=[{"do": "check", "config": BEST, "fault": fault}])
    daemon.tune()
    pids = [request["pid"] for request in toy.requests("check") if request["config"] == BEST]
    assert len(pids) == len(set(pids)) == 2


def test_a_duel_is_split_into_requests_that_fit_the_timeout(node):
    toy = node.add_op(timeout_s=40)
    toy.script(slow={"factor": 10000})  # a sample claims over a second
    assert node.start().tune()["results"][0]["config"] == BEST
    assert max(len(request["configs"]) for request in toy.requests("measure")) <= 8


def test_a_broken_toolchain_fails_the_job_at_once_and_blames_no_config(daemon, toy):
    daemon.tune()
    trials, checks = daemon.stored_trials(), len(toy.requests("check"))
    toy.script(faults=[{"do": "check", "fault": "compile"}], message="no ptxas")
    job = daemon.tune(shapes={"tokens": [16, 32, 64]})
    assert (job["state"], job["shapes_failed"]) == ("failed", 3)
    assert "toolchain" in job["error"] and "no ptxas" in job["error"]
    assert (daemon.stored_trials(), len(toy.requests("check"))) == (trials, checks + 2)
    assert daemon.get(tokens=16)["config"] == BEST


def test_a_runner_that_keeps_dying_fails_the_job_with_its_last_output(node):
    toy = node.add_op(params={name: {"values": list(range(1, 9))} for name in "ab"})
    toy.script(faults=[{"do": "check", "fault": "crash"}])
    job = node.start().tune(shapes={"tokens": list(range(1, 40))})
    assert job["state"] == "failed"
    assert "stand-in: crash" in job["error"]
    assert len(toy.requests("hello")) <= 24
    assert node.call("list") == []


def test_runners_are_the_first_to_go_when_memory_runs_out(daemon, toy):
    toy.script(hold={"do": "measure"})
    daemon.submit()
    runner = eventually(lambda: toy.requests("measure"))[0]["pid"]
    assert Path(f"/proc/{runner}/oom_score_adj").read_text() == "1000\n"


def test_a_runner_is_replaced_before_its_memory_can_pile_up(node):
    toy = node.add_op(shape={"hidden": {}}, params={"a": {"values": [1, 3]}, "b": {"values": [2]}})
    toy.script(default={"a": 1, "b": 2})
    job = node.start().tune(shapes={"hidden": list(range(8, 8 * 520, 8))})
    assert all((r["config"], r["failures"]) == (BEST, {}) for r in job["results"])
    checks = Counter(request["pid"] for request in toy.requests("check"))
    assert len(checks) > 1 and max(checks.values()) == 1024
    assert not toy.requests("violation")


@pytest.mark.parametrize("tokens", [1, 15])
def test_a_config_that_is_wrong_at_one_or_an_odd_value_is_not_promoted(daemon, toy, tokens):
    wrong = {"do": "check", "config": BEST, "shape": {"tokens": tokens}, "fault": "wrong"}
    toy.script(faults=[wrong])
    (result,) = daemon.tune()["results"]
    assert result["after_us"] == pytest.approx(116 * 1.1)
    assert daemon.get(tokens=16)["config"] != BEST


def test_a_shape_that_fails_does_not_stop_the_others(daemon, toy):
    toy.script(faults=[{"do": "prepare", "shape": {"tokens": 16}, "fault": "memory"}])
    job = daemon.tune(shapes={"tokens": [4, 16, 64]})
    assert (job["state"], job["shapes_done"], job["shapes_failed"]) == ("failed", 3, 1)
    assert "1 of 3 shapes failed" in job["error"]
    assert [r["outcome"] for r in job["results"]] == ["replaced", "failed", "replaced"]
    assert "scripted memory" in job["results"][1]["error"]


@pytest.mark.parametrize("fault", ["error", "crash", "garbage"])
def test_an_op_is_unavailable_while_its_runner_cannot_start(daemon, toy, fault):
    daemon.tune()
    toy.script(faults=[{"do": "hello", "fault": fault}])
    job = daemon.tune()
    assert job["state"] == "failed"
    assert "toy is unavailable" in job["error"]
    (op,) = daemon.call("ops", op="toy")
    assert op["state"] == "unavailable"
    assert op["reason"] in job["error"]
    assert daemon.get(tokens=16)["config"] == BEST

    toy.script(faults=None)
    assert daemon.tune()["state"] == "done"
    assert daemon.call("ops", op="toy")[0]["state"] == "available"


@pytest.mark.parametrize("program", ["./missing.py", "no-such-program", "./op.json"])
def test_a_missing_runner_is_refused_at_once(node, program):
    node.add_op(runner=[program])
    with pytest.raises(RpcError, match=f"unavailable.*{program}") as refusal:
        node.start().submit()
    assert refusal.value.code == FAILED
    assert node.call("jobs") == []
    assert node.call("tune", op="toy", shapes={"tokens": 1}, dry_run=True)["shapes"]


def test_a_runner_that_cannot_be_executed_fails_its_job(node):
    program = node.add_op(runner=["./run"]).folder / "run"
    program.write_text("#!/no/such/interpreter\n")
    program.chmod(0o755)
    assert "cannot run ./run" in node.start().tune()["error"]


def test_dying_compile_workers_cost_no_candidate(node, toy):
    node.config["compile_workers"] = 2
    toy.script(faults=[{"do": "compile", "fault": "crash"}])
    (result,) = node.start().tune()["results"]
    assert (result["config"], result["failures"]) == (BEST, {})


def test_a_winner_that_turns_wrong_is_replaced(daemon, toy):
    daemon.tune()
    toy.script(faults=[{"do": "check", "config": BEST, "fault": "wrong"}])
    assert daemon.tune()["results"][0]["outcome"] == "replaced"
    assert daemon.get(tokens=16)["config"] != BEST


def test_a_wrong_winner_without_a_successor_is_no_longer_served(daemon, toy):
    daemon.tune()
    toy.script(faults=[{"do": "check", "shape": {"hidden": 64}, "fault": "wrong"}])
    assert daemon.tune()["state"] == "failed"
    daemon.tune(shapes={"tokens": 1, "hidden": 8})  # a new hello must not bring it back
    with pytest.raises(RpcError, match="withheld") as refusal:
        daemon.get(tokens=16)
    assert refusal.value.code == NO_WINNER


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_runners_and_their_children_end_with_the_daemon(daemon, toy, how):
    toy.script(child=True, hold={"do": "measure"})
    daemon.submit()
    eventually(lambda: toy.requests("measure"))
    assert len(toy.live_pids()) == 2
    daemon.stop(how)
    eventually(lambda: not toy.live_pids(), "the runner to end")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_job_resumes_without_repeating_trials(daemon, toy, how):
    toy.script(hold={"do": "check", "config": BEST})
    job = daemon.submit(seed=1)
    eventually(lambda: any(r["config"] == BEST for r in toy.requests("check")))
    daemon.call("jobs")  # answered after every write that was posted before it
    daemon.stop(how)
    eventually(lambda: not toy.live_pids())
    before = daemon.stored_trials()
    assert before

    toy.script(hold=None)
    assert daemon.start().wait(job)["results"][0]["config"] == BEST
    after = daemon.stored_trials()
    assert after[: len(before)] == before
    assert len(set(after)) == len(after)


def test_a_job_fails_even_if_not_a_byte_can_be_written(daemon, toy):
    daemon.tune()
    toy.script(hold={"do": "measure"})
    measures = len(toy.requests("measure"))
    job = daemon.submit(shapes={"tokens": 64})
    eventually(lambda: len(toy.requests("measure")) > measures)
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    toy.script(hold=None)
    assert daemon.wait(job)["state"] == "failed"
    assert daemon.get(tokens=16)["config"] == BEST

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
    assert daemon.tune(shapes={"tokens": 64})["state"] == "done"


def test_compile_workers_stand_still_while_the_cpu_is_timed(node, toy):
    node.config["compile_workers"] = 1
    other = node.add_op("other", device="gpu")
    other.script(hold={"do": "compile"})
    toy.script(hold={"do": "measure"})
    node.set_gpus(Gpu("GPU-a"))
    node.start().submit("other")
    worker = eventually(lambda: other.requests("compile"))[0]["pid"]
    job = node.submit()
    eventually(lambda: process_state(worker) == "T", "the worker to stop")
    toy.script(hold=None)
    node.wait(job)
    eventually(lambda: process_state(worker) in ("R", "S"), "the worker to go on")
