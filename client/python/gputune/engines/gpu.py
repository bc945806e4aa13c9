"""What start-up asks of the GPU."""

import time
from collections.abc import Callable

import torch

HOLD_CYCLES = 2_000_000  # about 1 ms: longer than an engine's Python takes to queue a layer
MEMORY_SLACK = 64 << 20
MEMORY_PATIENCE_S = 3


def current() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def is_nvidia(device: torch.device) -> bool:
    return device.type == "cuda" and torch.version.hip is None


def name(device: torch.device) -> str:
    return str(torch.cuda.get_device_name(device))


def uuid(device: torch.device) -> str:
    kind = "MIG" if " MIG " in name(device) else "GPU"
    return f"{kind}-{torch.cuda.get_device_properties(device).uuid}"


def is_hopper(device: torch.device) -> bool:
    return tuple(torch.cuda.get_device_capability(device)) == (9, 0)


def free_memory(device: torch.device) -> int:
    """After giving back what torch has cached."""
    torch.cuda.empty_cache()
    return int(torch.cuda.mem_get_info(device)[0])


def await_memory(device: torch.device, free_before: int) -> None:
    """The driver frees a runner's memory a moment after its job has ended."""
    deadline = time.monotonic() + MEMORY_PATIENCE_S
    while free_memory(device) < free_before - MEMORY_SLACK and time.monotonic() < deadline:
        time.sleep(0.05)


class DuelTimer:
    """Takes a sample as the runners do: with the stream held until all is queued, and L2 cold."""

    def __init__(self, device: torch.device) -> None:
        cache_bytes = torch.cuda.get_device_properties(device).L2_cache_size
        self._ballast = torch.zeros(3 * cache_bytes // 4, device=device)

    def microseconds(self, run: Callable[[], object]) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(HOLD_CYCLES)
        self._ballast.sum()
        start.record()
        run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000
