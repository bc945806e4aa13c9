"""What an author hands to `serve`, and what follows from it without torch."""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from gputune._json_file import read_json
from gputune_triton.protocol import Failure, Fields

# Their versions are the toolchain, whose change makes a winner stale but does not withhold it.
TOOLCHAIN = {"torch", "triton", "gputune", "gputune_triton", *sys.stdlib_module_names}


@dataclass(frozen=True)
class Definition:
    inputs: Callable[..., Any]
    run: Callable[..., Any]
    reference: Callable[..., Any] | None = None
    default: Callable[..., Mapping[str, Any]] | None = None
    rtol: float | None = None
    atol: float | None = None
    sources: Sequence[ModuleType | str | os.PathLike[str]] = ()
    least_rtol: float = 0  # for floats, where their dtype sets the tolerance
    outliers: float = 0  # the share of floats that may exceed the tolerance by a small factor
    scratch: Sequence[int] = ()  # tensor arguments that only some configs may need to write

    def default_config(self, shape: Fields) -> Fields:
        params = read_json(Path("op.json"))["params"]
        config = {name: spec.get("default", spec["values"][0]) for name, spec in params.items()}
        chosen = dict(self.default(**shape)) if self.default else {}
        if unknown := sorted(chosen.keys() - config.keys()):
            raise Failure("error", f"default() sets {unknown}; op.json has only {list(config)}")
        return config | chosen

    def kernel_hash(self) -> str:
        """Of names and contents, so that it is the same wherever the folder lies."""
        modules = {*_modules_in(Path.cwd()), *_modules_named_by(self.run)}
        modules |= {source for source in self.sources if isinstance(source, ModuleType)}
        files = {Path(s) for s in self.sources if not isinstance(s, ModuleType)}
        files |= {Path(file) for module in modules if (file := vars(module).get("__file__"))}
        texts = {
            os.fsencode(file.name) + b"\0" + file.read_bytes().replace(b"\r\n", b"\n")
            for file in files
        }
        return hashlib.sha256(b"\0".join(sorted(texts))).hexdigest()[:16]


def _is_authors(module: ModuleType) -> bool:
    name = module.__name__
    return name == "__main__" or name.partition(".")[0] not in TOOLCHAIN


def _modules_in(folder: Path) -> Iterator[ModuleType]:
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        # Some of torch's modules have a made-up relative path.
        path = Path(file) if isinstance(file, str) else Path()
        inside = path.is_absolute() and path.is_relative_to(folder) and path.is_file()
        if inside and "site-packages" not in path.relative_to(folder).parts and _is_authors(module):
            yield module


def _modules_named_by(run: Callable[..., Any]) -> Iterator[ModuleType]:
    """Where `run` is defined, and the functions, kernels and modules that it names."""
    run = inspect.unwrap(getattr(run, "func", run))
    names = run.__code__.co_names if inspect.isfunction(run) else ()
    for thing in [run, *(run.__globals__.get(name) for name in names)]:
        # Triton's decorators keep what they wrap in `fn`.
        while not isinstance(thing, ModuleType) and callable(getattr(thing, "fn", None)):
            thing = thing.fn
        module = inspect.getmodule(thing)
        if module and _is_authors(module):
            yield module
