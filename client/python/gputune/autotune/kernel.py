"""How an autotuned kernel and its launches appear as an op and its shapes. Capture, the runner and
serving must agree on all of it."""

import contextlib
import dis
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import triton.language as tl
from triton.runtime.autotuner import Autotuner, Heuristics

from gputune.errors import Error
from gputune_triton.calls import KernelCall
from gputune_triton.protocol import Fields

NAME_BYTES, TEXT_BYTES, MAX_FIELDS = 39, 35, 32  # a manifest's limits
SHORT_DTYPES = {"bfloat": "bf", "float": "fp"}


class Unreplayable(Error):
    """Why a kernel or a launch is left to Triton."""


def digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def spelling(value: Any) -> str | None:
    """Text that is the same in every process, if the value has one."""
    if isinstance(value, tl.constexpr):
        return spelling(value.value)
    if isinstance(value, tuple | list):
        parts = [spelling(part) for part in value]
        return None if None in parts else f"({','.join(map(str, parts))})"
    if isinstance(value, tl.dtype) or type(value).__name__ == "dtype":
        return str(value)
    return repr(value) if value is None or isinstance(value, int | float | str) else None


def autotuner_in(thing: Any) -> Any:
    """Triton's decorators keep what they wrap in `fn`."""
    while thing is not None and not isinstance(thing, Autotuner):
        thing = getattr(thing, "__dict__", {}).get("fn")
    return thing


@dataclass(frozen=True)
class Origin:
    """Where a kernel can be loaded from."""

    module: str
    file: str
    attribute: str
    is_script: bool

    @staticmethod
    def of(tuner: Any) -> "Origin":
        function = tuner.base_fn
        scope = function.__globals__
        names = (n for n in [function.__name__, *scope] if autotuner_in(scope.get(n)) is tuner)
        attribute = next(names, None)
        if not attribute or not scope.get("__file__"):
            raise Unreplayable("it is not a global of the file that defines it")
        file, spec = Path(scope["__file__"]).absolute(), scope.get("__spec__")
        is_script = not spec or spec.name != scope["__name__"]
        return Origin(spec.name if spec else file.stem, str(file), attribute, is_script)

    @property
    def op(self) -> str:
        """Kernels of one name are common: vLLM and SGLang each carry copies of fla's."""
        stem = re.sub(r"\W", "_", self.attribute.lower(), flags=re.ASCII)
        stem = stem.replace("_kernel", "")
        # Long names in one family differ at their ends.
        stem = stem if len(stem) <= NAME_BYTES - 7 else f"{stem[:16]}_{stem[-15:]}"
        return f"{stem}_{digest(f'{self.module}:{self.attribute}', 6)}"


def _is_foreign(module: str) -> bool:
    return module.partition(".")[0] in {"triton", "torch", *sys.stdlib_module_names}


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)


def _definitions(function: Any, seen: set[Any]) -> Iterator[str]:
    """Its source with the decorators, and that of the kernels and constants which it names."""
    seen.add(function)
    yield inspect.getsource(function)
    things = []
    for name in dict.fromkeys(_globals_read(function.__code__)):
        # Indexing also binds the name, where only part of the module has been run.
        with contextlib.suppress(KeyError):
            things.append((name, function.__globals__[name]))
    names = function.__code__.co_names
    for _, module in list(things):
        if isinstance(module, ModuleType) and not _is_foreign(module.__name__):
            things += [(name, vars(module)[name]) for name in names if name in vars(module)]
    for name, thing in things:
        inner = getattr(thing, "__dict__", {}).get("fn")
        if text := spelling(thing):
            yield f"{name}={text}"
        elif inspect.isfunction(inner) and inner not in seen and not _is_foreign(inner.__module__):
            yield from _definitions(inner, seen)


def kernel_hash(tuner: Any) -> str:
    """Unlike Triton's own key, it outlasts a new Triton and a kernel's move within its file."""
    configs = [sorted(config.all_kwargs().items()) for config in tuner.configs]
    try:
        return digest("\0".join([*_definitions(tuner.base_fn, set()), str(spelling(configs))]), 16)
    except OSError as error:
        raise Unreplayable(f"its source cannot be read: {error}") from error


def _dtypes_axis(dtypes: list[str], others: list[str]) -> str:
    short = (re.sub("b?float", lambda m: SHORT_DTYPES[m[0]], d.split(".")[-1]) for d in dtypes)
    listed = "-".join(sorted(set(short))) or "none"
    return f"{listed[: TEXT_BYTES - 9]}-{digest(repr([dtypes, others]), 8)}"


@dataclass(frozen=True)
class Launch:
    """What an autotuner was called with, after any heuristics above it."""

    tuner: Any
    grid: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @staticmethod
    def of(tuner: Any, kwargs: dict[str, Any]) -> "Launch":
        """During `Autotuner.run`."""
        own = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
        return Launch(tuner, kwargs["grid"], tuple(tuner.nargs.values()), own)

    @property
    def positional(self) -> dict[str, Any]:
        return dict(zip(self.tuner.arg_names, self.args, strict=False))

    @property
    def keywords(self) -> dict[str, Any]:
        """As Triton hands them to hooks."""
        return {**self.kwargs, "grid": self.grid, "warmup": False}

    def named(self, config: Any) -> dict[str, Any]:
        return {**self.positional, **self.keywords, **config.all_kwargs()}

    def shape(self) -> Fields:
        """Triton's cache key: an axis for each name in `key`, and one for the rest."""
        tuner = self.tuner
        given = {n: v for n, v in (self.positional | self.kwargs).items() if n in tuner.arg_names}
        taken = {"dtypes", "kernel"} | {n.lower() for c in tuner.configs for n in c.all_kwargs()}
        shape: Fields = {}
        others = []
        for name in dict.fromkeys(tuner.keys):
            axis = name.lower()[: NAME_BYTES - 4]
            while axis in taken or axis in shape:
                axis += "_"
            value = given.get(name)
            value = value.value if isinstance(value, tl.constexpr) else value
            is_integer = isinstance(value, int) and abs(value) < 2**53
            shape[axis] = int(value or 0) if is_integer else 0
            if not (text := spelling(value)):
                raise Unreplayable(f"its key has {name}, which is a {type(value).__name__}")
            others += [] if is_integer else [f"{name}={text}"]
        dtypes = [str(value.dtype) for value in given.values() if hasattr(value, "dtype")]
        return shape | {"dtypes": _dtypes_axis(dtypes, others)}

    def reset(self, config: Any) -> None:
        """What Triton does between its benchmarks and the real launch, as for `reset_to_zero`."""
        self.tuner.pre_hook(self.named(config), reset_only=True)

    def admits(self, config: Any) -> bool:
        """Whether the author's pruning lets a config pass that the author did not list."""
        prune, listed = self.tuner.early_config_prune, self.tuner.configs
        return not prune or config in prune([*listed, config], self.positional, **self.keywords)

    def call(self, config: Any) -> KernelCall:
        """Of the `triton.jit` function itself, after any heuristics below the autotuner."""
        kernel, kwargs = self.tuner.fn, self.kwargs | config.all_kwargs()
        while isinstance(kernel, Heuristics):
            for name, heuristic in kernel.values.items():
                kwargs[name] = heuristic({**self.positional, **self.keywords, **kwargs})
            kernel = kernel.fn
        if kernel.fn is not self.tuner.base_fn:
            raise Unreplayable(f"a {type(kernel).__name__} lies between autotune and jit")
        return KernelCall(kernel, self.grid, self.args, kwargs)

    def run(self, config: Any) -> None:
        if config.pre_hook:
            config.pre_hook(self.named(config))
        self.call(config)()
