"""Acts on a module once the engine imports it.

An engine loads its plug-ins in every process. Importing its GPU code in those that only serve HTTP
would cost seconds, and could create a CUDA context there.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from gputune.engines import log

Action = Callable[[ModuleType], None]


class _Watcher:
    def __init__(self, name: str, action: Action) -> None:
        self._name, self._action, self._finding = name, action, False

    def act(self, module: ModuleType) -> None:
        with log.survive(f"cannot hook {self._name} in this release"):
            self._action(module)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != self._name or self._finding:
            return None
        self._finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding = False
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                execute(module)
                self.act(module)

            loader.exec_module = execute_then_act
        return spec


def when_imported(name: str, action: Action) -> None:
    watcher = _Watcher(name, action)
    if name in sys.modules:
        watcher.act(sys.modules[name])
    else:
        sys.meta_path.insert(0, watcher)


def replace_function(module: ModuleType, name: str, replacement: object) -> None:
    """Also in the package's modules that have already imported it by name."""
    original, package = getattr(module, name), module.__name__.partition(".")[0] + "."
    for path, other in list(sys.modules.items()):
        if path.startswith(package) and getattr(other, "__dict__", {}).get(name) is original:
            setattr(other, name, replacement)
