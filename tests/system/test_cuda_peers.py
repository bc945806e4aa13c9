"""The CUDA runner on one GPU and on several, through standin/cuda_driver.c."""

import pytest
from cuda_runner import BUILD, Runner, moe_shape
from ep_cases import ep_shape

PROGRAM = BUILD / "tests/bin/standin-gpus-runner"
pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="no CUDA toolkit")


def prepare(runner, ranks, topology="p2p", op="ep_combine"):
    runner.hello(op)
    return runner.ask("prepare", shape=ep_shape(16, 64, 8, 2, ranks, topology))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def test_a_sample_is_the_slowest_of_the_shapes_gpus(cache):
    with Runner(cache, program=PROGRAM) as runner:
        for topology, time_us in ("p2p", 2000), ("loopback", 1000), ("p2p", 2000):
            config = prepare(runner, 4, topology)["default"]
            assert runner.must("measure", configs=[config] * 20)["time_us"] == [time_us] * 20


def test_a_dispatch_that_delivers_nothing_is_wrong(cache):
    with Runner(cache, program=PROGRAM) as runner:
        reply = runner.ask("check", config=prepare(runner, 4, op="ep_dispatch")["default"])
    assert reply["why"] == "wrong"
    assert "rank 0 received -1 rows" in reply["message"]


def test_missing_and_unreachable_gpus_are_named(cache, monkeypatch):
    monkeypatch.setenv("STANDIN_NO_PEERS", "1")
    with Runner(cache, program=PROGRAM) as runner:
        assert "needs 8 GPUs, and the runner has 4" in prepare(runner, 8)["message"]
        assert "GPU 0 cannot reach the memory of GPU 1" in prepare(runner, 2)["message"]
        assert prepare(runner, 2, "loopback")["ok"]


@pytest.mark.parametrize("axes", [{}, {"quant": "fp8_tensor", "global_experts": 16, "bias": 1}])
def test_the_moe_reference_and_default_build_and_launch(cache, axes):
    with Runner(cache, program=PROGRAM) as runner:
        runner.hello()
        for tokens in 1, 40:
            prepared = runner.must("prepare", shape=moe_shape(tokens, 8, 2, 256, 128, **axes))
            assert runner.ask("check", config=prepared["default"]) == {"ok": True}
