"""How long SIGTERM takes to end the daemon and its runners, at work and with a store that hangs."""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "system"))

from harness import Daemon, Gpu, eventually

DEVICES = 8
REPEATS = 3
LIMIT_S = 2


def seconds_to_stop(store_hangs):
    with tempfile.TemporaryDirectory(prefix="gt-") as folder:
        daemon = Daemon(Path(folder))
        daemon.set_gpus(*(Gpu(f"GPU-{i}") for i in range(DEVICES)))
        op = daemon.add_op(device="gpu")
        op.script(sample_s=0.01)
        with closing(sqlite3.connect(daemon.start().state / "gputune.db")) as db:
            try:
                daemon.submit(shapes={"tokens": list(range(1, 65))})
                eventually(lambda: len({r["gpus"] for r in op.requests("measure")}) == DEVICES)
                if store_hangs:
                    db.execute("BEGIN IMMEDIATE")
                    time.sleep(0.5)
            finally:
                start = time.monotonic()
                daemon.stop()
            eventually(lambda: not op.live_pids(), "the runners to end")
            return time.monotonic() - start


def main():
    worst = 0
    for store_hangs, name in ((False, f"{DEVICES} runners at work"), (True, "the store hangs too")):
        seconds = max(seconds_to_stop(store_hangs) for _ in range(REPEATS))
        print(f"{name}: {seconds:.2f} s, the slowest of {REPEATS}")
        worst = max(worst, seconds)
    return 0 if worst <= LIMIT_S else 1


if __name__ == "__main__":
    sys.exit(main())
