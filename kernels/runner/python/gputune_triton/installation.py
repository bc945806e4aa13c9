"""An installed release of an engine, whose kernels and launch code are taken from its source."""

import ast
import contextlib
import functools
import hashlib
import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from gputune_triton.calls import KernelCall, Recorder
from gputune_triton.device import Device
from gputune_triton.engines import Engine, version_of
from gputune_triton.protocol import Failure, Fields, describe
from gputune_triton.source import Package, SourceError
from gputune_triton.stand_ins import stand_ins

T = TypeVar("T")


@functools.cache
def parameters_of(function: Callable[..., Any]) -> dict[str, bool]:
    """Whether each must be given."""
    listed = inspect.signature(function).parameters.values()
    named = [p for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {p.name: p.default is p.empty for p in named}


def call_by_name(function: Callable[..., Any], values: Fields) -> Any:
    """Passes those of `values` that the function takes."""
    parameters = parameters_of(function)
    if unknown := [name for name, needed in parameters.items() if needed and name not in values]:
        raise SourceError(f"{function.__name__} needs {', '.join(unknown)}, unknown to gputune")
    return function(**{name: values[name] for name in parameters if name in values})


def _set_variable(name: str, value: str | None) -> str | None:
    before = os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value
    return before


class Installation:
    """`replaced` adds to the globals that stand in for the rest of the engine."""

    def __init__(
        self, engine: Engine, folder: Path, device: Device, replaced: Mapping[str, Any]
    ) -> None:
        self.engine, self.folder, self.device = engine, folder, device
        self.title = f"{engine.title} {version_of(folder)}"
        self.package = Package(folder, engine.name, {**stand_ins(device), **replaced})

    @contextlib.contextmanager
    def understanding(self) -> Iterator[None]:
        """Whatever goes wrong inside is put down to a release that gputune does not know."""
        try:
            yield
        except Exception as error:
            cause = str(error) if isinstance(error, SourceError) else describe(error)
            raise Failure(
                "error",
                f"cannot use {self.title} in {self.folder}: {cause}. Update gputune, or set "
                f"{self.engine.source_variable} to another release",
            ) from error

    def function(self, modules: Sequence[str], name: str) -> Any:
        namespace, _ = self.package.find(modules, (name,))
        return namespace[name]

    def mentions(self, file: str, text: str) -> bool:
        """For what the engine decides in code that cannot run apart from it."""
        path = self.folder / file
        return path.exists() and text.encode() in path.read_bytes()

    def code_hash(self) -> str:
        """Of the functions taken so far, without their comments."""
        code = "\n".join(map(ast.unparse, self.package.functions))
        return hashlib.sha256(code.encode()).hexdigest()[:16]

    def record(
        self, launcher: Callable[..., Any], recorder: Recorder, arguments: Fields
    ) -> list[KernelCall]:
        """What the launcher would run, if `recorder` has taken its kernel's place."""
        with self.understanding():
            try:
                call_by_name(launcher, arguments)
            finally:
                calls = recorder.take()
            if not calls:
                raise SourceError(f"{launcher.__name__} did not launch {recorder.name}")
        return calls

    @contextlib.contextmanager
    def tables_in(self, folder: Path | None) -> Iterator[None]:
        """Tells the engine to read that folder; with None, only what it was shipped with."""
        variable = self.engine.tables_variable
        before = _set_variable(variable, str(folder) if folder else None)
        try:
            yield
        finally:
            _set_variable(variable, before)

    def read_tables(self, choose: Callable[[], T]) -> T:
        """Runs the engine's choice of a config, and tells bad tables from a bad release."""
        try:
            with self.understanding():
                return choose()
        except Failure as failure:
            variable = self.engine.tables_variable
            if variable not in os.environ:
                raise
            with self.tables_in(None):
                self.read_tables(choose)  # fails too if the release is at fault
            raise Failure(
                "error",
                f"{self.title} cannot read its tables from {variable}={os.environ[variable]}: "
                f"{describe(failure.__cause__ or failure)}. Repair them or unset the variable",
            ) from failure
