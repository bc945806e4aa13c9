"""Answers an autotuner's cache miss with a lookup."""

import sys
from typing import Any

from gputune.autotune.kernel import Launch, Origin, kernel_hash
from gputune.autotune.space import Space
from gputune.client import Client
from gputune.errors import Error


class Miss(Error):
    """Why no winner serves a launch."""


def _target() -> str | None:
    """Triton launches on the current device."""
    torch = sys.modules.get("torch")
    return torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else None


def winner(client: Client, launch: Launch, pruned: list[Any]) -> Any:
    """As a `triton.Config`."""
    tuner = launch.tuner
    shape = launch.shape() | {"kernel": kernel_hash(tuner)}
    table = client.bind(Origin.of(tuner).op, shape, _target())
    fields = table.lookup()
    if fields is None:
        raise Miss(table.explain())
    space = Space(tuner)
    config = space.config(fields)
    if config is None:
        raise Miss(f"{dict(fields)} cannot be made from its configs")
    # Pruning sees more of a launch than its key, so it may differ from that at capture.
    if not (config in pruned if space.is_listed(fields) else launch.admits(config)):
        raise Miss(f"its pruning drops {dict(fields)}")
    return config
