"""Lets the plug-ins run on a CPU: a made-up GPU, and our kernel in plain torch."""

import functools
import os
import types

import moe_cases
import torch
from four_bit_checkpoints import Matrix

from gputune.engines import gpu
from gputune.errors import Error
from gputune.ops import moe, moe_packing, runtime

NAME, UUID = "Toy", "GPU-toy"
KERNEL = "k1"
ran = []  # "gputune" or "triton", for each run of a layer
triton_configs = []  # what the engine's kernel was given
faults = set()  # of "--winners-do-not-load" and "--winners-do-not-launch"
unpacked = {}  # an expert's values, by the number in its first packed bytes
microseconds = {"gputune": 10.0, "triton": 12.0}  # what a duel measures


class DuelTimer:
    def __init__(self, device):
        pass

    def microseconds(self, run):
        run()
        return microseconds[ran[-1]]


class Plan:
    def __init__(self, op, shape, config, device, cache_dir):
        if config and "--winners-do-not-load" in faults:
            raise Error("a planted fault")
        self.tokens, self.config = shape["tokens"], config
        self.workspace_bytes = (
            2 * shape["tokens"] * shape["topk"] * (shape["hidden"] + shape["intermediate"])
            + 12 * shape["experts"]
        )


def number(expert):
    return expert[0, :8].view(torch.int64)


def values(weights, scales):
    if weights.dtype == torch.uint8:
        return torch.stack([unpacked[number(expert).item()] for expert in weights])
    return moe_cases.dequantise(weights, scales)


def run_experts(self, x, ids, weights, *, out=None, workspace=None, output_scale=1.0):
    self.check_call(x, ids, weights)
    assert len(x) <= self.tuned.plan(len(x)).tokens
    if self.tuned.plan(len(x)).config and "--winners-do-not-launch" in faults:
        raise Error("a planted fault")
    assert workspace is None or workspace.nbytes >= self.workspace_bytes(len(x))
    given = dict(zip(moe.OPTIONAL_TENSORS, self.tensors, strict=True))
    if given["expert_map"] is not None:
        ids = given["expert_map"][ids].where(ids >= 0, -1)
    activation = self.axes.get("activation", "silu")
    output = output_scale * moe_cases.layer_output(
        *(x, ids, weights),
        values(self.gate_up, given["gate_up_scales"]),
        values(self.down, given["down_scales"]),
        (given["gate_up_bias"], given["down_bias"]),
        lambda h: moe_cases.activate(activation, h, self.limit, self.alpha),
        self.axes.get("weight_on_input"),
    )
    ran.append("gputune")
    return output.to(x.dtype) if out is None else out.copy_(output)


def install_packing():
    """`pack` checks its arguments, and then notes what each expert stands for."""
    from gputune.engines import vllm_formats

    def pack(matrix, codes, scales, *, zero_points, global_scales, pack=vllm_formats.pack, **named):
        optional = {"zero_points": zero_points, "global_scales": global_scales}
        packed = pack(matrix, codes, scales, **optional, **named)
        for index, expert in enumerate(packed):
            given = (t if t is None else t[index] for t in (codes, scales, *optional.values()))
            stored = Matrix.given_to_pack(named["quant"], named["source"], *given)
            number(expert).fill_(len(unpacked))
            unpacked[number(expert).item()] = stored.values()
        return packed

    vllm_formats.pack = pack
    moe_packing._plan = lambda *_, **__: types.SimpleNamespace(launch=lambda *_: None)
    torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=0)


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
