"""attention through the CUDA runner, whose check covers ordinary and large logits."""

import random

import pytest
from attention_cases import HOPPER_CONFIGS, PORTABLE_CONFIGS, attention_shape
from cuda_runner import Runner, compile_all, failures

DTYPES = {64: "fp16", 128: "bf16"}  # test_attention_torch.py has the other two pairs
# batch, heads, seq, kv_heads, kv_seq
SMALL_SIZES = [
    (1, 1, 1, 1, 1),
    (1, 2, 3, 2, 5),
    (2, 12, 1, 3, 130),  # a group's heads become rows
    (1, 3, 129, 1, 127),
    (2, 4, 321, 2, 65),  # under a causal mask, whole tiles see no key
    (3, 50, 385, 10, 0),  # several tiles for each block
]
LARGE_SIZES = [
    (1, 300, 1, 1, 5000),
    (700, 9, 17, 3, 0),
    (5, 23, 1153, 23, 0),
    (1, 2, 200, 2, 70001),
    (1, 8, 9001, 4, 0),
]


def shape_of(sizes, head_dim, causal):
    batch, heads, seq, kv_heads, kv_seq = sizes
    return attention_shape(batch, heads, seq, head_dim, causal, DTYPES[head_dim], kv_seq, kv_heads)


@pytest.fixture(scope="module")
def configs(gpu, cache):
    """By head_dim, those that this GPU can run, compiled."""
    hopper = HOPPER_CONFIGS if gpu["arch"] == "sm_90a" else {}
    usable = {d: hopper.get(d, {}) | PORTABLE_CONFIGS[d] for d in DTYPES}
    pairs = [(shape_of(SMALL_SIZES[0], d, 0), c) for d in DTYPES for c in usable[d].values()]
    compile_all(cache, gpu["arch"], pairs, "attention")
    return usable


@pytest.fixture(scope="module")
def runner(cache):
    with Runner(cache) as process:
        process.hello("attention")
        yield process


@pytest.mark.parametrize("causal", [0, 1], ids=["full", "causal"])
@pytest.mark.parametrize("head_dim", DTYPES)
@pytest.mark.parametrize("sizes", SMALL_SIZES + LARGE_SIZES, ids=lambda s: "-".join(map(str, s)))
def test_every_variant_matches_the_reference(runner, configs, sizes, head_dim, causal):
    assert failures(runner, shape_of(sizes, head_dim, causal), configs[head_dim]) == {}


def test_seeded_random_shapes(runner, configs):
    draw = random.Random(7).randint
    for _ in range(120):
        kv_heads, head_dim = draw(1, 9), 64 * draw(1, 2)
        seq, kv_seq = draw(1, 6 ** draw(1, 4)), draw(0, 1) * draw(1, 6 ** draw(1, 4))
        sizes = draw(1, 6), kv_heads * draw(1, 5), seq, kv_heads, kv_seq
        shape = shape_of(sizes, head_dim, draw(0, 1))
        assert failures(runner, shape, configs[head_dim]) == {}, shape


@pytest.mark.large
def test_offsets_past_32_bits(runner, configs):
    shape = shape_of((1100, 16, 3, 16, 1030), 128, 1)
    if runner.ask("prepare", shape=shape).get("why") == "memory":
        pytest.skip("this needs 10 GiB of GPU memory")
    assert failures(runner, shape, configs[128]) == {}


@pytest.mark.usefixtures("idle_gpu")
def test_causal_work_counts_half_and_is_never_faster_than_the_hardware(runner):
    prepared = runner.must("prepare", shape=attention_shape(2, 8, 2048, 128, 1, "bf16"))
    assert prepared["flops"] == 4 * 2 * 8 * 2048**2 * 128 / 2
    reply = runner.must("measure", configs=[prepared["default"]] * 5)
    assert min(reply["time_us"]) > prepared["floor_us"]


@pytest.mark.parametrize("head_dim", DTYPES)
def test_memcheck_is_clean(memcheck, configs, head_dim):
    shapes = [shape_of(sizes, head_dim, i % 3 > 0) for i, sizes in enumerate(SMALL_SIZES)]
    memcheck("attention", shapes, configs[head_dim])
