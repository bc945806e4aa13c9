"""Answers an autotuner's cache miss with a lookup."""

import functools
import logging
import sys
from typing import Any

from gputune.autotune import misses
from gputune.autotune.kernel import Launch, Origin, Unreplayable, kernel_hash
from gputune.autotune.space import Space
from gputune.autotune.stored import state_folder, stored_winners
from gputune.client import Client
from gputune.errors import Error

_log = logging.getLogger("gputune.autotune")


@functools.cache
def _client() -> Client | None:
    """The daemon's winners if it has published any, and else those of the state folder."""
    try:
        daemon = Client()
        return daemon if daemon.generation else stored_winners(state_folder())
    except (Error, OSError) as error:
        _log.warning("gputune: autotuned kernels are left to Triton: %s", error)
        return None


def _target() -> str | None:
    """Triton launches on the current device."""
    torch = sys.modules.get("torch")
    return torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else None


def _winner(launch: Launch, pruned: list[Any]) -> Any:
    tuner, client = launch.tuner, _client()
    if client is None:
        return None
    op, shape = Origin.of(tuner).op, launch.shape()
    table = client.bind(op, shape | {"kernel": kernel_hash(tuner)}, _target())
    fields = table.lookup()
    if fields is None:
        _log.info("gputune: %s is left to Triton: %s", op, table.explain())
        return None
    space = Space(tuner)
    config = space.config(fields)
    # Pruning sees more of a launch than its key, so it may differ from that at capture.
    if config is None or not (
        config in pruned if space.is_listed(fields) else launch.admits(config)
    ):
        _log.info("gputune: %s is left to Triton, as its pruning drops %s", op, dict(fields))
        return None
    _log.info("gputune: %s %s runs %s", op, shape, dict(fields))
    return config


def _choose(launch: Launch, pruned: list[Any]) -> Any:
    try:
        return _winner(launch, pruned)
    except Exception as error:
        level = logging.INFO if isinstance(error, Unreplayable) else logging.WARNING
        _log.log(level, "gputune: %s is left to Triton: %s", launch.tuner.base_fn.__name__, error)
        return None


def install() -> None:
    misses.intercept(_choose)
