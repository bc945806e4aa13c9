"""Tensors without memory. They let launch code run in a process that never imports torch,
which takes longer than compiling a kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

ITEM_SIZES = {"float8_e4m3fn": 1, "bfloat16": 2, "float16": 2, "float32": 4, "int32": 4}


@dataclass(frozen=True)
class Dtype:
    name: str
    itemsize: int

    def __str__(self) -> str:
        return f"torch.{self.name}"


# What launch code may look up in `torch`.
TORCH = SimpleNamespace(**{name: Dtype(name, size) for name, size in ITEM_SIZES.items()})


class FakeTensor:
    """A contiguous, aligned tensor on a GPU."""

    device = SimpleNamespace(type="cuda", index=0)
    is_cuda = True

    def __init__(self, sizes: Sequence[int], dtype: str) -> None:
        self.shape = tuple(sizes)
        self.ndim = len(sizes)
        self.dtype: Dtype = getattr(TORCH, dtype)

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(math.prod(self.shape[after + 1 :]) for after in range(self.ndim))
        return strides if axis is None else strides[axis]

    def view(self, *sizes: int) -> "FakeTensor":
        rest = self.numel() // abs(math.prod(sizes))
        return FakeTensor([rest if size < 0 else size for size in sizes], self.dtype.name)

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return self.dtype.itemsize

    def is_contiguous(self) -> bool:
        return True

    def data_ptr(self) -> int:
        return 0
