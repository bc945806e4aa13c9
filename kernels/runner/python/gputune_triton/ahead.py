"""For a runner that the daemon has started ahead of its job (docs/authors/runners.md)."""

import fcntl
import os
import select
from collections.abc import Generator
from pathlib import Path

POLL_S = 0.02


def workers() -> int:
    """How many processes all such runners may keep busy together. 0 if the job has begun."""
    return int(os.environ.get("GPUTUNE_AHEAD") or 0)


def _input_within(seconds: float) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def turns() -> Generator[None, None, None]:
    """Yields whenever a worker is free, until a request comes. A child that is forked before the
    next turn inherits the worker's lock, and so holds it until it ends, however it does."""
    folder = Path(os.environ["GPUTUNE_CACHE_DIR"], "workers")
    folder.mkdir(exist_ok=True)
    while not _input_within(0):
        for number in range(workers()):
            with open(folder / str(number), "w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield
                break
        else:
            _input_within(POLL_S)
