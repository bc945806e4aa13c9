"""Jobs that outrun the store, and requests beside a store that is busy."""

import contextlib
import signal
import sqlite3
import time

import pytest
from harness import eventually
from test_new_axes import look_up

SHAPES = 200


@contextlib.contextmanager
def writes_blocked(daemon):
    """The daemon waits 5 s for the lock before a write fails."""
    with contextlib.closing(sqlite3.connect(daemon.state / "gputune.db", timeout=60)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def stored_shapes(daemon):
    return daemon.query("SELECT count(*) FROM job_results WHERE shape_index >= 0")[0][0]


def test_the_tuner_waits_for_the_store_and_counts_only_what_is_stored(daemon, toy):
    toy.script(hold={"do": "prepare"})
    job = daemon.submit(shapes={"tokens": list(range(1, SHAPES + 1))}, trials=1)
    eventually(lambda: toy.requests("prepare"))
    with writes_blocked(daemon):
        toy.script(hold=None)
        eventually(lambda: toy.requests("measure"))
        time.sleep(1)  # in which a tuner that did not wait would get far
        assert daemon.call("watch", job=job)["shapes_done"] == 0
        assert len({request["at"]["tokens"] for request in toy.requests("measure")}) <= 48


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_shape_that_was_called_done_survives_a_stop(daemon, how):
    job = daemon.submit(shapes={"tokens": list(range(1, SHAPES + 1))}, trials=1)
    told = daemon.wait(job, lambda job: job["shapes_done"] >= 20)["shapes_done"]
    daemon.stop(how)
    assert stored_shapes(daemon) >= told


def test_a_large_table_is_published_during_its_job_and_whole_at_its_end(daemon, toy):
    rows = [
        {"op": "toy", "target": "Toy", "shape": {"tokens": tokens}, "config": {"a": 1, "b": 1}}
        for tokens in range(1, 1001)
    ]
    daemon.tune(shapes={"tokens": 2000})
    daemon.call("import", source="table", rows=rows)
    first, second = {"tokens": [*range(1, 17)]}, {"tokens": 1, "hidden": 8}
    toy.script(hold={"shape": {"hidden": 8}})
    job = daemon.submit(shapes=[first, second])
    eventually(lambda: look_up(daemon, "", 16) == "a=3 b=2")
    daemon.call("cancel", job=job)
    daemon.tune(shapes={"tokens": 500})
    assert look_up(daemon, "", 500) == "a=3 b=2"


def test_get_does_not_wait_for_an_import(daemon):
    daemon.tune()
    row = {"op": "toy", "target": "Toy", "shape": {"tokens": 4}, "config": {"a": 2, "b": 2}}
    with daemon.connect() as importer:
        with writes_blocked(daemon):
            importer.send("import", source="table", rows=[row])
            for _ in range(20):
                assert daemon.get(tokens=4)["origin"] == "tuned"
        assert importer.receive()["result"]["served"] == 1
    assert daemon.get(tokens=4)["origin"] == "imported"
