"""Loads 4-bit checkpoints into vLLM's layers with its own loaders, and runs them.

vllm_four_bit_layers.py [--mock-gpu] [CASE | --WRITER]...      prints a line of JSON, by case

A case that is split over ranks builds each rank's layer in turn, and adds their outputs.
"""

import contextlib
import dataclasses
import functools
import json
import os
import sys
import types
import weakref
from unittest import mock

import moe_cases
import torch
import vllm_layers
from four_bit_checkpoints import GROUPS, Matrix
from vllm_layers import DEVICE, MOCKED, VLLM_ACTIVATIONS


@dataclasses.dataclass
class Case(moe_cases.Case):
    writer: str = "compressed"
    zero_points: bool = False
    tp: int = 1
    ep: int = 1
    tolerance = 0.015


GPT_OSS = {"writer": "gpt_oss", "quant": "mxfp4", "activation": "swiglu_oai", "bias": True}
CASES = {
    "gpt_oss": Case(**GPT_OSS, hidden=192, intermediate=192),
    "gpt_oss_tp": Case(**GPT_OSS, hidden=192, intermediate=160, tp=2),  # 96 and 64 a rank
    "gpt_oss_ep": Case(**GPT_OSS, ep=2),
    "deepseek_v4": Case(writer="mxfp4", quant="mxfp4", activation="silu_clamp", limit=0.5, tp=2),
    "compressed_mxfp4": Case(quant="mxfp4", intermediate=96),
    "kimi_tp": Case(quant="int4_group32", intermediate=192, tp=2),
    "compressed_zero_points": Case(quant="int4_group32", zero_points=True, intermediate=96, ep=2),
    "gptq": Case(writer="gptq", quant="int4_group128", dtype=torch.float16, intermediate=256, tp=2),
    "gptq_padded": Case(writer="gptq", quant="int4_group32", intermediate=96),
    "awq": Case(writer="awq", quant="int4_group64", zero_points=True, dtype=torch.float16, ep=2),
    "awq_padded": Case(writer="awq", quant="int4_group32", zero_points=True, intermediate=96),
    "modelopt_tp": Case(writer="modelopt", quant="nvfp4", intermediate=160, tp=2),
    "nemotron": Case(writer="modelopt", quant="nvfp4", activation="relu2", intermediate=80, ep=2),
    "llama4": Case(writer="modelopt", quant="nvfp4", topk=1, weight_on_input=True),
    "compressed_nvfp4": Case(quant="nvfp4", activation="gelu"),
}


class Checkpoint:
    """Each expert's matrices by vLLM's names for them. gpt-oss has gate and up in one."""

    def __init__(self, case):
        self.case, hidden, inner = case, case.hidden, case.intermediate
        sizes = {"w1": (inner, hidden), "w3": (inner, hidden), "w2": (hidden, inner)}
        if case.writer == "gpt_oss":
            sizes = {"gpt_oss_w13": (2 * inner, hidden), "gpt_oss_w2": (hidden, inner)}
        elif case.activation == "relu2":
            del sizes["w3"]
        random = functools.partial(
            Matrix.random, case.quant, dtype=case.dtype, has_zero_points=case.zero_points
        )
        self.shards = {s: [random(*n) for _ in range(case.experts)] for s, n in sizes.items()}
        self.biases = {s: torch.randn(case.experts, n[0]).to(case.dtype) for s, n in sizes.items()}

    def load(self, module):
        parameters = dict(module.named_parameters())
        for shard, matrices in self.shards.items():
            prefix = "w2_" if shard.endswith("w2") else "w13_"
            for expert, matrix in enumerate(matrices):
                bias = {"bias": self.biases[shard][expert]} if self.case.bias else {}
                for end, tensor in (matrix.written(self.case.writer) | bias).items():
                    parameter, tensor = parameters[prefix + end], tensor.contiguous()
                    parameter.weight_loader(parameter, tensor, prefix + end, shard, expert)

    def output(self, x, ids, weights):
        *up, down = (torch.stack([m.values() for m in s]) for s in self.shards.values())
        biases = [bias.float() for bias in self.biases.values()] if self.case.bias else [None] * 2
        operands = x.cpu(), ids.cpu(), weights.cpu(), torch.cat(up, 1), down
        return moe_cases.expected(self.case, *operands, biases=biases)


def compressed_config(case, **changes):
    """compressed-tensors need not be installed, so its choice of a method is made here."""
    package = "vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe"

    def get_quant_method(layer, prefix):
        ending = "wna16" if case.quant.startswith("int4") else f"w4a4_{case.quant}"
        module = __import__(f"{package}.compressed_tensors_moe_{ending}", fromlist=[""])
        if case.quant == "mxfp4":
            return module.CompressedTensorsW4A4Mxfp4MoEMethod(layer.moe_config)
        if case.quant == "nvfp4":
            return module.CompressedTensorsW4A4Nvfp4MoEMethod(layer.moe_config)
        fields = {"num_bits": 4, "strategy": "group", "group_size": GROUPS[case.quant]}
        fields |= {"symmetric": not case.zero_points, "actorder": None} | changes
        weights = module.QuantizationArgs(**fields)
        vars(weights).update(fields)
        return module.CompressedTensorsWNA16MoEMethod(weights, None, layer.moe_config)

    return types.SimpleNamespace(
        get_quant_method=get_quant_method,
        get_name=lambda: "compressed-tensors",
        online_quantization_config=None,
    )


def quant_config(case):
    from vllm.model_executor.layers.quantization import auto_awq, auto_gptq, modelopt, mxfp4

    group = GROUPS[case.quant]
    return {
        "gpt_oss": mxfp4.GptOssMxfp4Config,
        "mxfp4": mxfp4.Mxfp4Config,
        "modelopt": lambda: modelopt.ModelOptNvFp4Config("NVFP4", True),
        "gptq": lambda: auto_gptq.AutoGPTQConfig(4, group, False, True, False, {}, {}),
        "awq": lambda: auto_awq.AutoAWQConfig(4, group, True, False),
        "compressed": lambda: compressed_config(case),
    }[case.writer]()


def build(name, case, rank=0, config=None):
    from vllm.model_executor.layers import fused_moe
    from vllm.model_executor.layers.fused_moe.config import FusedMoEParallelConfig

    place = {"tp_size": case.tp, "tp_rank": rank % case.tp}
    place |= {"use_ep": case.ep > 1, "ep_size": case.ep, "ep_rank": rank % case.ep}
    make, options = FusedMoEParallelConfig.make, {}
    if case.activation == "relu2":
        options["ckpt_names"] = "up_proj", "down_proj", None
    if case.writer == "gpt_oss":
        from vllm.model_executor.models import gpt_oss

        options["routed_experts_cls"] = gpt_oss.GptOssRoutedExperts
    placed = lambda *a, **k: dataclasses.replace(make(*a, **k), **place)  # noqa: E731
    with DEVICE, mock.patch.object(FusedMoEParallelConfig, "make", placed):
        return fused_moe.FusedMoEFactory(
            *(case.experts, case.topk, case.hidden, case.intermediate),
            params_dtype=case.dtype,
            quant_config=config or quant_config(case),
            prefix=f"{name}.{rank}",
            activation=VLLM_ACTIVATIONS.get(case.activation, case.activation),
            swiglu_limit=case.limit if case.activation == "silu_clamp" else None,
            has_bias=case.bias,
            apply_router_weight_on_input=case.weight_on_input,
            **options,
        ).routed_experts


def load(name, checkpoint, rank):
    from vllm.model_executor.model_loader import reload

    module = build(name, checkpoint.case, rank)
    with DEVICE:
        reload.record_metadata_for_reloading(module)
    checkpoint.load(module)
    originals = [
        weakref.ref(tensor.untyped_storage())
        for name, tensor in module.named_parameters()
        if "bias" not in name
    ]
    module.quant_method.process_weights_after_loading(module)
    assert not any(storage() for storage in originals), f"{name} keeps its original weights"
    # DeepGEMM's warm-up asks this of every layer.
    assert module.quant_method.get_fused_moe_quant_config(module).quant_dtype is None
    return module


def run(checkpoint, modules, tokens):
    x, ids, weights = checkpoint.case.inputs(tokens, DEVICE)
    output = sum(module.forward_modular(x, weights, ids).float() for module in modules)
    return output.cpu(), checkpoint.output(x, ids, weights)


def reloaded(case, modules):
    """With other weights, as a trainer sends them. CUDA graphs need them in the same place."""
    from vllm.model_executor.model_loader import reload

    checkpoint = Checkpoint(case)
    for module in modules:
        places = [tensor.data_ptr() for tensor in module.parameters()]
        reload.initialize_layerwise_reload(module)
        checkpoint.load(module)
        reload.finalize_layerwise_reload(module, None)
        assert places == [tensor.data_ptr() for tensor in module.parameters()]
    return moe_cases.outcome(case, functools.partial(run, checkpoint, modules))


def declined(config):
    """Whether vLLM got the layer's weights as they were, by what was in our way."""
    from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe import (
        compressed_tensors_moe_wna16 as wna16,
    )

    from gputune.engines import gpu, vllm_formats
    from gputune.ops import runtime

    def fail(what):
        return mock.Mock(side_effect=RuntimeError(f"a planted fault in {what}"))

    kimi = Case(quant="int4_group32", experts=6)  # a kind that has not started
    offload, kernels = config.offload_config.uva, config.kernel_config
    obstacles = {
        "nothing": (kimi, contextlib.nullcontext()),
        "not listed": (
            dataclasses.replace(kimi, zero_points=True),
            mock.patch.dict(os.environ, GPUTUNE_4BIT="int4_group32,mxfp4"),
        ),
        "turned off": (kimi, mock.patch.dict(os.environ, GPUTUNE_4BIT="none")),
        "activation": (
            dataclasses.replace(kimi, activation="swiglu_step"),
            contextlib.nullcontext(),
        ),
        "reordering": (kimi, contextlib.nullcontext()),
        "asked for": (kimi, mock.patch.object(kernels, "moe_backend", "triton")),
        "offloaded": (kimi, mock.patch.object(offload, "cpu_offload_gb", 1)),
        "other GPU": (kimi, mock.patch.object(gpu, "is_hopper", lambda device: False)),
        "packing fails": (kimi, mock.patch.object(vllm_formats, "pack", fail("packing"))),
        "loading fails": (
            dataclasses.replace(kimi, experts=4),
            mock.patch.object(runtime, "make_plan", fail("loading")),
        ),
    }
    results = {}
    for name, (case, obstacle) in obstacles.items():
        method = wna16.CompressedTensorsWNA16MoEMethod
        with obstacle, mock.patch.object(method, "process_weights_after_loading") as vllms:
            order = "group" if name == "reordering" else None
            module = build(name, case, config=compressed_config(case, actorder=order))
            Checkpoint(case).load(module)
            codes = module.w13_weight_packed.clone()
            module.quant_method.process_weights_after_loading(module)
        results[name] = vllms.called and torch.equal(module.w13_weight_packed, codes)
    return results


def declined_by_release():
    from vllm.model_executor.layers import fused_moe
    from vllm.model_executor.layers.quantization import mxfp4

    backend = mxfp4.Mxfp4MoeBackend.MARLIN, mock.Mock()
    with (
        mock.patch.object(mxfp4, "select_mxfp4_moe_backend", return_value=backend),
        mock.patch.object(mxfp4.GptOssMxfp4MoEMethod, "process_weights_after_loading") as vllms,
    ):
        options = {"params_dtype": torch.bfloat16, "activation": "swigluoai", "has_bias": True}
        layer = fused_moe.FusedMoE(
            8, 2, 256, 128, quant_config=mxfp4.GptOssMxfp4Config(), **options
        )
        layer.routed_experts.quant_method.process_weights_after_loading(layer.routed_experts)
    return {"release": vllms.called}


def main():
    chosen = [name for name, case in CASES.items() if {name, f"--{case.writer}"} & set(sys.argv)]
    names = chosen or CASES
    with vllm_layers.worker() as (config, start):
        if "--older" in sys.argv:
            return print(json.dumps({"declined": declined_by_release()}))
        import gputune.engines

        if MOCKED:
            import mock_gpu

            mock_gpu.install_packing()
            mock_gpu.faults.update(sys.argv)
        checkpoints = {name: Checkpoint(CASES[name]) for name in names}
        ranks = {
            name: [load(name, checkpoint, rank) for rank in range(CASES[name].tp * CASES[name].ep)]
            for name, checkpoint in checkpoints.items()
        }
        start()
        report = {}
        report["cases"] = {
            name: moe_cases.outcome(CASES[name], functools.partial(run, checkpoints[name], modules))
            for name, modules in ranks.items()
        }
        for name in {"gpt_oss_ep", "kimi_tp"} & set(names):
            report["cases"][f"{name} reloaded"] = reloaded(CASES[name], ranks[name])
        report["kinds"] = gputune.engines.summary()
        if MOCKED and not chosen:
            report["declined"] = declined(config)
    print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
