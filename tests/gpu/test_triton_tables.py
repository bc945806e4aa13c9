"""vLLM's Mamba and LoRA kernels on the GPU, through the runner protocol."""

import pytest
from triton_runner import FAMILY_SHAPES, VLLM_RELEASES, TritonRunner

pytest.importorskip("triton")

LARGER = {
    "ssu": {"effective_batch": 4096, "headdim": 64, "dstate": 128, "cache_dtype": "fp32"},
    "lora_shrink": {"tokens": 700, "hidden": 4096, "slices": 3, "dtype": "bf16"},
    "lora_expand": {"tokens": 700, "hidden": 4096, "slices": 1, "add_inputs": False},
}


@pytest.mark.parametrize("release", VLLM_RELEASES)
@pytest.mark.parametrize("name", FAMILY_SHAPES)
def test_a_family_is_checked_and_timed(gpu, tmp_path, release, name):
    with TritonRunner(tmp_path, release, name) as runner:
        assert runner.hello()["target"] == gpu["target"]
        for shape in FAMILY_SHAPES[name], FAMILY_SHAPES[name] | LARGER[name]:
            prepared = runner.must("prepare", shape=shape)
            configs = [prepared["default"], prepared["seeds"][-1]]
            for config in configs:
                runner.must("check", config=config)
            times = runner.must("measure", configs=configs * 8)["time_us"]
            assert len(times) == 16 and min(times) > 0
