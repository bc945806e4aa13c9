"""Gives the tensors that a callable makes guard zones, and poisons those that start empty."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

GUARD_BYTES = 256 << 10
EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
FILLED = {"zeros", "zeros_like", "new_zeros", "ones", "ones_like", "full", "full_like", "clone"}
NAN_BYTE, UNLIKELY_BYTE = 0xFF, 0xA5


def storage_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def poison(tensor: torch.Tensor) -> None:
    if tensor.dtype != torch.bool:
        storage_bytes(tensor).fill_(NAN_BYTE if tensor.is_floating_point() else UNLIKELY_BYTE)


class Guarded:
    """A copy of a tensor's storage between two zones that read as NaN. Each `number` has its own
    mark, which exposes a copy from one guard to another."""

    def __init__(self, tensor: torch.Tensor, number: int, label: str) -> None:
        self.label = label
        source = storage_bytes(tensor)
        self._mark = torch.full(
            (GUARD_BYTES // 2,), 0x7F81 + number % 127, dtype=torch.int16, device=tensor.device
        ).view(torch.uint8)
        self._whole = torch.cat([self._mark, source, self._mark])
        self.data = self._whole[GUARD_BYTES:-GUARD_BYTES]

    def view_as(self, tensor: torch.Tensor) -> torch.Tensor:
        offset = GUARD_BYTES // tensor.element_size() + tensor.storage_offset()
        view = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return view.set_(self._whole.untyped_storage(), offset, tensor.shape, tensor.stride())

    def breach(self) -> str | None:
        if not torch.equal(self._whole[:GUARD_BYTES], self._mark):
            return f"it wrote out of bounds, before the start of {self.label}"
        if not torch.equal(self._whole[-GUARD_BYTES:], self._mark):
            return f"it wrote out of bounds, past the end of {self.label}"
        return None


class Poisoning(TorchFunctionMode):
    """Else an output would often get the memory of the last right answer. Given a list, it also
    guards new tensors, and adds them to it."""

    def __init__(self, guarded: list[Guarded] | None = None) -> None:
        super().__init__()
        self._guarded = guarded

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        made = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name not in EMPTY | FILLED or (kwargs or {}).get("out") is not None:
            return made
        if made.is_meta or made.layout != torch.strided or made.requires_grad or not made.numel():
            return made
        if name in EMPTY:
            poison(made)
        if self._guarded is None:
            return made
        label = f"a tensor of shape {tuple(made.shape)} from {name}()"
        self._guarded.append(Guarded(made, len(self._guarded), label))
        return self._guarded[-1].view_as(made)
