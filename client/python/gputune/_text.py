"""Python values as the C libraries take them."""

import operator
from collections.abc import Mapping

from gputune.errors import InvalidError

# "a=1 b=x", or a mapping. Values such as torch.bfloat16 go by their str().
Fields = str | Mapping[str, object]


def c_text(text: str) -> bytes:
    if "\0" in text:
        raise InvalidError(f"{text!r} holds a NUL character")
    return text.encode()


def c_integer(value: int) -> int:
    """ctypes would wrap a larger one around."""
    if not -(2**63) <= operator.index(value) < 2**63:
        raise InvalidError(f"{value} does not fit in 64 bits")
    return value


def fields_text(fields: Fields) -> str:
    if isinstance(fields, str):
        return fields
    words = [f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in fields.items()]
    for word in words:
        if word.split() != [word]:
            raise InvalidError(f"{word!r} holds white space; give one word for each name")
    return " ".join(words)
