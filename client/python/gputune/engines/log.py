"""The plug-ins' lines in the engine's log. None is said twice."""

import contextlib
import logging
from collections.abc import Iterator

from gputune.errors import Error

_logger = logging.getLogger("gputune")
_said: set[str] = set()


def use(name: str) -> None:
    """`name` lies under the engine's own logger, whose format and level then apply."""
    global _logger
    _logger = logging.getLogger(name)


def say(message: str, level: int = logging.INFO) -> None:
    if message not in _said:
        _said.add(message)
        _logger.log(level, "gputune: %s", " ".join(message.split()))


def has_said(start: str) -> bool:
    return any(message.startswith(start) for message in _said)


def warn(message: str) -> None:
    say(message, logging.WARNING)


def explain(cause: Exception) -> str:
    _logger.debug("gputune's traceback", exc_info=cause)
    return str(cause) if isinstance(cause, Error) else f"{type(cause).__name__}: {cause}"


@contextlib.contextmanager
def survive(consequence: str) -> Iterator[None]:
    """No failure of ours may take the server down: it becomes one line."""
    try:
        yield
    except Exception as cause:
        warn(f"{consequence}: {explain(cause)}")
