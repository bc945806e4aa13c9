"""The daemon that start-up talks to: the node's, or else a private one."""

import contextlib
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gputune._programs import environment, program
from gputune.client import Client
from gputune.errors import Error, JobFailedError, NoDaemonError, TimedOutError

ANSWER_S = 5
START_S = 15
STOP_S = 5
QUEUED_S = 10  # a job that finds no GPU in this time lacks memory there, or is blocked


class Daemon:
    def __init__(self, client: Client, *, private: bool) -> None:
        self.client, self._private = client, private
        self.takes_imports: bool = self.call("status")["caller"]["operator"]
        # The link beside a private daemon's socket ends with it.
        self.cache_dir = os.path.realpath(client.cache_dir)

    def call(self, method: str, **params: object) -> Any:
        return self.client.call(method, params, ANSWER_S)

    def tune(
        self,
        op: str,
        shape: Mapping[str, object],
        sizes: Sequence[int],
        target: str,
        budget_s: float,
        deadline: float,
    ) -> None:
        """Raises unless all got tuned. Either way, the job no longer holds the GPU."""
        if self._private:  # it has only the engine's own GPU, and need not wait for the engine
            shapes = {**shape, "tokens": list(sizes)}
            job = self.call("tune", op=op, shapes=shapes, budget=budget_s, share=True)["job"]
        else:
            asked = {"shape": shape, "values": list(sizes), "target": target}
            job = self.call("request", op=op, budget=budget_s, **asked)["job"]
        if job is None:
            return
        try:
            self._wait(job, deadline)
        except TimedOutError:
            # A paused job goes on from there at the next start.
            self.call("pause") if self._private else self.call("cancel", job=job)
            raise

    def _wait(self, job: int, deadline: float) -> None:
        seen, ran_at = self.call("watch", job=job), time.monotonic()
        while seen["state"] in ("queued", "running"):
            now = time.monotonic()
            ran_at = now if seen["state"] == "running" else ran_at
            if seen["state"] == "queued" and (now > deadline or now > ran_at + QUEUED_S):
                raise TimedOutError(f"job {job} waits for {seen['waiting_for'] or 'a GPU'}")
            if now > deadline:
                raise TimedOutError(f"job {job} needs more time than GPUTUNE_WAIT allows")
            seen = self.call("watch", job=job, after=seen["revision"], timeout=0.5)
        if seen["state"] != "done":
            raise JobFailedError(f"job {job} {seen['state']}: {seen['error'] or 'by an operator'}")


def state_dir() -> Path:
    if chosen := os.environ.get("GPUTUNE_STATE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gputune")


def private_cache_dir() -> str:
    return str(state_dir() / "cache")


def of_node() -> Daemon | None:
    try:
        return Daemon(Client(), private=False)
    except (NoDaemonError, TimedOutError):
        return None


@contextlib.contextmanager
def private(state_dir: Path, gpu_uuid: str) -> Iterator[Daemon]:
    """It ends with the block, or with this process however that ends."""
    with tempfile.TemporaryDirectory(prefix="gputune-") as scratch:
        command = [program("gputuned"), "--private", "--state-dir", str(state_dir)]
        errors = Path(scratch, "stderr")
        with errors.open("w") as stderr:
            process = subprocess.Popen(
                [*command, "--gpus", gpu_uuid],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=environment() | {"TMPDIR": scratch},  # for its socket, even if it is killed
            )
        assert process.stdin and process.stdout
        try:
            announcement = select.poll()
            announcement.register(process.stdout)
            socket = process.stdout.readline() if announcement.poll(START_S * 1000) else b""
            if not socket:
                why = errors.read_text(errors="replace").strip() or "it gave no reason"
                raise Error(f"the private daemon did not start: {why}")
            yield Daemon(Client(os.fsdecode(socket.rstrip(b"\n"))), private=True)
        finally:
            process.stdin.close()
            process.stdout.close()
            try:
                process.wait(STOP_S)
            except subprocess.TimeoutExpired:
                process.kill()
