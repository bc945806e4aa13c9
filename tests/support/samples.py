"""Files that other projects published. They stay outside the repository."""

import os
from pathlib import Path

VARIABLE = "GPUTUNE_TEST_SAMPLES"


def find_sample(name):
    path = Path(os.environ.get(VARIABLE, ""), name).absolute()
    return path if os.environ.get(VARIABLE) and path.exists() else None


def sample(name):
    import pytest  # benchmarks use this module too

    return find_sample(name) or pytest.skip(f"no third-party samples in ${VARIABLE}")
