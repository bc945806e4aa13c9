"""Loads a captured kernel in its runner."""

import importlib
import re
import runpy
from pathlib import Path
from typing import Any

import triton
import triton.language as tl

from gputune.autotune.kernel import Origin, autotuner_in, kernel_hash
from gputune_triton.protocol import Failure, describe
from gputune_triton.source import Namespace, Package

MAIN_GUARD = re.compile(rb"^if\s+__name__\s*==", re.MULTILINE)


def definition_alone(origin: Origin) -> Any:
    """Runs only what the kernel needs: neither a script's work nor an engine's start-up."""
    file, parts = Path(origin.file), origin.module.split(".")
    depth = len(parts) - (file.name != "__init__.py")
    folder = file.parents[depth - 1] if depth else file.with_suffix("")
    # vLLM finds these out by starting its platform.
    package = Package(folder, parts[0], {"triton": triton, "tl": tl, "HAS_TRITON": True})
    return Namespace(package, origin.module, file)[origin.attribute]


def _whole_module(origin: Origin) -> Any:
    if not origin.is_script:
        return getattr(importlib.import_module(origin.module), origin.attribute)
    if not MAIN_GUARD.search(Path(origin.file).read_bytes()):
        raise ImportError(
            'importing the script would run it: it has no `if __name__ == "__main__"`'
        )
    return runpy.run_path(origin.file, run_name=origin.module)[origin.attribute]


def load(origin: Origin, expected_hash: str, may_import: bool = True) -> Any:
    """The autotuner, if it is still the one that was captured."""
    try:
        tuner = autotuner_in(definition_alone(origin))
        if kernel_hash(tuner) == expected_hash:
            return tuner
        cause = "it differs"
    except (Exception, SystemExit) as error:
        cause = describe(error)
    if not may_import:
        raise ImportError(f"the kernel alone will not do: {cause}")
    print(f"importing {origin.module}, since the kernel alone will not do: {cause}")
    advice = "run 'tunectl capture' again if it has changed"
    try:
        tuner = autotuner_in(_whole_module(origin))
    except (Exception, SystemExit) as error:
        cause = f"cannot load {origin.attribute} from {origin.file} ({advice})"
        raise Failure("error", f"{cause}: {describe(error)}") from error
    if tuner is None or kernel_hash(tuner) != expected_hash:
        raise Failure(
            "error",
            f"{origin.attribute} or its configs differ from what was captured, by an edit, the GPU "
            "or the environment; run 'tunectl capture' again",
        )
    return tuner
