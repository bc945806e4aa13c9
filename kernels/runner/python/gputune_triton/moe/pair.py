"""A pair is one config that holds a row of a table and the same row of its _down table."""

from gputune_triton.protocol import Fields

DOWN = "down_"
TMA = "USE_TMA"
# The tokens are aligned once, for both products.
SHARED = "BLOCK_SIZE_M"


def join(up: Fields, down: Fields) -> Fields:
    return up | {DOWN + name: value for name, value in down.items() if name != SHARED}


def split(config: Fields) -> tuple[Fields, Fields | None]:
    """The two rows; no second one if the config is not a pair."""
    up = {name: value for name, value in config.items() if not name.startswith(DOWN)}
    down = {name.removeprefix(DOWN): config[name] for name in config if name not in up}
    return up, {SHARED: up.get(SHARED), **down} if down else None
