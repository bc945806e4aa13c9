"""Makes a Triton kernel or a torch callable a tunable op. See docs/authors/triton.md."""

import os
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

from gputune.author.definition import Definition
from gputune_triton import protocol


def serve(
    inputs: Callable[..., Any],
    run: Callable[..., Any],
    reference: Callable[..., Any] | None = None,
    *,
    default: Callable[..., Mapping[str, Any]] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    sources: Sequence[ModuleType | str | os.PathLike[str]] = (),
) -> None:
    """Answers the daemon until it is done, as the runner of the op.json in the working folder.

    `inputs(**shape)` makes the arguments. `run(*arguments, **config)` is what is tuned.
    `reference(*arguments)` returns and changes what `run` should; without one, the default config
    does. `default(**shape)` replaces the manifest's defaults. `sources` adds to the kernel's hash.
    """
    definition = Definition(inputs, run, reference, default, rtol, atol, sources)

    def start() -> protocol.Backend:
        from gputune.author.backend import CallableBackend

        return CallableBackend(definition)

    protocol.serve(start)
