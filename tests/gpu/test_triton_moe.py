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
def test_a_release_is_checked_and_timed_in_every_format(gpu, tmp_path, release):
    def products():
        return set(tmp_path.rglob("fused_moe_kernel.cubin"))

    with (
        TritonRunner(tmp_path, release) as runner,
        TritonRunner(tmp_path, release, CUDA_VISIBLE_DEVICES="") as worker,
    ):
        hello = runner.hello()
        assert hello["target"] == gpu["target"]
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
        # Older releases do not know this key. Those that do must stay right with it.
        reply = runner.ask("check", config=config | {"USE_TMA": True})
        assert reply["ok"] or (reply["why"] == "compile" and "USE_TMA" in reply["message"]), reply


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
