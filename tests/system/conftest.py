"""Fixtures for tests that start a real gputuned, from $GPUTUNE_BUILD or ./build."""

import tempfile
from pathlib import Path

import pytest
from harness import Daemon
from made_up_tables import write_tables
from samples import sample


@pytest.fixture
def node():
    """A daemon that is not started yet. If it runs at the end, it must stop cleanly."""
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="gt-") as folder:
        daemon = Daemon(Path(folder))
        yield daemon
        if daemon.process:
            daemon.stop()


@pytest.fixture
def toy(node):
    """The stand-in op `toy`. No config may be measured before it has passed check."""
    op = node.add_op()
    yield op
    assert not op.requests("violation")


@pytest.fixture
def daemon(node, toy):
    """A running daemon with the built-in ops and `toy`."""
    return node.start()


@pytest.fixture(params=["made-up", "published"])
def tables_of(request, tmp_path):
    """Gives a folder of an engine's tables."""
    if request.param == "published":
        return lambda engine: sample(f"formats/{engine}")
    return lambda engine: write_tables(tmp_path / engine, engine)
