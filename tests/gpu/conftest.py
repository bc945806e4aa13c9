"""Every test here needs a GPU, and says so where there is none."""

import pytest
from cuda_runner import BUILD, PROGRAM, Runner


@pytest.fixture(scope="session")
def cache():
    return BUILD / "kernel-cache"


@pytest.fixture(scope="session", autouse=True)
def gpu(cache):
    """The runner's reply to hello."""
    if not PROGRAM.exists():
        pytest.skip("no CUDA toolkit")
    with Runner(cache) as runner:
        reply = runner.ask("hello", protocol=1, op="fused_moe")
    if not reply["ok"]:
        pytest.skip(f"no GPU: {reply['message']}")
    return reply
