"""Builds FusedMoE layers with SGLang's own code, starts them as a server does, and runs them.

    sglang_layers.py [--mock-gpu] [CASE...]      prints a line of JSON, by case

SGLang's compiled packages need not be installed: without them only our kernel can run.
"""

import functools
import json
import logging
import os
import sys
import warnings
from unittest import mock

import absent
import moe_cases
import torch
from moe_cases import MOST_TOKENS, Case

CASES = {
    "bf16": Case(),
    "fp16": Case(dtype=torch.float16),
    "out_of_place": Case(),
    "shared_expert": Case(experts=9, topk=3, scale=2.5),
    "gelu": Case(activation="gelu"),
    "clamp": Case(activation="silu_clamp", limit=0.5),
    "swiglu_oai": Case(activation="swiglu_oai"),
    "weight_on_input": Case(topk=1, weight_on_input=True),
    "fp8_block": Case(quant="fp8_block128"),
}
MOCKED = "--mock-gpu" in sys.argv
DEVICE = torch.device("cpu" if MOCKED else "cuda:0")
if MOCKED:
    CASES["float32_bias"] = Case(activation="swiglu_oai", bias=True)


def build(number, name, case):
    from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
    from sglang.srt.layers.quantization.fp8 import Fp8Config

    options = {
        "silu_clamp": {"swiglu_limit": case.limit},
        "swiglu_oai": {"gemm1_alpha": 1.702, "gemm1_clamp_limit": case.limit},
    }.get(case.activation, {"activation": case.activation})
    if case.quant != "none":
        options["quant_config"] = Fp8Config(True, "dynamic", weight_block_size=[128, 128])
    with DEVICE:
        module = FusedMoE(
            *(case.experts, case.hidden, case.intermediate, number, case.topk),
            num_fused_shared_experts=int(name == "shared_expert"),
            params_dtype=case.dtype,
            inplace=name != "out_of_place",
            routed_scaling_factor=case.scale,
            apply_router_weight_on_input=case.weight_on_input,
            with_bias=case.bias,
            **options,
        )
    moe_cases.randomise(module)
    return module


def run(case, module, tokens):
    from sglang.srt.layers.moe.topk import StandardTopKOutput

    x, ids, weights = case.inputs(tokens, DEVICE)
    if module.num_fused_shared_experts:
        ids[:, -1] = case.experts - 1
    info = module.quant_method.get_triton_quant_info(module)
    tensors = info.w13_weight, info.w2_weight, (info.w13_scale, info.w2_scale), (info.b13, info.b2)
    wanted = moe_cases.expected(case, x, ids, weights, *tensors)
    output = module(x, StandardTopKOutput(weights, ids, None))
    assert (output.data_ptr() == x.data_ptr()) == module.moe_runner_config.inplace
    return output, wanted


def mock_platform():
    import mock_gpu

    mock_gpu.install()
    torch.set_num_threads(1)
    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: 1
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_capability = lambda device=None: (9, 0)
    register = torch.library.Library.impl

    def register_for_cpu(library, name, function, dispatch_key="", **named):
        key = "CPU" if (library.ns, dispatch_key) == ("sglang", "CUDA") else dispatch_key
        register(library, name, function, key, **named)

    torch.library.Library.impl = register_for_cpu


def mock_triton(cases):
    """In place of SGLang's kernels, below the code that chooses their config."""
    import mock_gpu
    from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe

    def kernels(x, w1, w2, weights, ids, _sorted, _experts, _padded, config, *_, **call):
        tensors = w1, w2, (call["w1_scale"], call["w2_scale"]), (call["b1"], call["b2"])
        output = moe_cases.expected(cases[w1.data_ptr()], x, ids, weights, *tensors)
        mock_gpu.ran.append("triton")
        mock_gpu.triton_configs.append(config)
        return x.copy_(output) if call["inplace"] else output.to(x.dtype)

    fused_moe._fused_moe_kernel_sequence = kernels
    fused_moe.moe_align_block_size = lambda *_: (None, None, None)


def leaves_int4_to_triton():
    from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe

    x, ids, weights = CASES["bf16"].inputs(5, DEVICE)
    experts, hidden = CASES["bf16"].experts, x.shape[1]
    sizes = (experts, 2 * hidden, hidden // 2), (experts, hidden, hidden // 2)
    codes = [torch.zeros(size, dtype=torch.uint8) for size in sizes]
    with mock.patch.object(fused_moe, "_fused_moe_kernel_sequence") as kernels:
        options = {"use_int4_w4a16": True, "block_shape": [0, 32]}
        output = fused_moe.fused_experts_impl(x, *codes, weights, ids, **options)
    return output is kernels.return_value


def main():
    warnings.simplefilter("ignore")
    logging.basicConfig(level=logging.INFO)
    absent.stand_in_for("sglang")
    absent.replace("sglang.srt.configs.all_configs")  # its vision models need torchvision
    if MOCKED:
        mock_platform()
    from sglang.srt.plugins import load_plugins
    from sglang.srt.runtime_context import get_context, get_parallel

    load_plugins()
    from sglang.srt.model_executor.model_runner import ModelRunner

    import gputune.engines

    torch.manual_seed(0)
    names = [word for word in sys.argv[1:] if word in CASES] or list(CASES)
    alone = mock.MagicMock(world_size=1, rank_in_group=0, rank=0)
    ranks = {"tp_rank": 0, "moe_ep_rank": 0, "moe_tp_rank": 0, "tp_group": alone}
    with (
        get_context().override_server_args(chunked_prefill_size=MOST_TOKENS),
        get_parallel().override(**ranks),
    ):
        modules = {name: build(n, name, CASES[name]) for n, name in enumerate(names)}
        if MOCKED:
            mock_triton({module.w13_weight.data_ptr(): CASES[n] for n, module in modules.items()})
        runner = mock.MagicMock(model=torch.nn.ModuleDict(modules), dist_port=os.getpid())
        ModelRunner.initialize(runner)
        results = {
            name: moe_cases.outcome(CASES[name], functools.partial(run, CASES[name], module))
            for name, module in modules.items()
        }
        report = {"cases": results, "kinds": gputune.engines.summary()}
        if MOCKED:
            report["last_triton_config"] = sys.modules["mock_gpu"].triton_configs[-1]
            report["leaves_int4"] = leaves_int4_to_triton()
    print(json.dumps(report))


if __name__ == "__main__":
    main()
