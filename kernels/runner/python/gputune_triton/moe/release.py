"""One installed release of an engine: its kernel, its launch code and its choice of config."""

import ast
import contextlib
import functools
import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import triton
import triton.language as tl

from gputune_triton import fake_tensor
from gputune_triton.calls import KernelCall, Recorder
from gputune_triton.device import Device
from gputune_triton.moe.engines import Engine, version_of
from gputune_triton.moe.shape import Shape
from gputune_triton.moe.stand_ins import stand_ins
from gputune_triton.protocol import Failure, Fields, describe
from gputune_triton.source import Package, SourceError

KERNEL = "fused_moe_kernel"
SGLANG_LAYER = "srt/layers/moe/moe_runner/triton_utils/fused_moe.py"
# Triton compiles anew when one of these is or is not a multiple of 16, to the same instructions.
TOKEN_COUNTS = ("EM", "num_valid_tokens")
TRITON_DEFAULTS = {"num_warps": 4, "num_stages": 3}
FEATURES_UNUSED = {
    "B_zp": None,
    "bias": None,
    "use_int8_w8a8": False,
    "use_int8_w8a16": False,
    "use_int4_w4a16": False,
    "per_channel_quant": False,
    "is_marlin": False,
}


@functools.cache
def _parameters(function: Callable[..., Any]) -> dict[str, bool]:
    """Whether each must be given."""
    listed = inspect.signature(function).parameters.values()
    named = [p for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {p.name: p.default is p.empty for p in named}


def call_by_name(function: Callable[..., Any], values: Fields) -> Any:
    """Passes those of `values` that the function takes."""
    parameters = _parameters(function)
    if unknown := [name for name, needed in parameters.items() if needed and name not in values]:
        raise SourceError(f"{function.__name__} needs {', '.join(unknown)}, unknown to gputune")
    return function(**{name: values[name] for name in parameters if name in values})


def _normalised(config: Fields) -> Fields:
    """Spells out what Triton assumes, and drops what changes nothing, so that twins are equal."""
    kept = {name: value for name, value in config.items() if (name, value) != ("SPLIT_K", 1)}
    return kept | {name: kept.get(name, value) for name, value in TRITON_DEFAULTS.items()}


def _set_variable(name: str, value: str | None) -> str | None:
    before = os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value
    return before


class Release:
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
        self.engine, self.folder, self.device = engine, folder, device
        self.title = f"{engine.title} {version_of(folder)}"
        self._input_scale: Any = None
        replaced = stand_ins(device, lambda rows, *args, **kwargs: (rows, self._input_scale))
        if without_torch:
            replaced["torch"] = fake_tensor.TORCH
        self.package = Package(folder, engine.name, replaced)
        with self._understanding():
            namespace, name = self.package.find(engine.kernel_modules, engine.launchers)
            self._launcher = namespace[name]
            kernel = self._function(engine.kernel_modules, KERNEL)
            if not specialise:
                counts = [name for name in TOKEN_COUNTS if name in kernel.arg_names]
                kernel = triton.jit(kernel.fn, do_not_specialize=counts)
            self._recorder = namespace[KERNEL] = Recorder(kernel)
        code = "\n".join(map(ast.unparse, self.package.functions))
        self.kernel_hash = hashlib.sha256(code.encode()).hexdigest()[:16]

    @contextlib.contextmanager
    def _understanding(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = str(error) if isinstance(error, SourceError) else describe(error)
            raise Failure(
                "error",
                f"cannot use {self.title} in {self.folder}: {cause}. Update gputune, or set "
                f"{self.engine.source_variable} to another release",
            ) from error

    def _function(self, modules: tuple[str, ...], name: str) -> Any:
        namespace, _ = self.package.find(modules, (name,))
        return namespace[name]

    def config_function(self, name: str) -> Any:
        return self._function(self.engine.config_modules, name)

    @functools.cached_property
    def layer_reads_tma(self) -> bool:
        """Newer SGLang takes USE_TMA out of a config before its launcher sees it. Older releases
        do so for _down tables alone, and fail on the key in any other, as they must here."""
        layer = self.folder / SGLANG_LAYER
        return layer.exists() and b' config.pop("USE_TMA"' in layer.read_bytes()

    def skips_alignment(self, shape: Shape) -> bool:
        """With few tokens, newer vLLM gives each slot a tile of its own."""
        able = "naive_block_assignment" in self._recorder.kernel.arg_names
        return able and 4 * shape.slots <= shape.experts

    def aligned_length(self, shape: Shape, block_m: int) -> int:
        """The room that the engine makes for the padded slots, which sets the grid's size."""
        experts = shape.experts + self.engine.spare_experts
        return min(shape.slots * block_m, shape.slots + experts * (block_m - 1))

    def product(self, shape: Shape, arguments: Fields) -> list[KernelCall]:
        """What the engine's launcher would run for one product."""
        self._input_scale = arguments["A_scale"]
        formats = {
            "compute_type": getattr(tl, shape.result_dtype),
            "use_fp8_w8a8": shape.is_fp8,
            "block_shape": shape.block_shape,
        }
        with self._understanding():
            try:
                call_by_name(self._launcher, FEATURES_UNUSED | formats | arguments)
            finally:
                calls = self._recorder.take()
            if not calls:
                raise SourceError(f"{self._launcher.__name__} did not launch {KERNEL}")
        return calls

    def _ask(self, function: str, shape: Shape, **more: Any) -> Any:
        values = FEATURES_UNUSED | {
            "M": shape.tokens,
            "E": shape.experts,
            "N": shape.intermediate,
            "K": shape.hidden,
            "topk": shape.topk,
            "top_k": shape.topk,
            "w1_shape": (shape.experts, 2 * shape.intermediate, shape.hidden),
            "w2_shape": (shape.experts, shape.hidden, shape.intermediate),
            "dtype": "fp8_w8a8" if shape.is_fp8 else None,
            "block_shape": shape.block_shape,
            "block_n": shape.block_n,
            "block_k": shape.block_k,
        }
        with self._understanding():
            return call_by_name(self.config_function(function), values | more)

    def has_down_table(self, shape: Shape) -> bool:
        """Whether the installation has a separate table for the second product."""
        down = self._ask("get_moe_configs", shape, down_moe=True)
        return bool(down) and down != self._ask("get_moe_configs", shape)

    def heuristic_config(self, shape: Shape) -> Fields:
        """What runs where the engine finds no table."""
        return _normalised(self._ask("get_default_config", shape))

    def installed_config(self, shape: Shape) -> Fields:
        """What the engine would run in this environment."""
        with self._understanding():
            getattr(self.config_function("get_moe_configs"), "cache_clear", lambda: None)()
        try:
            return _normalised(self._ask("try_get_optimal_moe_config", shape))
        except Failure as failure:
            variable = self.engine.tables_variable
            if variable not in os.environ:
                raise
            self.config_with_tables(shape, None)  # fails too if the release is to blame
            raise Failure(
                "error",
                f"{self.title} cannot read its tables from {variable}={os.environ[variable]}: "
                f"{describe(failure.__cause__ or failure)}. Repair them or unset the variable",
            ) from failure

    def config_with_tables(self, shape: Shape, folder: Path | None) -> Fields:
        """What it would run if told to read `folder`; with None, as the release was shipped."""
        variable = self.engine.tables_variable
        before = _set_variable(variable, str(folder) if folder else None)
        try:
            return self.installed_config(shape)
        finally:
            _set_variable(variable, before)
