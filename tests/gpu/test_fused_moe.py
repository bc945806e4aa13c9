"""fused_moe through the CUDA runner, whose check covers even and skewed routing."""

import random

import pytest
from cuda_runner import HOPPER_CONFIGS, PORTABLE_CONFIGS, Runner, compile_all, failures, moe_shape

CONFIGS = HOPPER_CONFIGS | PORTABLE_CONFIGS
SMALL_SHAPES = [
    moe_shape(1, 1, 1, 8, 8),
    moe_shape(1, 8, 2, 512, 256),
    moe_shape(37, 5, 3, 200, 72),
    moe_shape(128, 8, 2, 328, 136),  # the most slots that are sorted inline
    moe_shape(257, 3, 1, 328, 136),  # one more
    moe_shape(100, 4, 1, 72, 64),
    moe_shape(300, 6, 2, 264, 64, "fp16"),
    moe_shape(700, 70, 9, 256, 192, "fp16"),
]
LARGE_SHAPES = [
    moe_shape(3, 1024, 32, 128, 64),
    moe_shape(9001, 2, 2, 1096, 1000),
    moe_shape(333, 32, 4, 2880, 2880, "fp16"),
    moe_shape(2048, 128, 8, 2048, 768),
]


@pytest.fixture(scope="module")
def configs(gpu, cache):
    """Those that this GPU can run, compiled."""
    usable = CONFIGS if gpu["arch"] == "sm_90a" else PORTABLE_CONFIGS
    shapes = [moe_shape(1, 8, 2, 8, 8), moe_shape(1, 8, 8, 8, 8, "fp16")]
    compile_all(cache, gpu["arch"], [(s, c) for s in shapes for c in usable.values()])
    return usable


@pytest.fixture(scope="module")
def runner(cache):
    with Runner(cache) as process:
        process.hello()
        yield process


@pytest.mark.parametrize(
    "shape", SMALL_SHAPES + LARGE_SHAPES, ids=lambda s: "-".join(map(str, s.values()))
)
def test_every_variant_matches_the_reference(runner, configs, shape):
    assert failures(runner, shape, configs) == {}


def test_seeded_random_shapes(runner, configs):
    draw = random.Random(2).randint
    for _ in range(40):
        experts = draw(1, 40)
        tokens, topk = draw(1, 4 ** draw(1, 6)), draw(1, min(experts, 8))
        shape = moe_shape(tokens, experts, topk, 8 * draw(4, 150), 8 * draw(4, 100))
        assert failures(runner, shape, configs) == {}, shape


@pytest.mark.parametrize("regime", ["rested", "sustained"])
@pytest.mark.usefixtures("idle_gpu")
def test_samples_are_never_faster_than_the_hardware(runner, regime):
    prepared = runner.must("prepare", shape=moe_shape(16, 8, 2, 4096, 512), regime=regime)
    reply = runner.must("measure", configs=[prepared["default"]] * 20)
    assert len(reply["time_us"]) == len(reply["clock_mhz"]) == 20
    assert min(reply["time_us"]) > prepared["floor_us"]
    assert all(100 < clock < 4000 for clock in reply["clock_mhz"])


def test_a_shape_too_large_is_refused_and_the_runner_goes_on(runner, configs):
    reply = runner.ask("prepare", shape=moe_shape(1, 1024, 1, 65536, 65536))
    assert reply["why"] == "memory"
    assert "GiB are free" in reply["message"]
    assert failures(runner, SMALL_SHAPES[1], configs) == {}


def test_memcheck_is_clean(memcheck, configs):
    memcheck("fused_moe", SMALL_SHAPES, configs)
