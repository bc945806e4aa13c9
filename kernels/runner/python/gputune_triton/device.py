"""What is known of a GPU, whether it is at hand or only named by its architecture."""

import re
from dataclasses import dataclass

from gputune_triton.architectures import ARCHITECTURES
from gputune_triton.protocol import Failure, describe


@dataclass(frozen=True)
class Device:
    capability: int  # 90 for 9.0
    name: str = ""
    peak_flops: float = 0  # a second; 0 if unknown
    peak_bytes: float = 0
    shared_limit: int = 0  # the driver's figure, in bytes

    @staticmethod
    def from_arch(arch: str) -> "Device":
        match = re.fullmatch(r"sm_(\d{2,3})[a-z]?", arch)
        if not match:
            raise Failure("error", f"unknown architecture {arch!r}; expected one such as sm_90")
        return Device(int(match[1]))

    @staticmethod
    def current() -> "Device":
        import torch

        if torch.version.cuda is None:
            raise Failure("error", f"torch {torch.__version__} was built without CUDA")
        try:
            gpu = torch.cuda.get_device_properties(0)
        except RuntimeError as error:
            raise Failure("error", f"torch cannot use the GPU: {describe(error)}") from error
        capability = 10 * gpu.major + gpu.minor
        # Older releases of torch lack these.
        core_khz, memory_khz, bus_bits, shared = (
            getattr(gpu, name, 0)
            for name in (
                "clock_rate",
                "memory_clock_rate",
                "memory_bus_width",
                "shared_memory_per_block_optin",
            )
        )
        per_clock = gpu.multi_processor_count * ARCHITECTURES.get(capability, ARCHITECTURES[0])[1]
        # Memory makes two transfers a clock.
        return Device(
            capability,
            gpu.name,
            1e3 * core_khz * per_clock,
            2e3 * memory_khz * bus_bits / 8,
            shared,
        )

    def floor_us(self, flops: float, moved_bytes: float, eight_bit: bool) -> float | None:
        """The time at the hardware's limit, where that is known."""
        if not (self.peak_flops and self.peak_bytes):
            return None
        flops_per_s = self.peak_flops * (2 if eight_bit else 1)
        return 1e6 * max(flops / flops_per_s, moved_bytes / self.peak_bytes)

    @property
    def arch(self) -> str:
        return f"sm_{self.capability}"

    @property
    def shared_bytes(self) -> int:
        return self.shared_limit or 1024 * ARCHITECTURES.get(self.capability, ARCHITECTURES[0])[0]


def context_is_poisoned() -> bool:
    """After an illegal address or instruction, every call into CUDA fails."""
    import torch

    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False
