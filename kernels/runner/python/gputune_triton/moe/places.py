"""Where each engine keeps its mixture-of-experts code."""

from typing import NamedTuple

VLLM_LAYER = "model_executor/layers/fused_moe/experts/triton_moe.py"
SGLANG_LAYER = "srt/layers/moe/moe_runner/triton_utils/fused_moe.py"


class Places(NamedTuple):
    """Modules and functions have moved between releases; the newest comes first."""

    kernel_modules: tuple[str, ...]
    config_modules: tuple[str, ...]
    launchers: tuple[str, ...]


PLACES = {
    "vllm": Places(
        kernel_modules=("model_executor.layers.fused_moe.fused_moe",),
        config_modules=("model_executor.layers.fused_moe.fused_moe",),
        launchers=("invoke_fused_moe_triton_kernel", "invoke_fused_moe_kernel"),
    ),
    "sglang": Places(
        kernel_modules=(
            "kernels.ops.moe.fused_moe_triton_kernels",
            "srt.layers.moe.moe_runner.triton_utils.fused_moe_triton_kernels",
            "srt.layers.moe.fused_moe_triton.fused_moe_triton_kernels",
            "srt.layers.moe.fused_moe_triton.fused_moe",
        ),
        config_modules=(
            "srt.layers.moe.moe_runner.triton_utils.fused_moe_triton_config",
            "srt.layers.moe.fused_moe_triton.fused_moe_triton_config",
            "srt.layers.moe.fused_moe_triton.fused_moe",
        ),
        launchers=("invoke_fused_moe_kernel",),
    ),
}
