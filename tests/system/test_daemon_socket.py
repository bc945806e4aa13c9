"""JSON-RPC framing, and bad input."""

import json
import socket

import pytest
from harness import BAD_INPUT, RpcError

STATUS = b'{"jsonrpc":"2.0","id":7,"method":"status"}'


@pytest.mark.parametrize(
    ("op", "shapes", "options", "words"),
    [
        ("tpy", {"tokens": 1}, {}, ["tpy", "toy", "cpu_gemm"]),
        ("toy", {"tokns": 1}, {}, ["tokns", "tokens", "hidden"]),
        ("cpu_gemm", {"m": 1, "n": 8}, {}, ["missing", "k"]),
        ("toy", {"tokens": 1, "TOKENS": 2}, {}, ["tokens"]),
        ("toy", {"tokens": 0}, {}, ["tokens", "0"]),
        ("toy", {"tokens": [4, -1]}, {}, ["tokens", "-1"]),
        ("toy", {"tokens": 2**63}, {}, ["tokens"]),
        ("toy", {"tokens": "99999999999999999999"}, {}, ["tokens"]),
        ("toy", {"tokens": 1.5}, {}, ["tokens"]),
        ("toy", {"tokens": []}, {}, ["tokens"]),
        ("toy", {"dtype": "int3"}, {}, ["int3", "bf16", "fp16"]),
        ("toy", {"hidden": [64, 65]}, {}, ["hidden % 8 == 0"]),
        ("cpu_gemm", {"m": 1, "n": 2**24, "k": 2**24}, {}, ["memory"]),
        ("cpu_gemm", {"m": 2**62, "n": 2**62, "k": 2**62}, {}, ["memory"]),
        ("toy", {"tokens": list(range(1, 5000))}, {}, ["4096"]),
        ("toy", [], {}, ["1 to 4096"]),
        ("toy", [3], {}, ["object"]),
        ("toy", "tokens=1", {}, ["shapes", "object"]),
        ("toy", None, {}, ["needs", "shapes"]),
        ("toy", {"tokens": 1}, {"trials": 0}, ["trials", "from 1"]),
        ("toy", {"tokens": 1}, {"budget": -1}, ["budget", "seconds"]),
        ("toy", {"tokens": 1}, {"share": "yes"}, ["share", "true or false"]),
        ("toy", {"tokens": 1}, {"trails": 3}, ["trails", "trials"]),
    ],
)
def test_a_bad_tune_request_names_its_cause_and_queues_nothing(daemon, op, shapes, options, words):
    for dry_run in (False, True):
        with pytest.raises(RpcError) as refusal:
            daemon.call("tune", op=op, shapes=shapes, dry_run=dry_run, **options)
        assert refusal.value.code == BAD_INPUT
        assert all(word in refusal.value.message for word in words), refusal.value.message
    assert daemon.call("jobs") == []


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("get", {"op": "nope", "shape": {}}),
        ("get", {"op": "toy", "shape": {}}),
        ("get", {"op": "toy", "shape": {"tokens": 1}, "target": "x" * 300}),
        ("history", {"op": "toy", "shape": {"tokens": 0}}),
        ("list", {"op": "nope"}),
        ("ops", {"op": "nope"}),
        ("watch", {"job": 99}),
        ("cancel", {"job": 99}),
        ("cancel", {"job": 0.5}),
        ("status", {"verbose": True}),
    ],
)
def test_other_methods_refuse_bad_input(daemon, method, params):
    with pytest.raises(RpcError) as refusal:
        daemon.call(method, **params)
    assert refusal.value.code == BAD_INPUT


def test_a_dry_run_only_lists(daemon, toy):
    shapes = [{"hidden": 8}, {"hidden": 8, "tokens": [16, 2**53 + 1]}]
    assert daemon.call("tune", op="toy", shapes=shapes, dry_run=True) == {
        "shapes": [{"tokens": t, "hidden": 8, "dtype": "bf16"} for t in (1, 16, 2**53 + 1)],
        "skipped": [],
    }
    assert (daemon.call("jobs"), toy.requests()) == ([], [])


def test_a_flawed_line_gets_one_error_and_the_connection_goes_on(daemon):
    flaws = {
        b"{": -32700,
        b"\xff\xfe\x00": -32700,
        b"[" * 5000: -32700,
        b'{"jsonrpc":"2.0","id":1,"method":"get","params":{"op":"a","op":"b"}}': -32700,
        b"[" + STATUS + b"]": -32600,
        b'{"id":1,"method":"status"}': -32600,
        b'{"jsonrpc":"2.0","id":{},"method":"status"}': -32600,
        b'{"jsonrpc":"2.0","id":1}': -32600,
        b'{"jsonrpc":"2.0","id":1,"method":"stats"}': -32601,
        b'{"jsonrpc":"2.0","id":1,"method":"get","params":["toy"]}': BAD_INPUT,
        STATUS.ljust(2**20 + 1): -32600,
        b"x" * 5 * 2**20: -32600,
    }
    with daemon.connect() as client:
        for line, code in flaws.items():
            client.socket.sendall(line + b"\n")
            assert client.receive()["error"]["code"] == code, line[:80]
        client.socket.sendall(STATUS.ljust(2**20) + b"\n")
        assert client.receive()["result"]["pid"] == daemon.process.pid


def test_ids_come_back_in_order_and_notifications_get_no_reply(daemon):
    ids = [0, "a", None, 2**63 - 1, -1.5]
    with daemon.connect() as client:
        client.socket.sendall(b'\r\n{"jsonrpc":"2.0","method":"pause"}\r\n')
        client.socket.sendall(b'{"jsonrpc":"2.0","method":"nonsense"}\n')
        for index, id in enumerate(ids):
            client.send(["list", "status"][index % 2], id=id)
        replies = [client.receive() for _ in ids]
    assert [reply["id"] for reply in replies] == ids
    assert replies[1]["result"]["paused"]


def test_a_request_in_pieces_is_answered_after_the_client_has_stopped_sending(daemon):
    with daemon.connect() as client:
        for byte in STATUS:
            client.socket.sendall(bytes([byte]))
        client.socket.shutdown(socket.SHUT_WR)
        assert client.receive()["id"] == 7
        assert client.lines.readline() == b""


def test_a_client_that_never_reads_is_held_back_and_loses_nothing(daemon):
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "status"}).encode() + b"\n"
    with daemon.connect() as client:
        client.socket.settimeout(0.5)
        sent = 0
        with pytest.raises(TimeoutError):
            for _ in range(10_000):
                client.socket.sendall(line * 50)
                sent += 50
        assert daemon.call("jobs") == []
        client.socket.settimeout(60)
        assert all("result" in client.receive() for _ in range(sent))


def test_watch_times_out_and_outlives_its_client(daemon):
    daemon.call("pause")
    job = daemon.submit()
    revision = daemon.call("watch", job=job)["revision"]
    assert daemon.call("watch", job=job, after=revision, timeout=0.05)["revision"] == revision
    with daemon.connect() as gone:
        gone.send("watch", job=job, after=revision)
    with daemon.connect() as client:
        client.send("watch", job=job, after=revision, timeout=60)
        daemon.call("resume")
        assert client.receive()["result"]["revision"] > revision
