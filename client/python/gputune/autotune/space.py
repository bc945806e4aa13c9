"""An autotuner's configs as an op's parameters, and back."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

import triton

from gputune.autotune.kernel import MAX_FIELDS, NAME_BYTES, Unreplayable, digest, spelling
from gputune_triton.protocol import Fields

OPTIONS = ("num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override")
ABSENT = "absent"
MAX_CONFIGS = 1024  # a manifest's limit


def _text(name: str, value: Any) -> str:
    """A parameter's values are all of one kind, so those of any other list become strings."""
    text = spelling(value)
    if text is None:
        raise Unreplayable(f"a config's {name} is a {type(value).__name__}")
    word = re.sub(r"[^\w.]", "", text, flags=re.ASCII)[:24]
    return f"{word}_{digest(text, 6)}"


class Space:
    def __init__(self, tuner: Any) -> None:
        settings = [config.all_kwargs() for config in tuner.configs]
        # Each parameter's values as the manifest has them, to what they are for Triton.
        self._values: dict[str, dict[Any, Any]] = {}
        self._plain: set[str] = set()
        for name in dict.fromkeys(name for setting in settings for name in setting):
            if len(name) > NAME_BYTES or not name.isascii():
                raise Unreplayable(f"the name {name} is not ASCII of up to {NAME_BYTES} bytes")
            if {type(setting.get(name)) for setting in settings} in ({int}, {bool}):
                self._plain.add(name)
            self._values[name] = {self._label(name, s): s.get(name) for s in settings}
        self._listed = {self.key(self.fields(c)): c for c in reversed(tuner.configs)}
        self._hooks = {config.pre_hook for config in tuner.configs}
        self.listed = list({self.key(f): f for f in map(self.fields, tuner.configs)}.values())
        if len(self._values) > MAX_FIELDS or len(self.listed) > MAX_CONFIGS:
            raise Unreplayable(f"it has over {MAX_FIELDS} parameters or {MAX_CONFIGS} configs")

    def _label(self, name: str, setting: Mapping[str, Any]) -> Any:
        if name in self._plain:
            return setting[name]
        return _text(name, setting[name]) if name in setting else ABSENT

    @property
    def params(self) -> Fields:
        return {name: {"values": list(values)} for name, values in self._values.items()}

    def key(self, fields: Mapping[str, Any], options: bool = True) -> str:
        names = sorted(name for name in self._values if options or name not in OPTIONS)
        return " ".join(f"{name}={fields.get(name)}" for name in names)

    def fields(self, config: Any) -> Fields:
        setting = config.all_kwargs()
        return {name: self._label(name, setting) for name in self._values}

    def is_listed(self, fields: Mapping[str, Any]) -> bool:
        return self.key(fields) in self._listed

    def config(self, fields: Mapping[str, Any]) -> Any:
        """The author's own object if it is listed. None if no config can be made of `fields`."""
        if fields.keys() != self._values.keys():
            return None
        if self.is_listed(fields):
            return self._listed[self.key(fields)]
        if len(self._hooks) > 1 or any(fields[n] not in v for n, v in self._values.items()):
            return None
        setting = {n: v[fields[n]] for n, v in self._values.items() if fields[n] != ABSENT}
        options = {name: setting.pop(name, None) for name in OPTIONS}
        return triton.Config(setting, **options, pre_hook=next(iter(self._hooks)))

    def combinations(self, limit: int, options: bool = True) -> list[Fields]:
        """Of the listed values, or none if they are more than `limit`."""
        lists = [
            list(values) if options or name not in OPTIONS else [self.listed[0][name]]
            for name, values in self._values.items()
        ]
        if math.prod(map(len, lists)) > limit:
            return []
        return [dict(zip(self._values, row, strict=True)) for row in itertools.product(*lists)]
