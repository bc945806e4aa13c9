"""GPUs that a client keeps for measurements of its own."""

import tempfile
from pathlib import Path

import pytest
from harness import Daemon, Gpu, RpcError, eventually, waiting_for
from test_daemon_contract import validate
from tunectl_harness import Tunectl
from users import User, needs_root


@pytest.fixture
def toy(node):
    node.set_gpus(Gpu("GPU-a"))
    return node.add_op(device="gpu")


def held(client, number, **options):
    def renew():
        state = client.call("renew", reservation=number, **options)
        validate("socket", "renew_result", state)
        return state["gpus"] and state

    return eventually(renew, "the reservation")


def reserve(client, **options):
    number = client.call("reserve", **options)["reservation"]
    held(client, number)
    return number


def waits_for(daemon, number, words):
    eventually(lambda: words in (daemon.call("renew", reservation=number)["waiting_for"] or ""))


def test_jobs_wait_until_it_is_released(daemon, toy):
    number = reserve(daemon)
    jobs = [
        daemon.submit(share=True),
        daemon.call("request", op="toy", shape={}, values=[4])["job"],
    ]
    for job in jobs:
        daemon.wait(job, waiting_for("a reservation"))
    assert not toy.requests()
    validate("socket", "release_result", daemon.call("release", reservation=number))
    assert {job["state"] for job in daemon.settle()} == {"done"}
    with pytest.raises(RpcError, match="has ended"):
        daemon.call("renew", reservation=number)


def test_one_that_is_not_renewed_lapses(daemon):
    reserve(daemon)
    assert daemon.tune()["state"] == "done"


def test_a_sweep_gives_way_and_then_goes_on(daemon, toy):
    toy.script(hold={"do": "measure"})
    job = daemon.submit(shapes={"tokens": [1, 2, 4, 8]})
    eventually(lambda: toy.requests("measure"))
    number = daemon.call("reserve")["reservation"]
    waits_for(daemon, number, "a job")
    toy.script(hold=None)
    held(daemon, number)
    daemon.wait(job, waiting_for("a reservation"))
    daemon.call("release", reservation=number)
    assert daemon.wait(job)["state"] == "done"


def test_it_waits_for_other_processes_and_reservations(node):
    node.set_gpus(Gpu("GPU-a", pids=(1,)))
    daemon = node.start()
    first = daemon.call("reserve")["reservation"]
    waits_for(daemon, first, "another process")
    second = reserve(daemon, share=True)
    daemon.set_gpus(Gpu("GPU-a"))
    waits_for(daemon, first, "another reservation")
    daemon.call("release", reservation=second)
    assert held(daemon, first)["target"] == "Toy"


def test_its_users_job_runs_beside_the_processes_that_started_there(daemon):
    number = reserve(daemon)
    daemon.set_gpus(Gpu("GPU-a", pids=(1,)))
    eventually(lambda: held(daemon, number) and daemon.call("status")["devices"][0]["busy"])
    job = daemon.call("request", op="toy", shape={}, values=[4])["job"]
    eventually(
        lambda: (
            held(daemon, number, tuning=True) and daemon.call("watch", job=job)["state"] == "done"
        )
    )


def test_it_keeps_other_daemons_away(daemon):
    number = reserve(daemon)
    with tempfile.TemporaryDirectory(prefix="gt-") as folder:
        other = Daemon(Path(folder))
        other.env = daemon.env
        other.add_op(device="gpu")
        other.start()
        try:
            held(daemon, number)
            job = other.submit()
            other.wait(job, waiting_for("another gputuned"))
            daemon.call("release", reservation=number)
            assert other.wait(job)["state"] == "done"
        finally:
            other.stop()


@needs_root
def test_it_belongs_to_its_user(daemon):
    alice, bob = User(daemon, 61001), User(daemon, 61002)
    number = reserve(alice)
    with pytest.raises(RpcError, match="a reservation already"):
        alice.call("reserve")
    for method in "renew", "release":
        with pytest.raises(RpcError, match="another user's"):
            bob.call(method, reservation=number)
    held(alice, number, tuning=True)
    theirs, own = (
        user.call("request", op="toy", shape={}, values=[tokens])["job"]
        for user, tokens in [(bob, 4), (alice, 8)]
    )
    eventually(
        lambda: (
            held(alice, number, tuning=True) and daemon.call("watch", job=own)["state"] == "done"
        )
    )
    assert "a reservation" in daemon.call("watch", job=theirs)["waiting_for"]


def test_a_result_needs_its_setup_and_has_a_limit(daemon):
    setup = {"model": "m", "engine": "e", "target": "t"}
    with pytest.raises(RpcError, match="needs"):
        daemon.call("compare", result={"loads": []})
    with pytest.raises(RpcError, match="32 KiB"):
        daemon.call("compare", result={"setup": setup, "loads": ["x" * 40000]})


def test_no_stored_result_breaks_the_report(daemon):
    setup = {"model": "<script>", "engine": "e", "target": "t"}
    for value in 1e308, 1.79e308, 1e-320, 0, -5, None, "x", [1], {"stock": 1}:
        rate = {"stock": value, "gputune": value, "speedup": value}
        loads = [{"name": f"{value}", "tokens_per_s": rate}, {"tokens_per_s": value}, value]
        for _ in range(2):
            daemon.call("compare", result={"setup": setup | {"gpus": value}, "loads": loads})
    page = Tunectl(daemon).text("report")
    assert page.endswith("</html>\n")
    assert "<script>" not in page
