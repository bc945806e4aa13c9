"""vllm_moe and sglang_moe on the GPU, through the runner protocol."""

import pytest
from cuda_runner import moe_shape
from triton_runner import (
    CRASHES_THE_COMPILER,
    DROPS_A_STEP,
    FORMATS,
    RELEASES,
    SKIPS_A_ROW,
    TOY_ENGINE,
    WRITES_FAR_OUTSIDE,
    TritonRunner,
    tile,
)

pytest.importorskip("triton")

SHAPE = moe_shape(300, 16, 2, 512, 384)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.slow
def test_a_release_is_checked_and_timed_in_every_format(gpu, tmp_path, release):
    def products():
        return set(tmp_path.rglob("fused_moe_kernel.cubin"))

    with (
        TritonRunner(tmp_path, release) as runner,
        TritonRunner(tmp_path, release, CUDA_VISIBLE_DEVICES="") as worker,
    ):
        hello = runner.hello()
        assert hello["target"] == gpu["target"]
        runner.must("prepare", shape=SHAPE)  # the first one also compiles the default
        for axes in FORMATS.values():
            config = tile(16, 64, 128, group=8)
            worker.must("compile", arch=hello["arch"], shape=SHAPE | axes, config=config)
            compiled = products()
            for tokens in (300, 1, 17):
                prepared = runner.must("prepare", shape=SHAPE | axes | {"tokens": tokens})
                runner.must("check", config=config)
            assert products() == compiled, "the worker had compiled everything"
            default = prepared["default"]
            runner.must("check", config=default)
            times = runner.must("measure", configs=[config, default, default, config])["time_us"]
            assert len(times) == 4 and min(times) > prepared.get("floor_us", 0)
        # Older releases do not know this key. Those that do must stay right with it in block fp8:
        # with scales per token, SGLang's kernel reads the wrong ones.
        runner.must("prepare", shape=SHAPE | FORMATS["fp8_blocks"])
        reply = runner.ask("check", config=config | {"USE_TMA": True})
        assert reply["ok"] or (reply["why"] == "compile" and "USE_TMA" in reply["message"]), reply


OTHER_LAYERS = {
    "expert_parallel": {"experts": 4, "global_experts": 32, "topk": 6},
    "no_gate": {"gated": False},
    "no_gate_fp8": {"gated": False, "dtype": "fp8_e4m3"},
    "refined_blocks": FORMATS["fp8_blocks"] | {"block_n": 64, "intermediate": 192},
}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("layer", OTHER_LAYERS)
def test_the_engines_own_choice_is_right_for_other_layers(tmp_path, release, layer):
    with TritonRunner(tmp_path, release) as runner:
        runner.hello()
        if layer == "refined_blocks" and runner.op == "vllm_moe":
            assert runner.ask("prepare", shape=SHAPE | OTHER_LAYERS[layer])["why"] == "invalid"
            return
        for tokens in (300, 1):
            shape = SHAPE | OTHER_LAYERS[layer] | {"tokens": tokens}
            default = runner.must("prepare", shape=shape)["default"]
            runner.must("check", config=default)
            assert min(runner.must("measure", configs=[default] * 2)["time_us"]) > 0


@pytest.mark.parametrize("release", RELEASES)
def test_a_pair_is_right_with_and_without_tma(gpu, tmp_path, release):
    with TritonRunner(tmp_path, release, "moe_pair") as runner:
        hello = runner.ask("hello", protocol=1, op=runner.op)
        if "reads no pair" in hello.get("message", "") or hello["arch"] != "sm_90":
            pytest.skip("needs Hopper, and a release that reads _down tables")
        shape = SHAPE | FORMATS["fp8_blocks"] | {"hidden": 4096}
        default = runner.must("prepare", shape=shape)["default"]
        pairs = [
            default | {"USE_TMA": up, "down_USE_TMA": down, "down_BLOCK_SIZE_N": 64}
            for up, down in ((False, False), (False, True), (True, True))
        ]
        for config in pairs:
            runner.must("check", config=config)
        assert min(runner.must("measure", configs=pairs)["time_us"]) > 0


@pytest.mark.slow
def test_bad_configs_are_caught_and_only_a_fault_costs_the_process(tmp_path):
    with TritonRunner(tmp_path, TOY_ENGINE) as runner:
        runner.hello()
        assert "prepared" in runner.ask("check", config=tile())["message"]
        assert runner.ask("prepare", shape=SHAPE | {"hidden": 1 << 26})["why"] == "memory"
        runner.must("prepare", shape=SHAPE)
        runner.must("check", config=tile())
        faults = {SKIPS_A_ROW: "wrong", DROPS_A_STEP: "wrong", CRASHES_THE_COMPILER: "compile"}
        for group, why in faults.items():
            reply = runner.ask("check", config=tile(group=group))
            assert reply["why"] == why and "restart" not in reply
        for regime in ("rested", "sustained"):
            runner.must("prepare", shape=SHAPE, regime=regime)
            reply = runner.must("measure", configs=[tile()] * 40)
            assert len(reply["time_us"]) == 40 and len(reply["disturbed"]) < 40
            assert all(100 < clock < 5000 for clock in reply["clock_mhz"])
        assert runner.ask("check", config=tile(group=WRITES_FAR_OUTSIDE))["restart"]
