"""Lets the plug-ins run on a CPU: a made-up GPU, and our kernel in plain torch."""

import functools
import os
import types

import moe_cases
import torch

from gputune.engines import gpu
from gputune.ops import moe, runtime

NAME, UUID = "Toy", "GPU-toy"
KERNEL = "k1"
ran = []  # "gputune" or "triton", for each run of a layer
triton_configs = []  # what the engine's kernel was given
microseconds = {"gputune": 10.0, "triton": 12.0}  # what a duel measures


class DuelTimer:
    def __init__(self, device):
        pass

    def microseconds(self, run):
        run()
        return microseconds[ran[-1]]


class Plan:
    def __init__(self, op, shape, config, device, cache_dir):
        self.tokens, self.config = shape["tokens"], config
        self.workspace_bytes = (
            2 * shape["tokens"] * shape["topk"] * (shape["hidden"] + shape["intermediate"])
            + 12 * shape["experts"]
        )


def run_experts(self, x, ids, weights, *, out=None, workspace=None, output_scale=1.0):
    self.check_call(x, ids, weights)
    assert len(x) <= self.tuned.plan(len(x)).tokens
    assert workspace is None or workspace.nbytes >= self.workspace_bytes(len(x))
    given = dict(zip(moe.OPTIONAL_TENSORS, self.tensors, strict=True))
    if given["expert_map"] is not None:
        ids = given["expert_map"][ids].where(ids >= 0, -1)
    activation = self.axes.get("activation", "silu")
    output = output_scale * moe_cases.layer_output(
        *(x, ids, weights),
        moe_cases.dequantise(self.gate_up, given["gate_up_scales"]),
        moe_cases.dequantise(self.down, given["down_scales"]),
        (given["gate_up_bias"], given["down_bias"]),
        lambda h: moe_cases.activate(activation, h, self.limit, self.alpha),
        self.axes.get("weight_on_input"),
    )
    ran.append("gputune")
    return output.to(x.dtype) if out is None else out.copy_(output)


def install(patch=setattr, hopper=True):
    """`patch` may be pytest's monkeypatch.setattr."""
    from gputune import plans
    from gputune.engines import daemon, winners

    @functools.cache
    def tuned_op(op, bucket_axis, device, **axes):
        return runtime.TunedOp(op, bucket_axis, device, axes)

    for module in (plans, runtime, winners):
        patch(module, "kernel_hash", lambda op: KERNEL)
    # The default client is made with any op. It must not be one of this machine's real daemon.
    unbound = types.SimpleNamespace(cache_dir="", bind=lambda *_: None)
    patch(runtime, "client", lambda: unbound)
    patch(daemon, "program", lambda name: os.environ["STANDIN_DAEMON"])
    patch(runtime, "make_plan", Plan)
    patch(moe, "tuned_op", tuned_op)
    patch(moe.Experts, "__call__", run_experts)
    patch(torch.cuda, "get_device_name", lambda device=None: NAME)
    patch(gpu, "current", lambda: torch.device("cpu"))
    patch(gpu, "is_nvidia", lambda device: True)
    patch(gpu, "uuid", lambda device: UUID)
    patch(gpu, "is_hopper", lambda device: hopper)
    patch(gpu, "free_memory", lambda device: 0)
    patch(gpu, "DuelTimer", DuelTimer)
