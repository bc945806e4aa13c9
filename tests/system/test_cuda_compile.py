"""The CUDA runner as a compile worker, which needs the toolkit but no GPU."""

import pytest
from cuda_runner import (
    FOUR_BIT_CONFIGS,
    FP8_CONFIGS,
    HGMMA_OPCODE,
    HOPPER_CONFIGS,
    PORTABLE_CONFIGS,
    PROGRAM,
    Runner,
    compile_all,
    moe_config,
    moe_shape,
    opcodes,
    tiles,
)

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="no CUDA toolkit")

SHAPE = moe_shape(64, 8, 2, 4096, 1792)


def compile_one(cache, config, arch="sm_90a", shape=SHAPE):
    return compile_all(cache, arch, [(shape, config)])[0]


@pytest.mark.parametrize(
    "arch, configs", [("sm_80", PORTABLE_CONFIGS), ("sm_90a", HOPPER_CONFIGS)], ids=["80", "90a"]
)
def test_sample_configs_compile(tmp_path, arch, configs):
    shapes = [SHAPE, moe_shape(64, 128, 8, 2048, 768, "fp16")]
    pairs = [(shapes[i % 2], config) for i, config in enumerate(configs.values())]
    assert compile_all(tmp_path, arch, pairs) == [{"ok": True}] * len(pairs)


@pytest.mark.parametrize(
    "name, axes",
    [
        ("team_short", dict(quant="fp8_block32", activation="swiglu_oai", bias=1)),
        ("solo_pingpong", dict(quant="fp8_tensor", activation="gelu", weight_on_input=1)),
        ("gemv", dict(quant="fp8_channel", activation="relu2", dtype="fp16")),
    ],
)
def test_fp8_layers_compile(tmp_path, name, axes):
    assert compile_one(tmp_path, FP8_CONFIGS[name], shape=SHAPE | axes) == {"ok": True}


@pytest.mark.parametrize(
    "name, axes",
    [
        ("team_resident", dict(quant="mxfp4", activation="swiglu_oai", bias=1)),
        ("solo", dict(quant="int4_group32", zero_points=1, dtype="fp16")),
        ("gemv_one_launch", dict(quant="nvfp4", activation="relu2")),
    ],
)
def test_4_bit_layers_compile(tmp_path, name, axes):
    assert compile_one(tmp_path, FOUR_BIT_CONFIGS[name], shape=SHAPE | axes) == {"ok": True}


@pytest.mark.parametrize("name, products", [("solo_half_tile", 2), ("mma_small", 0)])
def test_only_the_hopper_products_use_hgmma(tmp_path, name, products):
    assert compile_one(tmp_path, (HOPPER_CONFIGS | PORTABLE_CONFIGS)[name])["ok"]
    assert sum(HGMMA_OPCODE in opcodes(cubin) for cubin in tmp_path.iterdir()) == products


def test_the_cache_is_reused_and_a_damaged_entry_is_rebuilt(tmp_path):
    config = PORTABLE_CONFIGS["mma_small"]
    assert compile_one(tmp_path, config)["ok"]
    damaged, *others = sorted(tmp_path.iterdir())
    whole, inodes = damaged.read_bytes(), [path.stat().st_ino for path in others]
    damaged.write_bytes(whole[:-100])
    assert compile_one(tmp_path, config | {"up_smem_kb": 112}, shape=SHAPE | {"tokens": 9})["ok"]
    assert sorted(tmp_path.iterdir()) == [damaged, *others]
    assert damaged.read_bytes() == whole
    assert [path.stat().st_ino for path in others] == inodes


@pytest.mark.parametrize(
    "arch, shape, config, cause",
    [
        ("sm_80", {}, HOPPER_CONFIGS["solo"], "needs Hopper"),
        ("sm_90a", {}, moe_config(tiles("team", 256, 256, 64)), "block_m up to 192"),
        ("sm_90a", {}, moe_config(tiles("solo", 16, 96, 64)), "power of two"),
        ("sm_90a", {}, moe_config(tiles("solo", 24, 64, 64)), "multiple of 16"),
        ("sm_86", {}, moe_config(tiles("mma", 128, 256, 64)), "in 99 KiB"),
        ("sm_90a", {}, {}, "up_kernel must be"),
        ("sm_90a", {"hidden": 100}, HOPPER_CONFIGS["solo"], "multiple of 8"),
        ("sm_90a", {"topk": 9}, HOPPER_CONFIGS["solo"], "at most experts"),
        ("sm_90a", {"dtype": "int8"}, HOPPER_CONFIGS["solo"], "bf16 or fp16"),
        ("sm_89", {"quant": "fp8_tensor"}, FP8_CONFIGS["gemv"], "fp8 needs Hopper"),
        ("sm_90a", {"quant": "fp8_tensor"}, HOPPER_CONFIGS["team_cluster"], "block_m up to 160"),
        ("sm_90a", {"quant": "fp8_block128", "hidden": 192}, {}, "multiples of 128"),
        ("sm_90a", {"quant": "int4"}, {}, "quant must be none, fp8_block128"),
        ("sm_80", {"quant": "mxfp4"}, FOUR_BIT_CONFIGS["gemv"], "4-bit weights need Hopper"),
        ("sm_90a", {"quant": "nvfp4", "hidden": 96}, {}, "multiples of 64"),
        ("sm_90a", {"quant": "int4_group128", "hidden": 192}, {}, "multiples of 128"),
        ("sm_90a", {"quant": "mxfp4", "zero_points": 1}, {}, "only to int4"),
        ("sm_90a", {"quant": "mxfp4"}, HOPPER_CONFIGS["solo_cluster"], "no clusters"),
        ("sm_90a", {"quant": "mxfp4"}, HOPPER_CONFIGS["on_chip"], "for 16-bit weights"),
        ("sm_90a", {"intermediate": 8192}, HOPPER_CONFIGS["on_chip"], "do not fit"),
        ("sm_90a", {"e8m0": 1}, {}, "only to block scales"),
        ("sm_90a", {"activation": "relu"}, {}, "activation must be silu, gelu"),
        ("sm_90a", {"global_experts": 4}, {}, "at least experts"),
        ("sm_90a", {}, HOPPER_CONFIGS["solo"] | {"up_kernel": "gemv"}, "both products or neither"),
    ],
)
def test_what_cannot_run_is_refused_before_compiling(tmp_path, arch, shape, config, cause):
    reply = compile_one(tmp_path, config, arch, SHAPE | shape)
    assert reply["why"] == "invalid"
    assert cause in reply["message"]
    assert not list(tmp_path.iterdir())


def test_requests_out_of_order_are_refused(tmp_path):
    with Runner(tmp_path) as runner:
        assert "hello first" in runner.ask("prepare", shape=SHAPE)["message"]
        assert "prepared shape" in runner.ask("measure", configs=[{}])["message"]
        assert "fused_moe" in runner.ask("hello", protocol=1, op="other")["message"]
