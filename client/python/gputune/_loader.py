"""Finds and loads the C libraries."""

import ctypes
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gputune.errors import LibraryNotFoundError

PACKAGE = Path(__file__).resolve().parent

# A function's name, to its result type followed by its argument types.
Signatures = Mapping[str, tuple[Any, ...]]


def _source_folders() -> Iterator[Path]:
    """client/python, if this runs from there or pip installed it from there."""
    yield PACKAGE.parent
    from urllib.parse import unquote, urlsplit

    for record in PACKAGE.parent.glob("gputune-*.dist-info/direct_url.json"):
        origin = urlsplit(json.loads(record.read_text())["url"])
        if origin.scheme == "file":
            yield Path(unquote(origin.path))


def _candidates(name: str) -> Iterator[str]:
    if chosen := os.environ.get("GPUTUNE_LIBRARY_DIR"):
        yield str(Path(chosen, name).absolute())
        return
    folders = [
        source.parents[1] / "build/lib"
        for source in _source_folders()
        if source.parts[-2:] == ("client", "python")
    ]
    if tunectl := shutil.which("tunectl"):
        folders += [Path(tunectl).resolve().parent.parent / lib for lib in ("lib", "lib64")]
    yield from (str(folder / name) for folder in folders if (folder / name).exists())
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
        "and set GPUTUNE_LIBRARY_DIR to the folder that holds it"
    )
