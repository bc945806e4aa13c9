"""What a conversion gives, and its helpers for reading untrusted JSON."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gputune.t1.interpreter import UnconvertibleError

NOUNS: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}


@dataclass
class Conversion:
    manifest: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # parts that are missing from the manifest
    notes: list[str] = field(default_factory=list)  # choices made, and settings with no effect
    files: dict[str, bytes] = field(default_factory=dict)  # .npy files that the manifest names

    @contextlib.contextmanager
    def part(self, place: str, text: object = None, advice: str = "") -> Iterator[None]:
        """Leaves out a part that cannot be converted, and names it."""
        quote = "" if text is None else f" {str(text)[:200]!r}"
        try:
            yield
        except (UnconvertibleError, OSError) as error:
            self.problems.append(f"{place}{quote}: {error}{advice}")
        except RecursionError:
            self.problems.append(f"{place}{quote}: it is nested too deeply{advice}")

    def note_unused(self, place: str, members: Mapping[str, Any], used: set[str]) -> None:
        if unused := [name for name, value in members.items() if name not in used and value]:
            self.notes.append(f"{place}: ignored {', '.join(unused)}")


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def member(owner: Any, name: str, kind: type, fallback: Any = None) -> Any:
    """Required unless there is a fallback."""
    value = owner.get(name) if isinstance(owner, dict) else None
    value = fallback if value is None else value
    if not isinstance(value, kind):
        raise UnconvertibleError(f"{name} should be {NOUNS[kind]}")
    return value
