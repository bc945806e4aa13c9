"""Lets a server's ranks agree: the first to arrive decides, and the others take its decision.

They meet in the state folder. A collective would hang the server if one rank lacked the plug-in.
"""

import contextlib
import fcntl
import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gputune.errors import TimedOutError

KEEP_S = 24 * 3600


@contextlib.contextmanager
def turn(state_dir: Path, deadline: float) -> Iterator[None]:
    """Also keeps two servers that start together from meeting in one private daemon's state."""
    state_dir.mkdir(parents=True, exist_ok=True)
    with (state_dir / "engines.lock").open("a") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimedOutError(f"another process is still tuning in {state_dir}") from None
                time.sleep(0.02)
        yield


class Decision:
    """What was decided about `subject` in this launch of a server. Use it within a `turn`."""

    def __init__(self, state_dir: Path, launch: str, subject: object) -> None:
        digest = hashlib.sha256(repr((launch, subject)).encode()).hexdigest()[:32]
        self._path = state_dir / "launches" / f"{digest}.json"

    def read(self) -> Any:
        return json.loads(self._path.read_text()) if self._path.exists() else None

    def write(self, decision: object) -> None:
        self._path.parent.mkdir(exist_ok=True)
        for old in self._path.parent.iterdir():
            if old.stat().st_mtime < time.time() - KEEP_S:
                old.unlink()
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps(decision))
        draft.replace(self._path)
