"""With GPUTUNE_ENABLE=1, importing this serves tuned configs to `@triton.autotune` kernels."""

import functools
import logging
import os
import time
from types import ModuleType
from typing import Any

from gputune.client import Client
from gputune.engines import daemon, is_enabled, log, ranks
from gputune.engines.imports import when_imported

TURN_S = 120  # longer than another rank's tuning at start-up


@functools.cache
def _client() -> Client | None:
    """The daemon's winners if it has published any, and else those of the state folder."""
    with log.survive("autotuned kernels are left to Triton"):
        if (client := Client()).generation:
            return client
        state = daemon.state_dir()
        if (state / "gputune.db").exists():
            # Its snapshot stays mapped after it has ended.
            with ranks.turn(state, time.monotonic() + TURN_S), daemon.private(state, "all") as own:
                return own.client
    return None


def _choose(launch: Any, pruned: list[Any]) -> Any:
    from gputune.autotune.kernel import Unreplayable
    from gputune.autotune.serving import Miss, winner

    name, client = launch.tuner.base_fn.__name__, _client()
    with log.survive(f"{name} is left to Triton"):
        try:
            if client:
                config = winner(client, launch, pruned)
                log.say(f"{name} runs {config.all_kwargs()}")
                return config
        except (Miss, Unreplayable) as why:
            log.say(f"{name} is left to Triton: {why}", logging.DEBUG)
    return None


def _install(_: ModuleType) -> None:
    from gputune.autotune import misses

    misses.intercept(_choose)


# Under `tunectl capture`, every launch has to be recorded, tuned or not.
if is_enabled() and "GPUTUNE_CAPTURE_DIR" not in os.environ:
    when_imported("triton", _install)
