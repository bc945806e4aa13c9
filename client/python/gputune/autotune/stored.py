"""The winners in a state folder that no daemon is serving, such as one of `tunectl --local`."""

import fcntl
import os
import subprocess
from pathlib import Path

from gputune._programs import environment, program
from gputune.client import Client
from gputune.errors import NoDaemonError


def state_folder() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("GPUTUNE_STATE_DIR") or Path(cache, "gputune"))


def stored_winners(folder: Path) -> Client | None:
    """A private daemon publishes them and ends. Its snapshot stays mapped in this process."""
    if not (folder / "gputune.db").exists():
        return None
    command = [program("gputuned"), "--private", "--state-dir", str(folder)]
    pipe = subprocess.PIPE
    # Ranks take turns, as the folder admits one daemon at a time.
    with open(folder / "readers.lock", "a") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment()
        ) as daemon:
            assert daemon.stdout
            socket = os.fsdecode(daemon.stdout.readline().rstrip(b"\n"))
            client = Client(socket) if socket else None
            complaint = daemon.communicate()[1].decode(errors="replace").strip()
    if client is None:
        raise NoDaemonError(f"cannot read the winners in {folder}: {complaint}")
    return client
