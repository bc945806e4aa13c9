"""What an engine's launch code asks of the rest of the engine, answered for one NVIDIA GPU."""

import re
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import triton
import triton.language as tl

from gputune_triton.device import Device

OTHER_HARDWARE = ("rocm", "hip", "xpu", "cpu", "tpu", "npu", "musa", "gfx95_supported")


def _always(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _as_number(capability: int | tuple[int, int]) -> int:
    return capability if isinstance(capability, int) else 10 * capability[0] + capability[1]


def _hardware_tests() -> dict[str, Callable[..., Any]]:
    tests = {f"is_{kind}": _always(False) for kind in OTHER_HARDWARE}
    return tests | {"is_cuda": _always(True), "is_cuda_alike": _always(True)}


def _vllm_platform(device: Device) -> SimpleNamespace:
    ours = device.capability
    return SimpleNamespace(
        **_hardware_tests(),
        get_device_name=_always(device.name),
        is_integrated_gpu=_always(False),
        is_arch_support_pdl=_always(ours >= 90),
        has_device_capability=lambda wanted, device_id=0: ours >= _as_number(wanted),
        is_device_capability=lambda wanted, device_id=0: ours == _as_number(wanted),
        is_device_capability_family=lambda wanted, device_id=0: ours // 10 == wanted // 10,
    )


class _Logger:
    """Passes on which table the engine reads, once, and drops its advice to tune."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __getattr__(self, level: str) -> Callable[..., None]:
        return self._log

    def _log(self, message: str, *args: object, **options: object) -> None:
        text = message % args if args else message
        if "config from" in text.replace("configuration", "config") and text not in self._said:
            self._said.add(text)
            print(text, file=sys.stderr)


def stand_ins(device: Device) -> dict[str, Any]:
    not_deterministic = SimpleNamespace(enable_deterministic_inference=False)
    return {
        "triton": triton,
        "tl": tl,
        "re": re,  # vLLM imports the regex package under this name
        "logger": _Logger(),
        # vLLM
        "HAS_TRITON": True,
        "current_platform": _vllm_platform(device),
        "vllm_is_batch_invariant": _always(False),
        # SGLang
        **_hardware_tests(),
        "get_device_name": _always(device.name),
        "is_sm90_supported": _always(device.capability // 10 == 9),
        "is_arch_support_pdl": _always(device.capability >= 90),
        "is_batch_invariant_mode_enabled": _always(False),
        "get_global_server_args": _always(not_deterministic),
        "get_server_args": _always(not_deterministic),
        "get_exec": _always(SimpleNamespace(deterministic=not_deterministic)),
        "padding_size": 0,
    }
