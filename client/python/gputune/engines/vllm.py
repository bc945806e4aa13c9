"""The vLLM adapter's hooks. Only workers import `vllm_experts` and `vllm_four_bit`."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from gputune.engines import log
from gputune.engines.imports import replace_function, when_imported

ORACLES = {
    "vllm.model_executor.layers.fused_moe.oracle.unquantized": "select_unquantized_moe_backend",
    "vllm.model_executor.layers.fused_moe.oracle.fp8": "select_fp8_moe_backend",
}


def _hook_oracle(name: str, module: ModuleType) -> None:
    select: Callable[..., tuple[Any, Any]] = getattr(module, name)

    @functools.wraps(select)
    def select_ours(*args: Any, **named: Any) -> tuple[Any, Any]:
        stock = select(*args, **named)
        with log.survive("MoE layers are left to vLLM"):
            from gputune.engines import vllm_experts

            return vllm_experts.select(stock, *args, **named)
        return stock

    replace_function(module, name, select_ours)


def _hook_layer(module: ModuleType) -> None:
    get_method = module.RoutedExperts._get_quant_method

    @functools.wraps(get_method)
    def get_and_watch_method(*args: Any, **named: Any) -> Any:
        method = get_method(*args, **named)
        with log.survive("4-bit MoE layers are left to vLLM"):
            from gputune.engines import vllm_four_bit

            vllm_four_bit.watch(method)
        return method

    module.RoutedExperts._get_quant_method = get_and_watch_method


def _hook_worker(module: ModuleType) -> None:
    load_model = module.Worker.load_model

    # The weights are final by then, and the KV cache is not sized yet.
    @functools.wraps(load_model)
    def load_model_and_start(worker: Any, *args: Any, **named: Any) -> Any:
        result = load_model(worker, *args, **named)
        with log.survive("MoE layers are not tuned"):
            from gputune.engines import vllm_experts

            vllm_experts.start(worker.vllm_config)
        with log.survive("Mamba and LoRA kernels keep vLLM's configs"):
            from gputune.engines import vllm_tables

            vllm_tables.start(worker.vllm_config, worker.get_model(), worker.device)
        return result

    module.Worker.load_model = load_model_and_start


def register() -> None:
    for module, function in ORACLES.items():
        when_imported(module, functools.partial(_hook_oracle, function))
    when_imported("vllm.model_executor.layers.fused_moe.routed_experts", _hook_layer)
    when_imported("vllm.v1.worker.gpu_worker", _hook_worker)
