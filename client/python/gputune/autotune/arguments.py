"""A launch's arguments as JSON and a bounded amount of tensor data, and the way back."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from gputune.autotune.kernel import Unreplayable
from gputune_triton.protocol import Fields

MIB = 1 << 20
LAUNCH_BYTES = 16 * MIB
FLOAT_BYTES = 2 * MIB  # a larger tensor is replayed with random values like its own
WHOLE_STORAGE_BYTES = 1 * MIB  # kernels read past views such as `offsets[:-1]`
ALIGNMENT = 256
SAMPLE = 16381
LARGEST_PLAUSIBLE = 2.0**15  # beyond it, a value is more likely uninitialised memory than data
MAD_TO_DEVIATION = 1.4826
ADDRESSES = (1 << 44, 1 << 47)


def _dtype(name: str) -> Any:
    return getattr(torch, name.removeprefix("torch."))


def _whole(tensor: torch.Tensor) -> torch.Tensor:
    count = tensor.untyped_storage().nbytes() // tensor.element_size()
    return tensor.as_strided((count,), (1,), 0)


def _without_repeats(tensor: torch.Tensor) -> torch.Tensor:
    sizes = [
        n if step else min(n, 1) for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    return tensor.as_strided(sizes, tensor.stride())


def _span(tensor: torch.Tensor) -> tuple[int, int]:
    """In bytes of its storage."""
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    start, size = int(tensor.storage_offset()), tensor.element_size()
    return start * size, (start + (last + 1 if tensor.numel() else 0)) * size


def _statistics(tensor: torch.Tensor) -> Fields:
    """Robust ones, since an output holds whatever was in its memory before."""
    places = torch.arange(SAMPLE, device=tensor.device) * (tensor.numel() // SAMPLE | 1)
    indices = torch.unravel_index(places % tensor.numel(), tensor.shape)
    bits = tensor.view(torch.uint8) if tensor.element_size() == 1 else tensor
    sample = bits[indices].cpu().view(tensor.dtype).double()
    sample = sample[(sample != 0) & (sample.abs() < LARGEST_PLAUSIBLE)]
    if not sample.numel():
        sample = torch.linspace(-1, 1, 101)
    centre = sample.median()
    spread = MAD_TO_DEVIATION * (sample - centre).abs().median()
    figures = {"centre": centre, "spread": spread, "low": sample.min(), "high": sample.max()}
    return {name: float(figure) for name, figure in figures.items()}


def _must_keep(tensor: torch.Tensor) -> bool:
    """Indices, lengths and masks steer a kernel. Large tensors of bytes are quantised data."""
    is_data = tensor.dtype in (torch.int8, torch.uint8) and tensor.nbytes > FLOAT_BYTES
    return not tensor.is_floating_point() and not is_data


class Recording:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._tensors: list[tuple[str, torch.Tensor]] = []
        self.data: list[torch.Tensor] = []
        encoded = {name: self._encode(name, value) for name, value in values.items()}
        self._starts: dict[int, int] = {}
        parts = self._parts()
        buffers = self._buffers([part for _, part in parts])
        self.description: Fields = {
            "values": encoded,
            "buffers": buffers,
            "tensors": [self._view(tensor) for _, tensor in self._tensors],
            "contents": self._contents(parts),
        }

    def _encode(self, name: str, value: Any) -> Any:
        if type(value) is float and not math.isfinite(value):  # JSON has no such numbers
            return {"float": repr(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, torch.Tensor):
            self._tensors.append((name, value.detach()))
            return {"tensor": len(self._tensors) - 1}
        if type(value) in (tuple, list, torch.Size):
            kind = "list" if isinstance(value, list) else "tuple"
            return {kind: [self._encode(name, part) for part in value]}
        if isinstance(value, tl.constexpr):
            return {"constexpr": self._encode(name, value.value)}
        if type(value) is tl.dtype:
            return {"triton_dtype": value.name}
        if isinstance(value, torch.dtype):
            return {"torch_dtype": str(value)}
        if type(value) is TensorDescriptor:
            return {"descriptor": {k: self._encode(name, v) for k, v in vars(value).items()}}
        raise Unreplayable(f"its argument {name} is a {type(value).__name__}")

    def _parts(self) -> list[tuple[str, torch.Tensor]]:
        """The memory whose contents matter, each piece once."""
        if len({tensor.device for _, tensor in self._tensors}) != 1:
            raise Unreplayable("its tensors are not on exactly one device")
        parts = {}
        for name, tensor in self._tensors:
            small = tensor.untyped_storage().nbytes() <= WHOLE_STORAGE_BYTES
            part = _whole(tensor) if small else _without_repeats(tensor)
            identity = part.untyped_storage().data_ptr(), part.data_ptr(), part.shape, part.stride()
            parts[identity, part.dtype] = name, part
        return list(parts.values())

    def _buffers(self, parts: Sequence[torch.Tensor]) -> list[int]:
        """One for each storage, as large as what the launch sees of it, and as aligned."""
        ends: dict[int, int] = {}
        for part in parts:
            storage, (start, end) = part.untyped_storage().data_ptr(), _span(part)
            start -= start % ALIGNMENT
            self._starts[storage] = min(start, self._starts.get(storage, start))
            ends[storage] = max(end, ends.get(storage, end))
        sizes = (ends[storage] - start for storage, start in self._starts.items())
        return [max(1, -(-size // ALIGNMENT)) * ALIGNMENT for size in sizes]

    def _view(self, tensor: torch.Tensor) -> Fields:
        storage = tensor.untyped_storage().data_ptr()
        return {
            "buffer": list(self._starts).index(storage),
            "dtype": str(tensor.dtype),
            "shape": list(tensor.shape),
            "strides": list(tensor.stride()),
            "offset": (_span(tensor)[0] - self._starts[storage]) // tensor.element_size(),
        }

    def _contents(self, parts: list[tuple[str, torch.Tensor]]) -> list[Fields]:
        contents, room = [], LAUNCH_BYTES
        for name, part in sorted(parts, key=lambda p: (not _must_keep(p[1]), p[1].nbytes)):
            if _must_keep(part) and part.nbytes > room:
                raise Unreplayable(
                    f"with {name}, its integer tensors exceed {LAUNCH_BYTES // MIB} MiB"
                )
            if _must_keep(part) or part.nbytes <= min(room, FLOAT_BYTES):
                room -= part.nbytes
                contents.append(self._view(part) | {"data": len(self.data)})
                self.data.append(_values(name, part))
            else:
                contents.append(self._view(part) | {"random": _statistics(part)})
        # Where pieces overlap, indices are written last.
        return contents[::-1]


def _values(name: str, tensor: torch.Tensor) -> torch.Tensor:
    copy = tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
    if copy.dtype in (torch.int64, torch.uint64):
        numbers = copy.view(torch.int64)
        numbers = numbers[numbers != 0]
        if numbers.numel() and ADDRESSES[0] <= numbers.min() and numbers.max() < ADDRESSES[1]:
            raise Unreplayable(f"its argument {name} holds addresses")
    # An output starts with anything, and a NaN that no config overwrites would equal no other.
    if copy.is_floating_point():
        copy = torch.where(copy.double().isnan(), 0, copy.double()).to(copy.dtype)
    return copy


def _fill(view: torch.Tensor, statistics: Fields) -> None:
    values = torch.randn(view.shape, device=view.device)
    values.mul_(statistics["spread"]).add_(statistics["centre"])
    view.copy_(values.clamp_(statistics["low"], statistics["high"]))


def make_tensors(description: Fields, data: Sequence[torch.Tensor], device: str) -> list[Any]:
    """With the recorded strides, alignment and sharing of memory."""
    buffers = [torch.zeros(n, dtype=torch.uint8, device=device) for n in description["buffers"]]

    def view(spec: Fields) -> torch.Tensor:
        typed = buffers[spec["buffer"]].view(_dtype(spec["dtype"]))
        return typed.as_strided(spec["shape"], spec["strides"], spec["offset"])

    for piece in description["contents"]:
        if "data" in piece:
            view(piece).copy_(data[piece["data"]])
        else:
            _fill(view(piece), piece["random"])
    return [view(spec) for spec in description["tensors"]]


def decode(value: Any, tensors: Sequence[Any]) -> Any:
    """One of a description's `values`, around the given tensors."""
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "tensor":
        return tensors[content]
    if kind == "float":
        return float(content)
    if kind in ("tuple", "list"):
        parts = [decode(part, tensors) for part in content]
        return parts if kind == "list" else tuple(parts)
    if kind == "constexpr":
        return tl.constexpr(decode(content, tensors))
    if kind == "descriptor":
        return TensorDescriptor(**{name: decode(part, tensors) for name, part in content.items()})
    return tl.dtype(content) if kind == "triton_dtype" else _dtype(content)
