"""Finds and loads the C libraries."""

import ctypes
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gputune._installation import prefixes
from gputune.errors import LibraryNotFoundError

# A function's name, to its result type followed by its argument types.
Signatures = Mapping[str, tuple[Any, ...]]


def _candidates(name: str) -> Iterator[str]:
    if chosen := os.environ.get("GPUTUNE_LIBRARY_DIR"):
        yield str(Path(chosen, name).absolute())
        return
    paths = (prefix / lib / name for prefix in prefixes() for lib in ("lib", "lib64"))
    yield from (str(path) for path in paths if path.exists())
    yield name


def load(name: str, signatures: Signatures, advice: str) -> ctypes.CDLL:
    causes = []
    for candidate in _candidates(name):
        try:
            library = ctypes.CDLL(candidate)
            for symbol, (result, *arguments) in signatures.items():
                function = getattr(library, symbol)
                function.restype, function.argtypes = result, arguments
            return library
        except (OSError, AttributeError) as cause:
            causes.append(str(cause))
    raise LibraryNotFoundError(
        f"cannot load {name} ({'; '.join(causes)}): {advice}, "
        "or set GPUTUNE_LIBRARY_DIR to the folder that holds it"
    )
