"""gemm_add through the CUDA runner, whose check compares every output."""

import random

import pytest
from cuda_runner import Runner, compile_all, failures
from gemm_cases import (
    BENCHMARK_SIZES,
    DTYPES,
    HOPPER_CONFIGS,
    PORTABLE_CONFIGS,
    cublaslt_config,
    gemm_shape,
)

# batch, m, n, k
SMALL_SIZES = [
    (1, 1, 4, 16),
    (3, 5, 36, 48),
    (1, 129, 260, 144),
    (2, 255, 508, 400),
    (300, 17, 68, 272),  # several tiles for each block, with fewer steps than pieces of C
]
LARGE_SIZES = [
    (1, 4099, 4100, 1040),
    (1, 3, 100004, 80),
    (1, 70001, 12, 208),
    (2, 33, 132, 1 << 20),
    (70000, 2, 8, 32),
]


def is_large(batch, m, n, k):
    """A and B have two bytes an element; C, D and the reference have four."""
    return batch * (2 * k * (m + n) + 12 * m * n) > 5 << 30


def name_of(sizes):
    return "x".join(map(str, sizes))


@pytest.fixture(scope="module")
def configs(gpu, cache):
    """Those that this GPU can run, compiled."""
    usable = PORTABLE_CONFIGS | (HOPPER_CONFIGS if gpu["arch"] == "sm_90a" else {})
    pairs = [(gemm_shape(1, 1, 4, 4096, d), config) for d in DTYPES for config in usable.values()]
    compile_all(cache, gpu["arch"], pairs, "gemm_add")
    return usable


@pytest.fixture(scope="module")
def runner(cache):
    with Runner(cache) as process:
        process.hello("gemm_add")
        yield process


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("sizes", SMALL_SIZES + LARGE_SIZES, ids=name_of)
def test_every_variant_matches_the_reference(runner, configs, sizes, dtype):
    assert failures(runner, gemm_shape(*sizes, dtype), configs) == {}


def test_seeded_random_shapes(runner, configs):
    draw = random.Random(11).randint
    for dtype in DTYPES * 50:
        k = (16 if dtype == "int8" else 8) * draw(1, 4 ** draw(1, 4))
        sizes = draw(1, 3 ** draw(0, 3)), draw(1, 7 ** draw(1, 4)), 4 * draw(1, 5 ** draw(1, 4)), k
        assert failures(runner, gemm_shape(*sizes, dtype), configs) == {}, (sizes, dtype)


def test_c_is_read_before_its_stage_is_loaded_again(runner, configs):
    """With a k this short, most of the next load is zeros, which land at once."""
    runner.must("prepare", shape=gemm_shape(21, 478, 1724, 80, "int8"))
    for config in [*configs.values()] * 200:
        runner.must("check", config=config)


def prepare_or_skip(runner, shape):
    reply = runner.ask("prepare", shape=shape)
    if reply.get("why") == "memory":
        pytest.skip(reply["message"])
    assert reply["ok"], reply
    return reply


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "sizes",
    [pytest.param(s, marks=[pytest.mark.large] * is_large(*s)) for s in BENCHMARK_SIZES],
    ids=name_of,
)
def test_the_default_is_right_for_the_benchmark_shapes(runner, sizes, dtype):
    runner.must("check", config=prepare_or_skip(runner, gemm_shape(*sizes, dtype))["default"])


@pytest.mark.parametrize(
    "sizes", [(1, 46400, 46400, 16), (1, 270000, 8, 16384), (33, 8, 8192, 16384)], ids="dab"
)
@pytest.mark.large
def test_offsets_past_32_bits(runner, configs, sizes):
    shape = gemm_shape(*sizes, "int8")
    prepare_or_skip(runner, shape)
    assert failures(runner, shape, {n: c for n, c in configs.items() if c["split_k"] == 1}) == {}


@pytest.mark.parametrize("dtype", DTYPES)
def test_cublaslt_is_offered_and_agrees_with_the_reference(runner, dtype):
    if "cuBLASLt" not in runner.hello("gemm_add")["toolchain"]:
        pytest.skip("no cuBLASLt")
    shape = gemm_shape(3, 77, 528, 1040, dtype)
    assert cublaslt_config(1) in runner.must("prepare", shape=shape)["seeds"]
    assert failures(runner, shape, {rank: cublaslt_config(rank) for rank in (1, 2, 8)}) == {}


@pytest.mark.parametrize("library", ["off", "libm.so.6", "/missing.so"])
def test_everything_else_works_without_cublaslt(cache, monkeypatch, library):
    monkeypatch.setenv("GPUTUNE_CUBLASLT", library)
    with Runner(cache) as runner:
        assert "cuBLASLt" not in runner.hello("gemm_add")["toolchain"]
        prepared = runner.must("prepare", shape=gemm_shape(1, 64, 64, 64))
        assert all(seed["kernel"] != "cublaslt" for seed in prepared["seeds"])
        refusal = runner.ask("check", config=cublaslt_config(1))
        assert refusal["why"] == "invalid"
        assert "needs cuBLASLt" in refusal["message"]
        runner.must("check", config=prepared["default"])


@pytest.mark.parametrize("dtype", ["bf16", "int8"])
@pytest.mark.usefixtures("idle_gpu")
def test_samples_are_never_faster_than_the_hardware(runner, dtype):
    prepared = runner.must("prepare", shape=gemm_shape(1, 4096, 4096, 4096, dtype))
    reply = runner.must("measure", configs=[prepared["default"]] * 5)
    assert min(reply["time_us"]) > prepared["floor_us"]


def test_memcheck_is_clean(memcheck, configs):
    shapes = [gemm_shape(*sizes, DTYPES[i % 3]) for i, sizes in enumerate(SMALL_SIZES)]
    memcheck("gemm_add", shapes, configs)
