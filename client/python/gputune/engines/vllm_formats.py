"""Where each of vLLM's 4-bit methods keeps a checkpoint's tensors, and how they are packed."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gputune.engines import daemon
from gputune.errors import InvalidError
from gputune.ops.moe_packing import FOUR_BIT, pack

PREFIXES = "w13_", "w2_"


class CheckpointMatrix(NamedTuple):
    """As `pack` takes them."""

    codes: Tensor
    scales: Tensor
    zero_points: Tensor | None = None
    global_scales: Tensor | None = None


def _padded(tensor: Tensor, axis: int, parts: int, size: int, wanted: int) -> Tensor:
    """Along `axis` lie `parts` runs that each stand for `size` weights. Zeros follow each run.

    A zero code is a zero weight in MXFP4, as a zero scale is in the other formats.
    """
    if size == wanted:
        return tensor
    runs = tensor.view(torch.uint8) if tensor.element_size() == 1 else tensor
    runs = runs.unflatten(axis, (parts, -1))
    shape = list(runs.shape)
    shape[axis + 1] = shape[axis + 1] * (wanted - size) // size
    padded = torch.cat([runs, runs.new_zeros(shape)], axis + 1)
    return padded.flatten(axis, axis + 1).view(tensor.dtype)


@dataclasses.dataclass
class Format:
    """One layer's tensors, in the checkpoint's layout."""

    quant: str
    source: str
    gate_up: CheckpointMatrix
    down: CheckpointMatrix
    biases: tuple[Tensor, Tensor] | None = None

    @property
    def has_zero_points(self) -> bool:
        return self.down.zero_points is not None

    @property
    def name(self) -> str:
        return self.quant + "_zp" * self.has_zero_points

    def packed(
        self, inner: int, wanted: int, activation: str, dtype: torch.dtype
    ) -> dict[str, Tensor]:
        """By vLLM's names, with the intermediate size padded from `inner` to `wanted`."""
        if inner % FOUR_BIT[self.quant]:
            raise InvalidError(f"an intermediate size of {inner} cuts a group of {self.quant}")
        halves = 1 if activation in ("relu2", "swiglu_oai") else 2
        rows, columns = (1, 2) if self.source == "rows" else (2, 1)
        pad = functools.partial(_padded, size=inner, wanted=wanted)

        def pack_padded(name: str, matrix: CheckpointMatrix, axis: int, parts: int) -> Tensor:
            zero_points = matrix.zero_points
            return pack(
                name,
                pad(matrix.codes, axis, parts),
                pad(matrix.scales, axis, parts),
                quant=self.quant,
                activation=activation,
                dtype=dtype,
                zero_points=None if zero_points is None else pad(zero_points, axis, parts),
                global_scales=matrix.global_scales,
                source=self.source,
                cache_dir=daemon.private_cache_dir(),
            )

        tensors = {
            "w13_weight": pack_padded("gate_up", self.gate_up, rows, halves),
            "w2_weight": pack_padded("down", self.down, columns, 1),
        }
        if self.biases:
            gate_up, down = (bias.detach().to(dtype) for bias in self.biases)
            tensors |= {"w13_bias": pad(gate_up, 1, halves), "w2_bias": down}
        return tensors


def _read(module: Any, quant: str, source: str, *names: str) -> Format:
    """`names` are the ends of the parameters' names, in the order of `CheckpointMatrix`."""
    gate_up, down = (
        CheckpointMatrix(*(getattr(module, prefix + name).detach() for name in names))
        for prefix in PREFIXES
    )
    has_bias = getattr(module, "w13_bias", None) is not None
    biases = (module.w13_bias, module.w2_bias) if has_bias else None
    return Format(quant, source, gate_up, down, biases)


def _int4(bits: int, group: int) -> str:
    if bits != 4 or f"int4_group{group}" not in FOUR_BIT:
        scales = f"groups of {group}" if group > 0 else "a scale for each row"
        raise InvalidError(f"our kernel takes no int{bits} with {scales}")
    return f"int4_group{group}"


def _mxfp4(codes: str, method: Any, module: Any) -> Format:
    return _read(module, "mxfp4", "rows", codes, "weight_scale")


def _nvfp4(module: Any, codes: str, global_scales: str, power: int) -> Format:
    """`power` makes multipliers of the global scales. An ungated layer's are [experts, 1]."""
    stored = _read(module, "nvfp4", "rows", codes, "weight_scale")
    gate_up, down = (getattr(module, p + global_scales).detach() ** power for p in PREFIXES)
    stored.gate_up = stored.gate_up._replace(global_scales=gate_up.squeeze(1))
    stored.down = stored.down._replace(global_scales=down)
    return stored


def _modelopt_nvfp4(method: Any, module: Any) -> Format:
    if method.csf_scales:
        raise InvalidError("our kernel takes no compressed scales")
    return _nvfp4(module, "weight", "weight_scale_2", 1)


def _compressed_nvfp4(method: Any, module: Any) -> Format:
    return _nvfp4(module, "weight_packed", "weight_global_scale", -1)


def _compressed_int4(method: Any, module: Any) -> Format:
    if method.weight_quant.actorder in ("group", "dynamic"):
        raise InvalidError("our kernel takes no activation reordering")
    quant = _int4(method.num_bits, method.group_size)
    zero_points = [] if method.symmetric else ["weight_zero_point"]
    return _read(module, quant, "rows", "weight_packed", "weight_scale", *zero_points)


def _gptq(method: Any, module: Any) -> Format:
    config = method.quant_config
    if config.desc_act or not config.is_sym:  # vLLM 0.35 refuses both itself
        raise InvalidError("we take GPTQ only if it is symmetric, without activation reordering")
    stored = _read(
        module, _int4(config.weight_bits, config.group_size), "gptq", "qweight", "scales"
    )
    if not module._loaded_expert_biases:  # vLLM makes room for them in every layer
        stored.biases = None
    return stored


def _awq(method: Any, module: Any) -> Format:
    config = method.quant_config
    if not config.zero_point:
        raise InvalidError("we take AWQ only with zero points")
    quant = _int4(config.weight_bits, config.group_size)
    return _read(module, quant, "awq", "qweight", "scales", "qzeros")


# By exact class: a subclass may keep its weights in another way.
READERS: dict[str, Callable[[Any, Any], Format]] = {
    "GptOssMxfp4MoEMethod": functools.partial(_mxfp4, "weight"),
    "Mxfp4MoEMethod": functools.partial(_mxfp4, "weight"),
    "MarlinMxfp4MoEMethod": functools.partial(_mxfp4, "weight"),
    "CompressedTensorsW4A4Mxfp4MoEMethod": functools.partial(_mxfp4, "weight_packed"),
    "ModelOptNvFp4FusedMoE": _modelopt_nvfp4,
    "CompressedTensorsW4A4Nvfp4MoEMethod": _compressed_nvfp4,
    "CompressedTensorsWNA16MoEMethod": _compressed_int4,
    "AutoGPTQMoEMethod": _gptq,
    "AutoAWQMoEMethod": _awq,
}
