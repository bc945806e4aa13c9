"""Every test here needs a GPU, and says so where there is none."""

import shutil

import pytest
from cuda_runner import BUILD, PROGRAM, Runner, failures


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


@pytest.fixture
def memcheck(cache, tmp_path):
    """Checks every config at every shape under compute-sanitizer."""
    tool = shutil.which("compute-sanitizer")
    if not tool:
        pytest.skip("no compute-sanitizer")

    def check(op, shapes, configs, folder=None):
        log = tmp_path / "memcheck.log"
        with Runner(cache, [tool, "--tool=memcheck", f"--log-file={log}"], folder) as checked:
            checked.hello(op)
            # Growing sizes give each shape fresh, exact buffers where it matters most.
            found = [failures(checked, shape, configs) for shape in shapes]
        assert "ERROR SUMMARY: 0 errors" in log.read_text(), log.read_text()[:3000]
        assert not any(found)

    return check


@pytest.fixture
def idle_gpu():
    """./dev gpu-test runs a test that takes this with no other beside it."""


def starting_order(item):
    if "idle_gpu" in item.fixturenames:
        # torch leaves a context in this process, and a job without --share would wait for it.
        return 1 if hasattr(item.module, "torch") else 0
    if item.get_closest_marker("slow"):
        return 2
    return 3 if "memcheck" in item.fixturenames else 4


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "idle_gpu" in item.fixturenames:
            item.add_marker("alone")
        elif item.get_closest_marker("large"):
            item.add_marker(pytest.mark.xdist_group("large"))
    items.sort(key=starting_order)


@pytest.fixture
def hopper(gpu):
    if gpu["arch"] != "sm_90a":
        pytest.skip("needs Hopper")
