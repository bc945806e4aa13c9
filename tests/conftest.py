"""What holds for every folder of tests."""

import os
import signal
import sys

import pytest

pytest.register_assert_rewrite("harness", "sandbox", "wheels")

# A background job starts with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests run side by side, where torch's threads would only spin while they wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption(
        "--without-torch",
        action="store_true",
        help="skip the tests that need torch or Triton, which try Python code only",
    )


def pytest_configure(config):
    if config.getoption("--without-torch"):
        sys.modules.update(torch=None, triton=None, transformers=None)
