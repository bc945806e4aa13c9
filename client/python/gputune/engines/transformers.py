"""Importing this module gives transformers `experts_implementation="gputune"`."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.integrations import finegrained_fp8, moe

from gputune.engines import gpu, log, startup
from gputune.engines.layers import Call, Choice, EngineInfo, Layer, Scaling
from gputune.errors import InvalidError

ENGINE = EngineInfo(
    "transformers", "transformers", transformers.__version__, has_triton_kernel=False
)
MOST_TOKENS = 4096
GATED_ACTIVATIONS = {
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
}
Forward = Callable[[Any, Tensor, Tensor, Tensor], Tensor]

_layers: "weakref.WeakKeyDictionary[Any, tuple[object, Layer]]" = weakref.WeakKeyDictionary()


def _activation(module: Any) -> str:
    name = type(getattr(module, "act_fn", None)).__name__
    if isinstance(module, finegrained_fp8.FP8Experts):
        is_plain = module.swiglu_alpha is None and module.limit is None
    else:
        is_plain = type(module)._apply_gate is moe._default_apply_gate
    if not module.has_gate and name == "ReLUSquaredActivation":
        return "relu2"
    if module.has_gate and is_plain and name in GATED_ACTIVATIONS:
        return GATED_ACTIVATIONS[name]
    raise InvalidError(f"our kernel lacks the activation of {type(module).__name__}")


def _options(module: Any, up: str) -> dict[str, Any]:
    if module.is_transposed or not module.is_concatenated:
        raise InvalidError("the weights are transposed or interleaved")
    options: dict[str, Any] = {"activation": _activation(module)}
    if module.has_bias:
        options["gate_up_bias"] = getattr(module, f"{up}_bias")
        options["down_bias"] = module.down_proj_bias
    if isinstance(module, finegrained_fp8.FP8Experts):
        if not module.block_size or module.activation_scheme != "dynamic":
            raise InvalidError("in transformers we take fp8 only with block scales")
        options["quant"] = Scaling(module.block_size).quant()
        options["gate_up_scales"] = getattr(module, f"{up}_scale_inv")
        options["down_scales"] = module.down_proj_scale_inv
    return options


def _bind(module: Any, x: Tensor, topk: int) -> Layer:
    up = "gate_up_proj" if module.has_gate else "up_proj"
    gate_up, down = getattr(module, up), module.down_proj
    bound_to = gate_up.data_ptr(), down.data_ptr(), topk, x.dtype
    known = _layers.get(module)
    if known is None or known[0] != bound_to:
        options = functools.partial(_options, module, up)
        known = _layers[module] = bound_to, Layer(ENGINE, gate_up, down, topk, x.dtype, options)
        if not known[1].kind.choices:
            with torch.cuda.device_of(down):
                startup.start([(known[1], None)], MOST_TOKENS)
    return known[1]


def _run(choice: Choice, call: Call) -> Tensor:
    output: Tensor = call["ours" if choice.ours else "default"](*call["operands"])
    return output


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _forward(default: Forward, module: Any, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    layer = None
    if not gpu.is_nvidia(x.device):
        log.warn("MoE layers are left to transformers: they are on no NVIDIA GPU")
    elif torch.is_grad_enabled() and (x.requires_grad or module.down_proj.requires_grad):
        log.warn("MoE layers are left to transformers while it records gradients")
    else:
        with log.survive("MoE layers are left to transformers"):
            layer = _bind(module, x, ids.shape[-1])
    if layer is None:
        return default(module, x, ids, weights)
    call = {
        "ours": layer.ours,
        "default": functools.partial(default, module),
        "operands": (x, ids, weights),
    }
    # A model may be spread over several GPUs, and a plan runs only on the current one.
    with torch.cuda.device_of(x):
        output: Tensor = layer.kind.serve(len(x), _run, call)
    return output


def _register(interface: Any) -> None:
    def forward(
        module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
    ) -> Tensor:
        operands = hidden_states, top_k_index, top_k_weights
        output: Tensor = _forward(interface["grouped_mm"], module, *operands)
        return output

    interface.register("gputune", forward)


log.use("transformers.gputune")
_register(moe.ALL_EXPERTS_FUNCTIONS)
_register(finegrained_fp8.ALL_FP8_EXPERTS_FUNCTIONS)
