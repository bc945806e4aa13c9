"""Fixtures for tests that start a real gputuned, from $GPUTUNE_BUILD or ./build."""

import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Daemon  # noqa: E402

# A background job starts with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
