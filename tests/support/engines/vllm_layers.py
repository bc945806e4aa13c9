"""Builds MoE layers with vLLM's own code, starts them as a worker does, and runs them.

vllm_layers.py [--mock-gpu] [CASE...]      prints a line of JSON, by case
"""

import contextlib
import copy
import dataclasses
import functools
import inspect
import json
import logging
import sys
import tempfile
import types
import warnings
from unittest import mock

import absent
import moe_cases
import torch
from moe_cases import MOST_TOKENS, Case

CASES = {
    "bf16": Case(),
    "fp16": Case(dtype=torch.float16),
    "gelu": Case(activation="gelu"),
    "relu2": Case(activation="relu2"),
    "clamp": Case(activation="silu_clamp", limit=0.5),
    "gpt_oss": Case(activation="swiglu_oai", bias=True),
    "weight_on_input": Case(topk=1, weight_on_input=True),
    "expert_map": Case(local=range(4, 8)),
    "fp8_block": Case(quant="fp8_block128"),
    "fp8_tensor": Case(quant="fp8_tensor"),
    "fp8_static": Case(quant="fp8_static"),
    "fp8_expert_map": Case(quant="fp8_block128", local=range(4, 8)),
    # vLLM's own kernel runs this one, and leaves the output of a padded token undefined.
    "other_activation": Case(activation="swiglu_step", skips=False),
}
VLLM_ACTIVATIONS = {
    "relu2": "relu2_no_mul",
    "silu_clamp": "silu",
    "swiglu_oai": "swigluoai",
    "swiglu_step": "swiglustep",
}
MOCKED = "--mock-gpu" in sys.argv
DEVICE = torch.device("cpu" if MOCKED else "cuda:0")


def mock_platform():
    import mock_gpu

    mock_gpu.install()
    torch.set_num_threads(1)
    absent.stand_in_for("vllm")
    for name in ("vllm.vllm_flash_attn", "llguidance", "xgrammar"):
        absent.replace(name)
    for library in ("_C", "_moe_C", "_C_cache_ops"):
        setattr(torch.ops, library, mock.MagicMock())
    torch.library.register_fake = lambda *_, **__: lambda function: function
    import vllm.platforms
    from vllm.platforms.cuda import NonNvmlCudaPlatform
    from vllm.platforms.interface import DeviceCapability

    class Platform(NonNvmlCudaPlatform):
        get_device_capability = classmethod(lambda *_, **__: DeviceCapability(9, 0))
        get_device_name = classmethod(lambda *_, **__: mock_gpu.NAME)
        get_device_total_memory = classmethod(lambda *_, **__: 80 << 30)
        import_kernels = check_and_update_config = classmethod(lambda *_: None)

    vllm.platforms._current_platform = Platform()
    torch.accelerator.empty_cache = lambda: None
    from vllm import _custom_ops

    _custom_ops.scaled_fp8_quant = lambda x, scale: ((x / scale).to(moe_cases.FP8), scale)


def mock_triton(cases):
    """In place of vLLM's kernels, which keeps their demands on the workspace and the input."""
    import mock_gpu
    from vllm.model_executor.layers.fused_moe import get_config
    from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts

    @functools.wraps(TritonExperts.apply)
    def apply(self, output, hidden_states, w1, w2, topk_weights, topk_ids, **call):
        assert hidden_states.dtype == output.dtype
        slots, rows, hidden = topk_ids.numel(), w1.shape[1], w1.shape[2]
        assert call["workspace13"].numel() >= slots * w2.shape[2]
        assert call["workspace2"].numel() >= slots * max(rows, hidden)
        case = dataclasses.replace(cases[w1.data_ptr()], weight_on_input=False)
        if call["apply_router_weight_on_input"]:
            topk_weights = torch.ones_like(topk_weights)
        tensors = w1, w2, (self.w1_scale, self.w2_scale), (self.w1_bias, self.w2_bias)
        output.copy_(moe_cases.expected(case, hidden_states, topk_ids, topk_weights, *tensors))
        mock_gpu.ran.append("triton")
        mock_gpu.triton_configs.append(get_config())

    TritonExperts.apply = apply


def selections(config):
    """The class that serves a layer for which vLLM would take FlashInfer, by what else holds."""
    from vllm.model_executor.layers.fused_moe.activation import MoEActivation
    from vllm.model_executor.layers.fused_moe.oracle.unquantized import UnquantizedMoeBackend

    from gputune.engines import gpu, vllm_experts

    def select(**changes):
        changed = copy.copy(config)
        vars(changed).update(changes)
        stock = UnquantizedMoeBackend.FLASHINFER_CUTLASS, type("FlashInferExperts", (), {})
        backend, experts = vllm_experts.select(stock, moe_config=changed)
        return f"{backend.name} {experts.__name__}"

    with mock.patch.object(gpu, "is_hopper", lambda device: False):
        elsewhere = select()
    return {
        "plain": select(),
        "asked for": select(moe_backend="flashinfer_cutlass"),
        "other activation": select(activation=MoEActivation.SWIGLUSTEP),
        "odd size": select(hidden_dim=100),
        "other GPU": elsewhere,
    }


def build(name, case):
    from vllm.model_executor.layers import fused_moe
    from vllm.model_executor.layers.fused_moe.config import FusedMoEParallelConfig
    from vllm.model_executor.layers.quantization.fp8 import Fp8Config

    quant_config = None
    if case.quant != "none":
        quant_config = Fp8Config(
            is_checkpoint_fp8_serialized=True,
            activation_scheme="static" if case.quant == "fp8_static" else "dynamic",
            weight_block_size=[128, 128] if "block" in case.quant else None,
        )
    make = FusedMoEParallelConfig.make
    if case.local:  # the second of two ranks
        rank = {"use_ep": True, "ep_size": 2, "ep_rank": 1}
        FusedMoEParallelConfig.make = lambda *a, **k: dataclasses.replace(make(*a, **k), **rank)
    factory = getattr(fused_moe, "FusedMoEFactory", None) or fused_moe.FusedMoE
    names = {}
    if case.activation == "relu2" and "ckpt_names" in inspect.signature(factory).parameters:
        names["ckpt_names"] = "up_proj", "down_proj", None
    with DEVICE:
        module = factory(
            *(case.experts, case.topk, case.hidden, case.intermediate),
            params_dtype=case.dtype,
            quant_config=quant_config,
            prefix=name,
            activation=VLLM_ACTIVATIONS.get(case.activation, case.activation),
            swiglu_limit=case.limit if case.activation == "silu_clamp" else None,
            has_bias=case.bias,
            apply_router_weight_on_input=case.weight_on_input,
            **names,
        ).routed_experts
    FusedMoEParallelConfig.make = make
    moe_cases.randomise(module)
    module.quant_method.process_weights_after_loading(module)
    return module


def run(case, module, tokens):
    x, ids, weights = case.inputs(tokens, DEVICE)
    quant = module.quant_method.moe_quant_config
    tensors = (quant.w1_scale, quant.w2_scale), (quant.w1_bias, quant.w2_bias)
    wanted = moe_cases.expected(
        case, x, ids, weights, module.w13_weight, module.w2_weight, *tensors
    )
    return module.quant_method.apply(module, x, weights, ids, None, None), wanted


@contextlib.contextmanager
def worker():
    """Yields vLLM's config, and a function that starts the layers that have been built."""
    warnings.simplefilter("ignore")
    logging.basicConfig(level=logging.INFO)
    if MOCKED:
        mock_platform()
    from vllm import distributed
    from vllm.config import DeviceConfig, VllmConfig, set_current_vllm_config
    from vllm.plugins import load_general_plugins
    from vllm.v1.worker import workspace

    load_general_plugins()
    from vllm.v1.worker.gpu_worker import Worker

    torch.manual_seed(0)
    config = VllmConfig(device_config=DeviceConfig("cuda"))
    config.scheduler_config.max_num_batched_tokens = MOST_TOKENS
    with set_current_vllm_config(config), tempfile.TemporaryDirectory() as folder:
        if MOCKED:
            rank = types.SimpleNamespace(world_size=1, rank_in_group=0, device_communicator=None)
            for group in ("_TP", "_DP", "_PCP", "_EP"):
                setattr(distributed.parallel_state, group, rank)
        else:
            distributed.init_distributed_environment(1, 0, f"file://{folder}/store", 0)
            distributed.initialize_model_parallel()
        workspace.init_workspace_manager(DEVICE)
        try:
            yield config, lambda: Worker.load_model(mock.MagicMock(vllm_config=config))
        finally:
            if not MOCKED:
                # At exit, torch's file store would wait minutes for its deleted folder.
                distributed.destroy_model_parallel()
                distributed.destroy_distributed_environment()


def main():
    names = [word for word in sys.argv[1:] if word in CASES] or CASES
    with worker() as (_, start):
        from vllm.v1.worker import workspace

        import gputune.engines

        modules = {name: build(name, CASES[name]) for name in names}
        if MOCKED:
            mock_triton({module.w13_weight.data_ptr(): CASES[n] for n, module in modules.items()})
        start()
        # As in a worker, the largest step comes first, and then the workspace may not grow.
        for name, module in modules.items():
            run(CASES[name], module, MOST_TOKENS)
        workspace.lock_workspace()
        results = {
            name: moe_cases.outcome(CASES[name], functools.partial(run, CASES[name], module))
            for name, module in modules.items()
        }
    report = {"cases": results, "kinds": gputune.engines.summary()}
    if MOCKED:
        report["last_triton_config"] = sys.modules["mock_gpu"].triton_configs[-1]
        report["selections"] = selections(modules["bf16"].moe_config)
    print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
