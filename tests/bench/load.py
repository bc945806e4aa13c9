"""Times `status` beside 1,000 clients and a job, and refusals. Exits 1 if the goal is missed."""

import contextlib
import json
import multiprocessing
import resource
import selectors
import statistics
import sys
import time

from daemon_bench import RpcError, peak_mib, save, seconds, temporary_daemon

CLIENTS = 1000
SAMPLES = 600
PAUSE_S = 0.003
LIST = b'{"jsonrpc":"2.0","id":1,"method":"list"}\n'


def idle(_clients, _job, stop):
    stop.wait()


def sending(data):
    def behave(clients, _job, stop):
        for client in clients:
            client.socket.setblocking(False)
            with contextlib.suppress(BlockingIOError, ConnectionError):
                client.socket.sendall(data)
        stop.wait()

    return behave


def watching(clients, job, stop):
    with selectors.DefaultSelector() as selector:
        for client in clients:
            client.send("watch", job=job)
            selector.register(client.socket, selectors.EVENT_READ, client)
        while not stop.is_set():
            for key, _ in selector.select(0.1):
                key.data.send("watch", job=job, after=key.data.receive()["result"]["revision"])


def polling(clients, _job, stop):
    start = time.monotonic()
    turn = 0
    while not stop.wait(start + turn / len(clients) - time.monotonic()):
        clients[turn % len(clients)].call("status")
        turn += 1


CROWDS = {
    "are idle": idle,
    "stall in a 200 kB request": sending(b" " * 200_000),
    "ask without ever reading": sending(LIST * 1000),
    "watch the job": watching,
    "each ask once a second": polling,
}


def crowd(daemon, behave, job, ready, stop):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(daemon.connect()) for _ in range(CLIENTS)]
        ready.set()
        behave(clients, job, stop)


def status_us(daemon):
    """The median and the 99th percentile, each call on a new connection, as tunectl makes it."""
    times = []
    for _ in range(SAMPLES):
        time.sleep(PAUSE_S)
        times.append(seconds(daemon.call, "status") * 1e6)
    return statistics.median(times), statistics.quantiles(times, n=100)[98]


def status_beside(daemon, behave):
    job = daemon.submit("cpu_gemm", {"m": list(range(64, 320)), "n": 256, "k": 256})
    daemon.wait(job, lambda job: job["trials"] > 0)
    context = multiprocessing.get_context("fork")
    ready, stop = context.Event(), context.Event()
    others = context.Process(target=crowd, args=(daemon, behave, job, ready, stop))
    others.start()
    try:
        if not ready.wait(60):
            sys.exit("the clients did not connect")
        figures = status_us(daemon)
    finally:
        stop.set()
        others.join()
    if others.exitcode != 0 or daemon.call("watch", job=job)["state"] != "running":
        sys.exit("the clients or the job ended too soon")
    return figures


def refusal_ms(daemon, method, **params):
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    with daemon.connect() as client:
        start = time.perf_counter()
        client.socket.sendall(line + b"\n")
        refusal = RpcError(client.receive()["error"])
        return (time.perf_counter() - start) * 1e3, refusal.message


def print_refusals(daemon):
    most = {axis: list(range(1, 17)) for axis in "mnk"}
    for method, params in [
        ("status", {"long": "x" * 2**21}),
        ("status", {"deep": json.loads("[" * 200 + "]" * 200)}),
        ("tune", {"op": "cpu_gemm", "shapes": {axis: list(range(1, 4000)) for axis in "mnk"}}),
        ("tune", {"op": "cpu_gemm", "shapes": [most] * 4000}),
        ("import", {"rows": [{}] * 50_001}),
    ]:
        ms, message = min(refusal_ms(daemon, method, **params) for _ in range(3))
        print(f"{ms:8.1f} ms  {message}")


def main():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * CLIENTS), hard))
    rows = [("clients", "idle_us", "idle_p99_us", "loaded_us", "loaded_p99_us", "peak_mib")]
    met = True
    print(f"{'status beside 1,000 clients that':34}{'median':>21}{'99th percentile':>26}")
    for name, behave in CROWDS.items():
        with temporary_daemon() as daemon:
            alone, alone_p99 = status_us(daemon.start())
            loaded, p99 = status_beside(daemon, behave)
            peak = peak_mib(daemon)
        met &= loaded <= 10 * alone
        rows.append((name, alone, alone_p99, loaded, p99, peak))
        print(
            f"{name:30}{alone:6.0f} ->{loaded:6.0f} us {loaded / alone:4.1f}x"
            f"{alone_p99:8.0f} ->{p99:6.0f} us {p99 / alone_p99:4.1f}x{peak:6.1f} MiB"
        )
    with temporary_daemon() as daemon:
        print_refusals(daemon.start())
    print("Goal (a median within 10x of idle):", "met" if met else "MISSED")
    save("load", rows)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
