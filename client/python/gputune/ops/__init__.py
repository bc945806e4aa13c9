"""The built-in ops on torch tensors, as the custom ops `torch.ops.gputune.NAME`.

Each op is one module, built on `runtime` and exported here.
"""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as cause:
    raise ModuleNotFoundError("gputune.ops needs torch: pip install torch", name="torch") from cause

from gputune.ops.flash import attention, attention_table
from gputune.ops.gemm import gemm_add, gemm_add_table
from gputune.ops.moe import fused_moe, fused_moe_table
from gputune.ops.runtime import client, use

__all__ = [
    "attention",
    "attention_table",
    "client",
    "fused_moe",
    "fused_moe_table",
    "gemm_add",
    "gemm_add_table",
    "use",
]
