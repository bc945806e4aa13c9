"""vLLM's selective_state_update: one decode step of a Mamba-2 layer."""

from collections.abc import Callable
from typing import Any

import torch

from gputune_triton.families.family import DTYPES, Family, FamilyProblem, compare, random
from gputune_triton.protocol import Fields

# A table goes by sequences times heads alone. These are the heads that one GPU usually has.
HEADS = (64, 32, 16, 8)
HEADS_PER_GROUP = 8
SEQUENCES_AT_ONCE = 32  # bounds the reference's memory
OUT_TOLERANCE = 2**-6
STATE_TOLERANCE = {"fp16": 2**-9, "bf16": 2**-6, "fp32": 2**-14}


class StateUpdate(Family):
    module = "model_executor.layers.mamba.ops.mamba_ssm"
    launcher = "selective_state_update"
    kernel = "_selective_scan_update_kernel"
    chooser = "try_get_optimal_ssm_config"
    parameters = ("BLOCK_SIZE_M", "num_warps")
    smallest = {"effective_batch": 8, "headdim": 64, "dstate": 128, "cache_dtype": "fp32"}

    def ask(self, choose: Callable[..., Any], shape: Fields) -> Fields:
        for cached in ("get_ssm_configs", "_try_get_optimal_ssm_config_cached"):
            self.function([self.module], cached).cache_clear()
        row = choose(
            headdim=shape["headdim"],
            dstate=shape["dstate"],
            batch=shape["effective_batch"],
            nheads=1,
            cache_dtype=str(DTYPES[shape["cache_dtype"]]).removeprefix("torch."),
            is_blackwell=self.device.capability // 10 == 10,
        )
        return dict(zip(self.parameters, row, strict=True))

    def answer(self, config: Fields) -> Any:
        return tuple(config[name] for name in self.parameters)

    def starting_points(self, shape: Fields) -> list[Fields]:
        return [dict(zip(self.parameters, row, strict=True)) for row in ((8, 2), (16, 2), (16, 4))]

    def problem(self, shape: Fields, device: str) -> FamilyProblem:
        total, width, depth = shape["effective_batch"], shape["headdim"], shape["dstate"]
        heads = next((heads for heads in HEADS if total % heads == 0), HEADS[-1])
        batch, groups = -(-total // heads), heads // HEADS_PER_GROUP
        # Slot 0 stands for padding, and sequences lie in the others in any order.
        slots = (1 + torch.randperm(batch, dtype=torch.int32))[:, None].to(device)
        sizes = (batch + 1, heads, width, depth)
        initial = random(sizes, DTYPES[shape["cache_dtype"]], device)
        state = torch.empty(sizes, dtype=initial.dtype, device=device)
        x, out = (random((batch, heads, width), torch.bfloat16, device) for _ in range(2))
        b, c = (random((batch, groups, depth), torch.bfloat16, device) for _ in range(2))
        step = random((batch, heads, 1), torch.bfloat16, device)
        bias, skip = (random((heads, 1), torch.bfloat16, device) for _ in range(2))
        decay = (-0.1 - torch.rand(heads, 1, 1)).to(device)

        def verify() -> None:
            for first in range(0, batch, SEQUENCES_AT_ONCE):
                part = slice(first, first + SEQUENCES_AT_ONCE)
                own, inputs = slots[part, 0], x[part].float()
                dt = torch.nn.functional.softplus(step[part].float() + bias.float())[..., None]
                into, read = (
                    m[part].float().repeat_interleave(HEADS_PER_GROUP, 1)[:, :, None]
                    for m in (b, c)
                )
                after = initial[own].float() * (dt * decay).exp() + dt * into * inputs[..., None]
                compare("the state", state[own], after, STATE_TOLERANCE[shape["cache_dtype"]])
                compare(
                    "the output", out[part], (after * read).sum(-1) + skip * inputs, OUT_TOLERANCE
                )

        arguments = {
            "state": state,
            "x": x,
            # One value for each head, repeated by a stride of 0, as the layer passes them.
            "dt": step.expand(-1, -1, width),
            "A": decay.expand(-1, width, depth),
            "D": skip.expand(-1, width),
            "dt_bias": bias.expand(-1, width),
            "B": b,
            "C": c,
            "dt_softplus": True,
            "state_batch_indices": slots,
            "dst_state_batch_indices": slots,
            "out": out,
        }
        elements = batch * heads * width * depth
        return FamilyProblem(
            arguments,
            reset=lambda: (state.copy_(initial), out.fill_(torch.nan)),
            verify=verify,
            flops=5 * elements,
            bytes=2 * elements * state.element_size(),
        )
