"""Records today's formats and headers in a new folder here, for test_releases.py to hold to.

Usage: python3 tests/releases/record.py NAME
"""

import json
import lzma
import re
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "system"))

from harness import ROOT, Daemon  # noqa: E402

HEADERS = ("client/include/gputune.h", "kernels/launch/gputune_kernels.h")
QUESTIONS = [
    ("list", {}),
    ("watch", {"job": 1}),
    ("get", {"op": "toy", "shape": {"tokens": 9}}),
    ("history", {"op": "toy", "shape": {"tokens": 16}}),
]


def without_comments(source):
    bare = re.sub(r" */\*.*?\*/", "", source, flags=re.S)
    return re.sub(r"\n{3,}", "\n\n", bare).lstrip()


def make_history(daemon):
    """Winners of every origin, a failed trial, a second duel, a bench and a cancelled job."""
    op = daemon.add_op()
    op.script(faults=[{"do": "check", "config": {"a": 2, "b": 1}, "fault": "wrong"}])
    daemon.start().tune(shapes={"tokens": [1, 16]})
    op.script(best={"a": 4, "b": 3})
    daemon.tune()
    op.script(best={"a": 1, "b": 1})
    daemon.tune(shapes={"tokens": 64})
    daemon.call("pin", op="toy", shape={"tokens": 1})
    row = {"op": "toy", "target": "Other", "shape": {"tokens": 4}, "config": {"a": 2, "b": 3}}
    daemon.call("import", source="elsewhere", rows=[row | {"provenance": {"note": "ünïcode"}}])
    daemon.wait(daemon.call("bench", op="toy", tag="nightly", target="Toy")["job"])
    daemon.call("pause")
    daemon.call("cancel", job=daemon.submit(shapes={"tokens": 256}))
    daemon.call("resume")


def record(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory(prefix="gt-", dir="/tmp") as scratch:
        daemon = Daemon(Path(scratch))
        try:
            make_history(daemon)
            answers = [
                [method, params, daemon.call(method, **params)] for method, params in QUESTIONS
            ]
        finally:
            daemon.stop()
        for path in (daemon.state / "gputune.db", *daemon.socket.parent.glob("*.snapshot.*")):
            (folder / f"{path.name}.xz").write_bytes(lzma.compress(path.read_bytes()))
    (folder / "answers.json").write_text("[\n" + ",\n".join(map(json.dumps, answers)) + "\n]\n")
    for header in map(ROOT.joinpath, HEADERS):
        (folder / header.name).write_text(without_comments(header.read_text()))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    record(HERE / sys.argv[1])
