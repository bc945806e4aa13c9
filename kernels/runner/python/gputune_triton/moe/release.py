"""An engine's mixture-of-experts kernel, its launch code and its choice of config."""

import functools
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import triton
import triton.language as tl

from gputune_triton import fake_tensor
from gputune_triton.calls import KernelCall, Recorder
from gputune_triton.device import Device
from gputune_triton.engines import Engine
from gputune_triton.fake_tensor import FakeTensor
from gputune_triton.installation import Installation, call_by_name, parameters_of
from gputune_triton.moe.pair import TMA, join
from gputune_triton.moe.places import PLACES, SGLANG_LAYER, VLLM_LAYER
from gputune_triton.moe.shape import Shape
from gputune_triton.protocol import Fields

KERNEL = "fused_moe_kernel"
# Triton compiles anew when one of these is or is not a multiple of 16, to the same instructions.
TOKEN_COUNTS = ("EM", "num_valid_tokens")
TRITON_DEFAULTS = {"num_warps": 4, "num_stages": 3}
# The launchers of some releases quantise their input, which the layer has done already.
QUANTISERS = ("scaled_fp8_quant", "per_token_group_quant_fp8", "sglang_per_token_group_quant_fp8")
FEATURES_UNUSED = {
    "B_zp": None,
    "bias": None,
    "use_int8_w8a8": False,
    "use_int8_w8a16": False,
    "use_int4_w4a16": False,
    "is_marlin": False,
}


def _normalised(config: Fields) -> Fields:
    """Spells out what Triton assumes, and drops what changes nothing, so that twins are equal."""
    kept = {name: value for name, value in config.items() if (name, value) != ("SPLIT_K", 1)}
    return kept | {name: kept.get(name, value) for name, value in TRITON_DEFAULTS.items()}


class Release(Installation):
    """With `without_torch`, it launches on fakes only. With `specialise`, the kernel is left
    exactly as the engine compiles it, at the price of up to four compiles in place of one."""

    def __init__(
        self,
        engine: Engine,
        folder: Path,
        device: Device,
        *,
        without_torch: bool = False,
        specialise: bool = False,
    ) -> None:
        self._places = places = PLACES[engine.name]
        self._input_scale: Any = None
        self._unaligned: dict[Shape, bool] = {}
        replaced: Fields = dict.fromkeys(
            QUANTISERS, lambda rows, *args, **kwargs: (rows, self._input_scale)
        )
        if without_torch:
            replaced["torch"] = fake_tensor.TORCH
        super().__init__(engine, folder, device, replaced)
        with self.understanding():
            self._namespace, name = self.package.find(places.kernel_modules, places.launchers)
            self._launcher: Callable[..., Any] = self._namespace[name]
            kernel = self.function(places.kernel_modules, KERNEL)
            if not specialise:
                counts = [name for name in TOKEN_COUNTS if name in kernel.arg_names]
                kernel = triton.jit(kernel.fn, do_not_specialize=counts)
            self._recorder = self._namespace[KERNEL] = Recorder(kernel)
        self.kernel_hash = self.code_hash()

    def config_function(self, name: str) -> Any:
        return self.function(self._places.config_modules, name)

    @functools.cached_property
    def layer_reads_tma(self) -> bool:
        """Newer SGLang takes USE_TMA out of a config before its launcher sees it. Older releases
        do so for _down tables alone, and fail on the key in any other, as they must here."""
        return self.mentions(SGLANG_LAYER, f' config.pop("{TMA}"')

    @property
    def reads_pairs(self) -> bool:
        """Whether it reads a _down table, and USE_TMA in both."""
        return self.layer_reads_tma or "A_is_sorted" in parameters_of(self._launcher)

    @functools.cached_property
    def remote_slots(self) -> Literal["dropped", "by_expert", "together"]:
        """What becomes of slots whose expert is on another GPU. Those that are not dropped get
        tiles, which the kernel fills with zeros."""
        if self.engine.name == "sglang":
            return "together"
        drops = self.mentions(VLLM_LAYER, "ignore_invalid_experts=skip_invalid")
        return "dropped" if drops else "by_expert"

    def skips_alignment(self, shape: Shape) -> bool:
        """With few tokens, newer vLLM gives each slot a tile of its own."""
        if shape not in self._unaligned:
            able = "naive_block_assignment" in self._recorder.kernel.arg_names
            with self.understanding():
                self._unaligned[shape] = able and self._ask_to_skip(shape)
        return self._unaligned[shape]

    def _ask_to_skip(self, shape: Shape) -> bool:
        names = self._namespace
        if not names.offers("_prepare_expert_assignment"):
            # The rule from before it had a function of its own.
            return not shape.is_split and 4 * shape.slots <= shape.experts
        values = {
            "topk_ids": FakeTensor((shape.tokens, shape.topk), "int32"),
            "config": {"BLOCK_SIZE_M": 16},
            "num_tokens": shape.tokens,
            "top_k_num": shape.topk,
            "global_num_experts": shape.routed_experts,
            "expert_map": FakeTensor((shape.routed_experts,), "int32") if shape.is_split else None,
            "block_shape": shape.block_shape,
        }
        real = names["torch"]
        names["moe_align_block_size"] = lambda *args, **kwargs: ("aligned",)
        names["torch"] = SimpleNamespace(int32=None, full=lambda *args, **kwargs: None)
        try:
            return call_by_name(names["_prepare_expert_assignment"], values)[0] is None
        finally:
            names["torch"] = real

    def aligned_length(self, shape: Shape, block_m: int) -> int:
        """The room that the engine makes for the padded slots, which sets the grid's size."""
        groups = shape.experts + 1 if self.remote_slots == "together" else shape.routed_experts
        return min(shape.slots * block_m, shape.slots + groups * (block_m - 1))

    def product(self, shape: Shape, arguments: Fields) -> list[KernelCall]:
        """What the engine's launcher would run for one product."""
        self._input_scale = arguments["A_scale"]
        formats = {
            "compute_type": getattr(tl, shape.result_dtype),
            "use_fp8_w8a8": shape.is_fp8,
            "per_channel_quant": shape.per_channel_quant,
        }
        return self.record(self._launcher, self._recorder, FEATURES_UNUSED | formats | arguments)

    def _ask(self, function: str, shape: Shape, **more: Any) -> Any:
        values = FEATURES_UNUSED | {
            "M": shape.tokens,
            "E": shape.experts,
            "N": shape.intermediate,
            "K": shape.hidden,
            "topk": shape.topk,
            "top_k": shape.topk,
            "w1_shape": (shape.experts, shape.up_rows, shape.hidden),
            "w2_shape": (shape.experts, shape.hidden, shape.intermediate),
            "dtype": "fp8_w8a8" if shape.is_fp8 else None,
            "per_channel_quant": shape.per_channel_quant,
            "block_shape": shape.block_shape,
            "block_n": shape.block_n,
            "block_k": shape.block_k,
        }

        def choose() -> Any:
            getattr(self.config_function("get_moe_configs"), "cache_clear", lambda: None)()
            return call_by_name(self.config_function(function), values | more)

        return self.read_tables(choose)

    def has_down_table(self, shape: Shape) -> bool:
        """Whether the installation has a separate table for the second product."""
        down = self._ask("get_moe_configs", shape, down_moe=True)
        return bool(down) and down != self._ask("get_moe_configs", shape)

    def heuristic_config(self, shape: Shape) -> Fields:
        """What runs where the engine finds no table."""
        return _normalised(self._ask("get_default_config", shape))

    def installed_config(self, shape: Shape) -> Fields:
        """What the engine would run in this environment."""
        return _normalised(self._ask("try_get_optimal_moe_config", shape))

    def installed_pair(self, shape: Shape) -> Fields:
        """The same, with the second product's config."""
        up = self.installed_config(shape)
        table = self._ask("get_moe_configs", shape, down_moe=True)
        down = table[min(table, key=lambda tokens: abs(tokens - shape.tokens))] if table else None
        return self.as_pair(up, down and _normalised(down))

    def as_pair(self, up: Fields, down: Fields | None = None) -> Fields:
        """Spells out what the engine does without a _down row, or without USE_TMA in a row."""
        if self.engine.name == "sglang":
            return join({TMA: False} | up, {TMA: False} | (down or up))
        return join({TMA: True} | up, down if down and down.get(TMA) else up | {TMA: False})

    def config_with_tables(self, shape: Shape, folder: Path | None) -> Fields:
        """What it would run if told to read `folder`; with None, as the release was shipped."""
        with self.tables_in(folder):
            return self.installed_config(shape)
