"""attention's kernels through NVRTC, which needs the toolkit but no GPU."""

import pytest
from attention_cases import HOPPER_CONFIGS, PORTABLE_CONFIGS, attention_shape, mma, wgmma
from cuda_runner import PROGRAM, compile_all, opcodes

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="no CUDA toolkit")

SHAPE = attention_shape(2, 16, 1024, 128, 1)
REGISTER_HGMMA_OPCODE = 0xDF0  # with its left operand in registers
LOCAL_STORE_OPCODE = 0x387


def compile_one(cache, config, arch="sm_90a", **axes):
    return compile_all(cache, arch, [(SHAPE | axes, config)], "attention")[0]


def compile_samples(cache, arch, configs):
    """Gives the opcodes that each kernel uses."""
    pairs = [
        (SHAPE | {"head_dim": head_dim, "dtype": dtype}, config)
        for head_dim, dtype in ((64, "bf16"), (128, "fp16"))
        for config in configs[head_dim].values()
    ]
    assert compile_all(cache, arch, pairs, "attention") == [{"ok": True}] * len(pairs)
    kernels = [set(opcodes(cubin)) for cubin in cache.iterdir()]
    assert len(kernels) == len(pairs)
    return kernels


def test_hopper_samples_use_hgmma_and_spill_nothing(tmp_path):
    tightest = {64: ("three", "four"), 128: ("two", "three_in_turn")}
    configs = {d: {name: HOPPER_CONFIGS[d][name] for name in tightest[d]} for d in tightest}
    for used in compile_samples(tmp_path, "sm_90a", configs):
        assert REGISTER_HGMMA_OPCODE in used
        assert LOCAL_STORE_OPCODE not in used


def test_portable_samples_compile_for_ampere(tmp_path):
    for used in compile_samples(tmp_path, "sm_80", PORTABLE_CONFIGS):
        assert REGISTER_HGMMA_OPCODE not in used


def test_run_time_axes_and_parameters_share_one_kernel(tmp_path):
    assert compile_one(tmp_path, mma(64, 32, 2))["ok"]
    other = dict(seq=7, kv_seq=9, batch=1, heads=4, kv_heads=2, causal=0)
    assert compile_one(tmp_path, mma(64, 32, 4, order="heads"), **other)["ok"]
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    "arch, axes, config, cause",
    [
        ("sm_80", {}, wgmma(128, 128, 4), "needs Hopper"),
        ("sm_86", {}, mma(64, 128, 4), "in 99 KiB"),
        ("sm_80", {}, mma(128, 128, 2), "no registers"),
        ("sm_80", {}, mma(64, 64, 5), "2 to 4 stages"),
        ("sm_90a", {}, mma(64, 64, 2, cluster=2), "cluster and query_stages as 1"),
        ("sm_90a", {}, wgmma(128, 128, 6), "in 227 KiB"),
        ("sm_90a", {}, wgmma(128, 128, 2), "at least 3 stages"),
        ("sm_90a", {}, wgmma(192, 96, 4), "need 136 registers"),
        ("sm_90a", {}, wgmma(64, 64, 4), "two warpgroups"),
        ("sm_90a", {}, wgmma(128, 72, 4), "multiple of 16"),
        ("sm_90a", {}, wgmma(128, 64, 4, order="random"), "heads, paired, tapered or longest"),
        ("sm_90a", {}, {}, "kernel must be wgmma or mma"),
        ("sm_90a", {"head_dim": 96}, mma(64, 64, 2), "64 or 128"),
        ("sm_90a", {"kv_heads": 5}, mma(64, 64, 2), "must divide heads"),
        ("sm_90a", {"kv_seq": -1}, mma(64, 64, 2), "kv_seq must be"),
        ("sm_90a", {"causal": 2}, mma(64, 64, 2), "causal must be"),
        ("sm_90a", {"batch": 1 << 20, "seq": 1 << 20}, mma(64, 64, 2), "must be at most"),
        ("sm_90a", {"window": 5}, mma(64, 64, 2), "no axis 'window'"),
        ("sm_90a", {"dtype": "int8"}, mma(64, 64, 2), "bf16 or fp16"),
    ],
)
def test_what_cannot_run_is_refused_before_compiling(tmp_path, arch, axes, config, cause):
    reply = compile_one(tmp_path, config, arch, **axes)
    assert reply["why"] == "invalid"
    assert cause in reply["message"]
    assert not list(tmp_path.iterdir())
