"""JSON files as people save them."""

import json
from pathlib import Path
from typing import Any

from gputune.errors import InvalidError

MAX_BYTES = 1 << 20


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"{key!r} is given twice")
        members[key] = value
    return members


def _refuse_constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON number")


def read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("larger than the limit of 1 MiB")
        # As json.loads decodes bytes, but with U+FFFD for a stray one, as in the daemon.
        text = data.decode(json.detect_encoding(data), "replace").strip("\ufeff\x1a")
        if not text.strip():
            raise ValueError("the file is empty")
        return json.loads(text, object_pairs_hook=_distinct, parse_constant=_refuse_constant)
    except OSError as error:
        raise InvalidError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        found = error.doc[error.pos :].partition("\n")[0][:40]
        raise InvalidError(
            f"{path}: not usable as JSON: line {error.lineno}, column {error.colno}: "
            f"{error.msg}; found {found!r}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"{path}: not usable as JSON: {error}") from error
