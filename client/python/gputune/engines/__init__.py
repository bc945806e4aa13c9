"""Plug-ins for serving engines. See docs/engines/plugins.md.

`vllm`, `sglang` and `transformers` are the adapters. They describe each of the engine's layers as a
`layers.Layer`, and `startup.start` decides what those run.

Every engine process loads this module, so it imports nothing more until the plug-in is enabled.
"""

import importlib
import os
import sys
from typing import Any


def is_enabled() -> bool:
    return os.environ.get("GPUTUNE_ENABLE", "").strip().lower() in ("1", "true", "yes", "on")


def _register(adapter: str, logger: str) -> None:
    if not is_enabled():
        return
    from gputune.engines import log

    log.use(logger)
    with log.survive("autotuned kernels are left to Triton"):
        importlib.import_module(f"{__name__}.autotune")
    with log.survive("MoE layers are left to the engine"):
        importlib.import_module(f"{__name__}.{adapter}").register()


def register_vllm() -> None:
    """The entry point in `vllm.general_plugins`."""
    _register("vllm", "vllm.gputune")


def register_sglang() -> None:
    """The entry point in `sglang.srt.plugins`."""
    _register("sglang", "sglang.gputune")


def summary() -> list[dict[str, Any]]:
    """What each kind of layer in this process runs. Layers left to the engine are not listed."""
    layers = sys.modules.get(f"{__name__}.layers")
    return [kind.summary() for kind in layers.KINDS.values() if kind.choices] if layers else []
