"""Fixtures for tests of the installed product. It is installed from $GPUTUNE_BUILD or ./build."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD
from sandbox import Sandbox, need


def open_folder():
    folder = tempfile.TemporaryDirectory(prefix="gt-")
    Path(folder.name).chmod(0o755)
    return folder


@pytest.fixture(scope="session")
def prefix():
    with open_folder() as folder:
        prefix = Path(folder, "opt")
        subprocess.run(
            [shutil.which("cmake"), "--install", BUILD, "--prefix", prefix],
            check=True,
            stdout=subprocess.DEVNULL,
            umask=0o022,
        )
        yield prefix


@pytest.fixture
def bare():
    """A sandbox without gputune."""
    need("unshare", "nsenter")
    with open_folder() as folder:
        sandbox = Sandbox(Path(folder))
        yield sandbox
        sandbox.close()


@pytest.fixture
def box(bare, prefix):
    """A sandbox with the installed programs on its PATH."""
    bare.use_prefix(prefix)
    return bare
