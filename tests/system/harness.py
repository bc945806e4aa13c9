"""Real daemons, a raw client, and stand-ins for a runner and for the GPUs. See conftest.py."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUTUNE_BUILD", ROOT / "build")).resolve()
PATIENCE_S = 60
BAD_INPUT, FAILED, NO_WINNER = -32602, 1, 3
GIB = 2**30


def eventually(probe, what="the condition"):
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def waiting_for(words):
    """For `Daemon.wait`."""
    return lambda job: words in (job["waiting_for"] or "")


def process_state(pid):
    """As ps shows it, such as S or T. None once the process has ended."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in "ZX" else state


def replace_text(path, text):
    """Readers see the old text or the new, never a part."""
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    draft.replace(path)


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]
        self.message = error["message"]


class Client(contextlib.AbstractContextManager):
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_S)
        self.lines = self.socket.makefile("rb")
        try:
            self.socket.connect(str(path))
        except OSError:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.lines.close()
        self.socket.close()

    def send(self, method, id=1, **params):
        request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        self.socket.sendall(json.dumps(request).encode() + b"\n")

    def receive(self):
        return json.loads(self.lines.readline())

    def call(self, method, **params):
        self.send(method, **params)
        reply = self.receive()
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]


class StandinOp:
    """An op folder whose runner is standin/runner.py, which documents the script."""

    def __init__(self, ops_dir, name="toy", **manifest):
        self.name = name
        self.folder = ops_dir / name
        self.folder.mkdir(parents=True)
        self.manifest = {
            "name": name,
            "runner": [sys.executable, "-S", str(Path(__file__).parent / "standin/runner.py")],
            "device": "cpu",
            "shape": {
                "tokens": {"match": "ceil", "sweep": [1, 16]},
                "hidden": {"default": 64},
                "dtype": {"values": ["bf16", "fp16"], "default": "bf16"},
            },
            "params": {"a": {"values": [1, 2, 3, 4]}, "b": {"values": [1, 2, 3]}},
            "constraints": ["hidden % 8 == 0"],
        } | manifest
        (self.folder / "op.json").write_text(json.dumps(self.manifest))
        self.plan = {"target": "Toy", "kernel": "k1", "toolchain": "t1"}
        self.script(default={"a": 1, "b": 1}, best={"a": 3, "b": 2})

    def script(self, **changes):
        """Changes the runner's behaviour, at once. None removes an entry."""
        self.plan = {k: v for k, v in (self.plan | changes).items() if v is not None}
        replace_text(self.folder / "script.json", json.dumps(self.plan))

    def requests(self, verb=None):
        """What runners have received, each with its `pid`, its `gpus` and the shape it was `at`."""
        path = self.folder / "requests.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [entry for entry in map(json.loads, lines) if verb in (None, entry["do"])]

    def live_pids(self):
        return {pid for pid in {entry["pid"] for entry in self.requests()} if process_state(pid)}


@dataclass
class Gpu:
    uuid: str
    name: str = "Toy"
    total: int = 80 * GIB
    free: int = 80 * GIB
    pids: tuple = ()  # or words as standin/nvml.c describes them


class Daemon:
    """A gputuned with its own folders. It sees only the GPUs given to `set_gpus`."""

    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        self.socket = folder / "run/socket"
        self.ops_dir = folder / "ops"
        self.ops_dir.mkdir()
        self.process = None
        self.config = {"compile_workers": 0}
        self.env = os.environ | {
            "LD_LIBRARY_PATH": str(BUILD / "tests/standin"),
            "STANDIN_GPUS": str(folder / "gpus"),
            "GPUTUNE_LOCK_DIR": str(folder),
        }
        self.env.pop("CUDA_VISIBLE_DEVICES", None)

    def add_op(self, name="toy", **manifest):
        """Call it before `start`."""
        return StandinOp(self.ops_dir, name, **manifest)

    def set_gpus(self, *gpus):
        """Each is a Gpu, "lost" or "hidden"."""
        rows = [
            [g] if isinstance(g, str) else [g.uuid, g.name, g.total, g.free, *g.pids] for g in gpus
        ]
        replace_text(self.folder / "gpus", "".join(",".join(map(str, r)) + "\n" for r in rows))

    def command(self, *flags):
        config = self.folder / "config.json"
        config.write_text(json.dumps(self.config))
        places = ["--state-dir", self.state, "--socket", self.socket, "--ops", self.ops_dir]
        return [BUILD / "bin/gputuned", *places, "--config", config, *flags]

    def start(self, *flags):
        with open(self.folder / "stderr", "a") as stderr:
            self.process = subprocess.Popen(
                self.command(*flags), env=self.env, stdin=subprocess.DEVNULL, stderr=stderr
            )
        eventually(self._answers, "the daemon to start")
        return self

    def _answers(self):
        assert self.process.poll() is None, self.stderr()
        # A killed daemon's child keeps its socket open until it has become the runner.
        with contextlib.suppress(FileNotFoundError, ConnectionError):
            return self.call("status")

    def refusal(self, *flags):
        """Runs a daemon that is expected not to start."""
        return subprocess.run(
            self.command(*flags), env=self.env, capture_output=True, text=True, timeout=PATIENCE_S
        )

    def stderr(self):
        return (self.folder / "stderr").read_text()

    def stop(self, how=signal.SIGTERM):
        process, self.process = self.process, None
        process.send_signal(how)
        try:
            status = process.wait(PATIENCE_S)
        finally:
            process.kill()
        assert status == (-how if how == signal.SIGKILL else 0), self.stderr()

    def connect(self):
        return Client(self.socket)

    def call(self, method, **params):
        with self.connect() as client:
            return client.call(method, **params)

    def submit(self, op="toy", shapes=None, **options):
        return self.call("tune", op=op, shapes=shapes or {"tokens": 16}, **options)["job"]

    def wait(self, job, until=lambda job: job["state"] in ("done", "failed", "cancelled")):
        """Long-polls the job, by default to its end, and returns it."""
        deadline = time.monotonic() + 5 * PATIENCE_S
        seen = self.call("watch", job=job)
        while not until(seen):
            assert seen["state"] in ("queued", "running"), seen
            assert time.monotonic() < deadline, seen
            seen = self.call("watch", job=job, after=seen["revision"])
        return seen

    def tune(self, op="toy", shapes=None, **options):
        return self.wait(self.submit(op, shapes, **options))

    def get(self, op="toy", **shape):
        return self.call("get", op=op, shape=shape)

    def history(self, op="toy", **shape):
        return self.call("history", op=op, shape=shape, changes=True)

    def settle(self):
        """Waits until no job is pending, and returns them all."""
        while pending := [j for j in self.call("jobs") if j["state"] in ("queued", "running")]:
            self.wait(pending[0]["id"])
        return self.call("jobs")

    def query(self, sql):
        with contextlib.closing(sqlite3.connect(self.state / "gputune.db")) as db:
            return db.execute(sql).fetchall()

    def stored_trials(self):
        """The shape and config ids of each trial in the database, oldest first."""
        return self.query("SELECT shape, config FROM trials ORDER BY rowid")
