"""ep_dispatch and ep_combine through the CUDA runner, which checks even and skewed routing."""

import random

import pytest
from cuda_runner import BUILD, Runner, compile_all, failures
from ep_cases import VARIANTS, configs_for, ep_config, ep_shape

# tokens, hidden, experts, topk, ep_size
SMALL_SIZES = [
    (1, 32, 2, 1, 2),
    (3, 96, 8, 8, 8),  # every token goes everywhere
    (33, 2080, 12, 3, 4),
    (70, 4128, 64, 32, 8),
]
LARGE_SIZES = [(1025, 160, 256, 1, 8), (5000, 64, 6, 2, 2), (128, 7168, 256, 8, 8)]


@pytest.fixture(scope="module", autouse=True)
def compiled(gpu, cache):
    for op, axes in [VARIANTS[name] for name in ("dispatch_bf16", "combine_bf16", "combine_fp8")]:
        shapes = [ep_shape(1, 32, 8, 1, ranks, **axes) for ranks in (2, 4, 8)]
        pairs = {
            (s["ep_size"], c["unroll"]): (s, c) for s in shapes for c in configs_for(op, s).values()
        }
        compile_all(cache, gpu["arch"], pairs.values(), op)


@pytest.fixture(scope="module")
def runner(cache):
    with Runner(cache) as process:
        yield process


def check_all(runner, op, shape):
    runner.hello(op)
    return failures(runner, shape, configs_for(op, shape))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("sizes", SMALL_SIZES + LARGE_SIZES, ids=lambda s: "-".join(map(str, s)))
def test_every_config_matches_the_reference(runner, variant, sizes):
    op, axes = VARIANTS[variant]
    assert check_all(runner, op, ep_shape(*sizes, **axes)) == {}


def test_seeded_random_shapes(runner):
    dice = random.Random(8)
    for _ in range(30):
        ranks, (op, axes) = dice.choice([2, 4, 8]), dice.choice(list(VARIANTS.values()))
        experts = ranks * dice.randint(1, 20)
        tokens, hidden = dice.randint(1, 6 ** dice.randint(1, 3)), 32 * dice.randint(1, 80)
        shape = ep_shape(tokens, hidden, experts, dice.randint(1, min(experts, 9)), ranks, **axes)
        assert check_all(runner, op, shape) == {}, shape


@pytest.mark.parametrize("op", ["ep_dispatch", "ep_combine"])
@pytest.mark.large
def test_offsets_past_32_bits(runner, op):
    runner.hello(op)
    prepared = runner.ask("prepare", shape=ep_shape(17000, 65536, 2, 2, 2))
    if prepared.get("why") == "memory":
        pytest.skip("this needs 34 GiB of GPU memory")
    for config in prepared["default"], prepared["seeds"][-1]:
        runner.must("check", config=config)


@pytest.mark.parametrize("op", ["ep_dispatch", "ep_combine"])
@pytest.mark.usefixtures("idle_gpu")
def test_bytes_count_each_token_and_each_copy_once(runner, op):
    runner.hello(op)
    prepared = runner.must("prepare", shape=ep_shape(1024, 4096, 4, 4, 4))
    assert prepared["bytes"] == 4 * 1024 * (1 + 4) * 2 * 4096
    reply = runner.must("measure", configs=[prepared["default"]] * 5)
    assert min(reply["time_us"]) > 0.7 * prepared["floor_us"]  # L2 keeps the last writes


@pytest.mark.usefixtures("idle_gpu")
def test_the_runners_p2p_code_on_a_stream_for_each_rank(cache, monkeypatch):
    # Streams that shared a hardware queue would wait for each other.
    monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    with Runner(cache, program=BUILD / "tests/bin/one-gpu-peers-runner") as runner:
        for ranks, (op, axes) in zip((8, 2, 4, 8, 4), VARIANTS.values(), strict=True):
            runner.hello(op)
            runner.must("prepare", shape=ep_shape(100, 1024, 32, 4, ranks, "p2p", **axes))
            transfers = ["push", "push" if axes else "pull"] if op == "ep_combine" else [None]
            configs = [ep_config(8, 4, 2, transfer) for transfer in transfers]
            times = runner.must("measure", configs=3 * configs)["time_us"]
            assert len(times) == 3 * len(configs) and min(times) > 0


@pytest.mark.parametrize("variant", ["dispatch_fp4", "combine_bf16", "combine_fp8"])
def test_memcheck_is_clean(memcheck, variant):
    op, axes = VARIANTS[variant]
    shapes = [ep_shape(*sizes, **axes) for sizes in ((1, 32, 8, 1, 8), (35, 1056, 24, 5, 8))]
    memcheck(op, shapes, configs_for(op, shapes[0]))
