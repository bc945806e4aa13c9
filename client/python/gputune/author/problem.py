"""One shape of an author's op: its arguments, what they should become, and the verdict."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from gputune.author.definition import Definition
from gputune.author.guards import Guarded, Poisoning, storage_bytes
from gputune_triton.protocol import Failure, Fields

# The same as for .cu kernels. Integers must be equal.
RTOL = {
    torch.bfloat16: 2**-6,
    torch.float16: 2**-9,
    torch.float32: 1e-4,
    torch.float64: 1e-11,
    torch.float8_e4m3fn: 2**-3,
    torch.float8_e5m2: 2**-2,
}
DTYPES = dict(zip(["bf16", "fp16", "fp32", "fp64", "fp8_e4m3", "fp8_e5m2"], RTOL, strict=True))
WRITTEN_SAMPLE = 1 << 20
OUTLIER_FACTOR = 8
CHUNK = 1 << 24  # elements compared at once, in fp64


def as_keywords(shape: Fields) -> Fields:
    """An axis with `dtype` in its name becomes a torch.dtype."""
    return {
        name: DTYPES.get(value) or getattr(torch, value, value)
        if "dtype" in name and isinstance(value, str)
        else value
        for name, value in shape.items()
    }


def make_arguments(definition: Definition, shape: Fields) -> tuple[Any, ...]:
    made = definition.inputs(**as_keywords(shape))
    return tuple(made) if isinstance(made, tuple | list) else (made,)


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _typical_size(values: torch.Tensor) -> float:
    sizes = values[:: values.numel() // 4096 | 1].cpu().double().abs()
    sizes = sizes[(sizes > 0) & sizes.isfinite()]
    return float(sizes.median()) if sizes.numel() else 0.0


def _written(after: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
    """Some of the values that changed. The rest of an output may be anything, of any size."""
    step = after.numel() // WRITTEN_SAMPLE | 1
    new, old = (tensor.reshape(-1)[::step].double() for tensor in (after, before))
    return new[new != old]


def _mismatch(
    actual: torch.Tensor, expected: torch.Tensor, definition: Definition, typical: float | None
) -> str | None:
    if actual.shape != expected.shape:
        return f"has shape {tuple(actual.shape)}, not {tuple(expected.shape)}"
    if actual.is_complex() and expected.is_complex():
        actual, expected = torch.view_as_real(actual), torch.view_as_real(expected)
    actual, expected = actual.reshape(-1), expected.reshape(-1).to(actual.device)
    usual = max(RTOL[actual.dtype], definition.least_rtol) if actual.dtype in RTOL else 0
    rtol = usual if definition.rtol is None else definition.rtol
    atol = (
        rtol * (typical or _typical_size(expected)) if definition.atol is None else definition.atol
    )
    for start in range(0, actual.numel(), CHUNK):
        got, wanted = actual[start : start + CHUNK], expected[start : start + CHUNK]
        if rtol or atol or got.is_floating_point():
            close = torch.isclose(got.double(), wanted.double(), rtol, atol, equal_nan=False)
        else:
            close = got == wanted
        if not close.all() and got.is_floating_point() and definition.outliers:
            few = int(close.logical_not().sum()) <= definition.outliers * got.numel()
            wide = OUTLIER_FACTOR * rtol, OUTLIER_FACTOR * atol
            close = torch.isclose(got.double(), wanted.double(), *wide) if few else close
        if not close.all():
            at = int(close.to(torch.uint8).argmin())
            return (
                f"is {got[at].item()} at element {start + at}, not {wanted[at].item()} "
                f"(rtol {rtol:.3g}, atol {atol:.3g})"
            )
    return None


class Problem:
    """The arguments that the reference changes are in-out. The rest must stay as they are."""

    def __init__(self, definition: Definition, shape: Fields, default: Fields) -> None:
        self._definition = definition
        self._loaded: set[str] = set()
        torch.manual_seed(0)
        with Poisoning():
            self._originals = make_arguments(definition, shape)
        reference: Callable[..., Any] = definition.reference or (
            lambda *arguments: definition.run(*arguments, **default)
        )
        self._lay_out()
        with Poisoning():
            self._expected = [tensor.clone() for tensor in _tensors(reference(*self.arguments))]
        self._changed = self._changed_storages()
        self._expected_arguments = {
            index: tensor.clone()
            for index, (key, tensor) in enumerate(self._argument_tensors())
            if key in self._changed
        }
        originals = _tensors(self._originals)
        self._typical = {
            index: _typical_size(_written(tensor, originals[index]))
            for index, tensor in self._expected_arguments.items()
            if tensor.is_floating_point()
        }
        if not self._expected and not self._changed:
            raise Failure("error", "the reference neither returns a tensor nor changes one")
        self._keys = [key for key, _ in self._argument_tensors()]
        scratch = {self._keys[index] for index in definition.scratch}
        # What is a kernel's only output is no scratch space.
        self._optional = scratch if self._changed - scratch else set()
        self._changed |= self._optional

    def _lay_out(self) -> None:
        """Fresh arguments. Those that share memory go on sharing it."""
        self._storages: dict[int, tuple[Guarded, torch.Tensor]] = {}

        def guard(tensor: torch.Tensor) -> torch.Tensor:
            key, number = tensor.untyped_storage().data_ptr(), len(self._storages)
            if key not in self._storages:
                label = f"the argument of shape {tuple(tensor.shape)} (tensor {number})"
                self._storages[key] = Guarded(tensor, number, label), storage_bytes(tensor)
            return self._storages[key][0].view_as(tensor)

        self.arguments = pytree.tree_map_only(torch.Tensor, guard, self._originals)

    def _argument_tensors(self) -> list[tuple[int, torch.Tensor]]:
        keys = [tensor.untyped_storage().data_ptr() for tensor in _tensors(self._originals)]
        return list(zip(keys, _tensors(self.arguments), strict=True))

    def _changed_storages(self) -> set[int]:
        return {k for k, (copy, first) in self._storages.items() if not copy.data.equal(first)}

    def restore(self) -> None:
        for key in self._changed:
            copy, original = self._storages[key]
            copy.data.copy_(original)

    def launch(self, config: Fields) -> Any:
        return self._definition.run(*self.arguments, **config)

    def load(self, config: Fields) -> None:
        """A first launch may compile, load and allocate, which would outlast the timer's hold. The
        check may have been another process's, before a restart."""
        if (key := repr(config)) not in self._loaded:
            self.restore()
            self.launch(config)
            self._loaded.add(key)

    def _fault(self, config: Fields) -> str | None:
        guarded = [copy for copy, _ in self._storages.values()]
        with Poisoning(guarded):
            results = _tensors(self.launch(config))
        if breach := next(filter(None, (zone.breach() for zone in guarded)), None):
            return breach
        changed = self._changed_storages()
        for key in changed - self._changed:
            return f"it changed {self._storages[key][0].label}, which the reference leaves alone"
        if len(results) != len(self._expected):
            return f"it returns {len(results)} tensors, and the reference {len(self._expected)}"
        arguments = _tensors(self.arguments)
        pairs: list[tuple[str, torch.Tensor, torch.Tensor, float | None]] = [
            (f"result {i}", results[i], wanted, None) for i, wanted in enumerate(self._expected)
        ]
        pairs += [
            (f"tensor argument {i}", arguments[i], t, self._typical.get(i))
            for i, t in self._expected_arguments.items()
            if self._keys[i] not in self._optional - changed
        ]
        for name, actual, expected, typical in pairs:
            if problem := _mismatch(actual, expected, self._definition, typical):
                return f"{name} {problem}"
        return None

    def check(self, config: Fields) -> None:
        self.restore()
        fault: str | None = "unfinished"
        try:
            fault = self._fault(config)
        finally:
            if fault:
                self._lay_out()
        if fault:
            raise Failure("wrong", fault)
