"""Tuning that applications ask for, through libgputune and a real daemon."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import binding  # noqa: F401
import pytest
from harness import BUILD, PATIENCE_S, ROOT, eventually
from library_harness import run, skip_if_sanitized

import gputune

BEST = {"a": 3, "b": 2}
RANK = """
import gputune
table = gputune.Client().bind("toy")
job = table.tune([1, 16])
print(job.id, flush=True)
job.wait(60)
print(dict(table.lookup(16)))
"""


@pytest.fixture(autouse=True)
def loadable():
    skip_if_sanitized()


def table_of(daemon, shape="", **flags):
    return gputune.Client(daemon.socket, **flags).bind("toy", shape)


def asked_values(daemon, count):
    """The values of `count` requests, once they have arrived."""

    def arrived():
        requests = daemon.call("status")["requests"]
        return sum(request["count"] for request in requests) >= count and requests

    return sorted(v for r in eventually(arrived) for v in r["shapes"]["tokens"] * r["count"])


def test_the_second_start_has_nothing_to_wait_for(daemon):
    table = table_of(daemon, "DTYPE=half tokens=5")
    table.tune().wait(PATIENCE_S)
    assert [table.lookup(value).bucket for value in (1, 2)] == [1, 16]
    assert table.lookup(16) == BEST
    again = table.tune([16, 1])
    again.wait(0)
    assert again.id == 0
    assert daemon.wait(table.tune([16, 64]).id)["shapes_total"] == 1


def test_eight_ranks_cause_one_job_and_status_names_them(daemon):
    daemon.call("pause")
    env = os.environ | {
        "GPUTUNE_SOCKET": str(daemon.socket),
        "PYTHONPATH": str(ROOT / "client/python"),
    }
    command = [sys.executable, "-S", "-c", RANK]
    ranks = [subprocess.Popen(command, env=env, stdout=-1, text=True) for _ in range(8)]
    assert {rank.stdout.readline() for rank in ranks} == {"1\n"}
    daemon.call("resume")
    assert {rank.communicate(timeout=PATIENCE_S)[0] for rank in ranks} == {f"{BEST}\n"}

    (job,), (request,) = daemon.call("jobs"), daemon.call("status")["requests"]
    assert request["shapes"] == {"tokens": [1, 16], "hidden": 64, "dtype": "bf16"}
    for entry in (job, request):
        assert {requester["pid"] for requester in entry["asked_by"]} == {rank.pid for rank in ranks}
    shown = " ".join(run(BUILD / "bin/tunectl", "status", env=env).stdout.split())
    assert "Asked toy dtype=bf16 hidden=64 tokens=1,16 " in shown
    assert all(f"(pid {rank.pid}, uid {os.getuid()})" in shown for rank in ranks)


def test_wait_says_what_holds_the_job_up_and_how_it_ended(daemon, toy):
    daemon.call("pause")
    job = table_of(daemon).tune([4])
    with pytest.raises(TimeoutError, match="job 1 is queued, waiting for tunectl resume"):
        job.wait(1)
    daemon.call("cancel", job=job.id)
    with pytest.raises(gputune.JobFailedError, match="cancelled"):
        job.wait()
    daemon.call("resume")
    toy.script(faults=[{"do": "prepare", "fault": "memory"}])
    with pytest.raises(gputune.JobFailedError, match="scripted memory"):
        table_of(daemon).tune([4]).wait()


def test_a_wait_outlives_a_restart(daemon):
    daemon.call("pause")
    table = table_of(daemon)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(table.tune([4]).wait, PATIENCE_S)
        daemon.stop(signal.SIGKILL)
        daemon.start()
        waiting.result()
    assert table.lookup(4) == BEST


@pytest.mark.parametrize(
    ("shape", "values", "cause"),
    [
        ("hiden=8", [1], "hidden"),
        ("hidden=9", [1], "hidden % 8"),
        ("", [0], "tokens"),
        ("", range(1, 66), "at most 64"),
    ],
)
def test_bad_requests_name_the_cause(daemon, shape, values, cause):
    with pytest.raises(gputune.Error, match=cause):
        table_of(daemon, shape).tune(values)
    assert daemon.call("jobs") == []


def test_names_that_need_escapes_arrive_whole(daemon):
    with pytest.raises(gputune.RefusedError, match=r'no"\\op'):
        gputune.Client(daemon.socket).bind('no"\\op').tune()


def test_misses_ask_once_for_each_power_of_two(daemon):
    daemon.call("pause")
    assert table_of(daemon).lookup(999) is None
    table = table_of(daemon, tune_misses=True)
    table.explain(999)
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(table.lookup, [*range(-2, 17), 2**63 - 1] * 50))
    assert asked_values(daemon, 5) == [1, 2, 4, 8, 16]
    daemon.call("resume")
    for job in daemon.call("jobs"):
        daemon.wait(job["id"])
    assert table.lookup(3) == BEST
    assert table.lookup(3).bucket == 4


def test_hits_ask_only_if_distant_and_told_to(daemon):
    daemon.tune(shapes={"tokens": 1000})
    assert table_of(daemon, tune_misses=True).lookup(3).bucket == 1000
    table = table_of(daemon, tune_distant=True)
    assert [bool(table.lookup(value)) for value in (513, 5000, 7, 8)] == [True, False, True, True]
    assert asked_values(daemon, 1) == [8]


def test_a_miss_is_asked_again_when_a_daemon_appears(node, toy):
    table = table_of(node, tune_misses=True)
    assert table.lookup(3) is None
    node.start()
    assert eventually(lambda: table.lookup(3)) == BEST


def test_a_flood_of_misses_is_bounded_and_does_not_wait_for_a_frozen_daemon(daemon):
    client = gputune.Client(daemon.socket, tune_misses=True)
    tables = [client.bind("absent", {"n": n}) for n in range(100)]

    def flood():
        assert not any(table.lookup(2**power) for table in tables for power in range(20))

    def received():
        return sum(request["count"] for request in daemon.call("status")["requests"])

    daemon.process.send_signal(signal.SIGSTOP)
    try:
        flood()
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    eventually(lambda: flood() or received() >= 256)
    second = int(daemon.call("status")["uptime_s"])
    eventually(lambda: flood() or daemon.call("status")["uptime_s"] > second + 2)
    assert received() == 256


def test_the_example_in_the_manual_works(daemon):
    manual = (ROOT / "docs/applications/python.md").read_text()
    script = manual.split("```python\n")[1].split("```")[0]
    env = {"GPUTUNE_SOCKET": str(daemon.socket), "PYTHONPATH": str(ROOT / "client/python")}
    result = run(sys.executable, "-S", "-c", script, env=os.environ | env)
    config = daemon.get("cpu_gemm", m=16, n=128, k=128)["config"]
    assert result.stdout == f"16 {config}\n", result.stderr
