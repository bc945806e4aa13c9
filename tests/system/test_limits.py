"""The stated limits, and clients that stall, never read or vanish."""

import contextlib
import json
import os
import re
import select
import signal
import socket
import time

import pytest
from harness import BAD_INPUT, PATIENCE_S, ROOT, Gpu, RpcError, eventually
from users import User, needs_root

MIB = 2**20
ROW = {"op": "toy", "target": "Far", "config": {"a": 1, "b": 1}}


def open_sockets(daemon):
    folder = f"/proc/{daemon.process.pid}/fd"
    count = 0
    for name in os.listdir(folder):
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(f"{folder}/{name}").startswith("socket:")
    return count


def hung_up(client, wait_s=0):
    watch = select.poll()
    watch.register(client.socket, select.POLLHUP)
    return bool(watch.poll(wait_s * 1000))


def ask_for_long_reply(client):
    """About 1 MiB, as the id comes back: more than the socket buffers."""
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        client.send("status", id="x" * (MIB - 100))


def send_half_a_request(client):
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        client.socket.sendall(b" " * (MIB - 100) + b"{")


def test_the_manual_has_every_numeric_setting_with_its_default():
    source = (ROOT / "daemon/base/settings.c").read_text()
    manual = (ROOT / "docs/operators/access.md").read_text()
    settings = re.findall(r'\{"(\w+)", AT\(\w+\), \d+, (\d+)( \* MILLION)?,', source)
    assert len(settings) == source.count('", AT(')
    for name, default, millions in settings:
        if name != "compile_workers":
            value = int(default) * (10**6 if millions else 1)
            assert re.search(rf"\| {value:,}\b[^|]*\| `{name}`", manual), name


def test_nesting_is_taken_to_its_limit_and_no_further(daemon):
    def nested(levels):
        return json.loads('{"a":' * levels + "1" + "}" * levels)

    row = ROW | {"shape": {"tokens": 1}}
    assert daemon.call("import", source="s", rows=[row | {"provenance": nested(60)}])["rows"] == 1
    with pytest.raises(RpcError, match="more than 64 levels"):
        daemon.call("import", source="s", rows=[row | {"provenance": nested(61)}])


def test_shapes_are_taken_to_their_limit_and_a_huge_product_is_not_spelt_out(daemon):
    def dry_run(shapes):
        return daemon.call("tune", op="cpu_gemm", shapes=shapes, dry_run=True)["shapes"]

    most = {axis: list(range(1, 17)) for axis in "mnk"}
    assert len(dry_run(most)) == 4096
    for shapes in (
        [most, {"m": 17, "n": 1, "k": 1}],
        {axis: list(range(1, 4001)) for axis in "mnk"},
        [most] * 4000,
    ):
        with pytest.raises(RpcError, match="4096") as refusal:
            dry_run(shapes)
        assert refusal.value.code == BAD_INPUT


def test_an_import_with_too_many_rows_is_refused_before_any_is_read(daemon):
    part = [{"op": "no such op"}] * 10_000
    upload = None
    for _ in range(5):
        upload = daemon.call("import", rows=part, more=True, upload=upload)["upload"]
    with pytest.raises(RpcError, match="at most 50000 rows"):
        daemon.call("import", rows=part[:1], upload=upload)
    assert daemon.call("export") == []


@pytest.mark.parametrize("stall", [send_half_a_request, ask_for_long_reply])
def test_a_stalled_client_is_dropped_and_an_idle_or_waiting_one_is_not(node, toy, stall):
    node.config["stall_timeout"] = 1
    node.start().call("pause")
    job = node.submit()
    revision = node.call("watch", job=job)["revision"]
    with node.connect() as idle, node.connect() as waiting, node.connect() as stalled:
        idle.call("status")
        waiting.send("watch", job=job, after=revision, timeout=60)
        stall(stalled)
        assert hung_up(stalled, PATIENCE_S)
        assert idle.call("resume") == {"paused": False}
        assert waiting.receive()["result"]["id"] == job


def test_a_slow_client_that_keeps_going_is_not_dropped(node):
    node.config["stall_timeout"] = 3
    with node.start().connect() as slow:
        for _ in range(40):
            slow.socket.sendall(b" ")
            assert not hung_up(slow, wait_s=0.1)
        assert slow.call("jobs") == []


def test_a_crowd_that_waits_for_the_driver_is_all_answered(node):
    node.set_gpus(Gpu("GPU-a"))
    node.start()
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(node.connect()) for _ in range(50)]
        node.process.send_signal(signal.SIGSTOP)
        try:
            for client in crowd:
                client.send("status")
            node.set_gpus(Gpu("GPU-a", free=1))
            time.sleep(1.6)  # so that the last reading is out of date
        finally:
            node.process.send_signal(signal.SIGCONT)
        assert {client.receive()["result"]["devices"][0]["free_bytes"] for client in crowd} == {1}


@needs_root
@pytest.mark.parametrize("stall", [send_half_a_request, ask_for_long_reply])
def test_stalled_clients_hold_a_bounded_amount_and_only_their_own_user_notices(daemon, stall):
    alice, bob = User(daemon, 61001), User(daemon, 61002)
    large = "x" * 500_000

    def answers(user):
        with user.connect() as client, contextlib.suppress(ConnectionError):
            client.send("status", id=large)
            return "result" in client.receive()

    def holds_its_mib(client):
        if not select.select([client.socket], [], [], 0)[0]:
            return True
        with contextlib.suppress(ConnectionResetError):
            start = client.socket.recv(2 * MIB, socket.MSG_PEEK)
            return not hung_up(client) and b"\n" not in start

    with contextlib.ExitStack() as stack:
        bystander = stack.enter_context(bob.connect())
        stall(bystander)
        crowd = [stack.enter_context(alice.connect()) for _ in range(60)]
        for client in crowd:
            stall(client)
        eventually(lambda: sum(map(holds_its_mib, crowd)) <= 17)
        assert answers(bob)
        assert alice.call("jobs") == []
        eventually(lambda: answers(alice))
        assert not hung_up(bystander)


def test_watchers_that_vanish_free_their_connections_at_once(daemon):
    daemon.call("pause")
    job = daemon.submit()
    revision = daemon.call("watch", job=job)["revision"]
    with daemon.connect() as patient:
        patient.send("watch", job=job, after=revision, timeout=60)
        patient.socket.shutdown(socket.SHUT_WR)
        for _ in range(100):
            with daemon.connect() as gone:
                gone.send("watch", job=job, after=revision, timeout=60)
        daemon.call("status")
        eventually(lambda: open_sockets(daemon) < 10)
        daemon.call("resume")
        assert patient.receive()["result"]["revision"] > revision


def test_every_notification_of_a_client_that_has_left_is_carried_out(daemon):
    with daemon.connect() as client:
        client.socket.sendall(b'{"jsonrpc":"2.0","method":"status"}\n' * 1001)
        client.socket.sendall(b'{"jsonrpc":"2.0","method":"pause"}')
    eventually(lambda: daemon.call("status")["paused"])


def test_a_job_finishes_among_many_clients_and_every_watcher_hears(daemon, toy):
    toy.script(hold={"do": "prepare"})
    job = daemon.submit()
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(daemon.connect()) for _ in range(600)]
        for client in crowd[:200]:
            client.socket.sendall(b'{"jsonrpc":"2.0",')
        for client in crowd[200:400]:
            client.socket.sendall(b'{"jsonrpc":"2.0","id":1,"method":"list"}\n' * 20)
        revision = daemon.call("watch", job=job)["revision"]
        for client in crowd[400:]:
            client.send("watch", job=job, after=revision, timeout=60)
        toy.script(hold=None)
        assert daemon.wait(job)["state"] == "done"
        assert all(client.receive()["result"]["revision"] > revision for client in crowd[400:])
