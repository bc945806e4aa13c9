"""Empty stand-ins for packages that an engine imports, and that its MoE layers never use."""

import importlib.machinery
import importlib.util
import sys
import types


class _Anything(type):
    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _anything(name)

    def __getitem__(cls, _):
        return cls


def _anything(name):
    def refuse(*_, **__):
        raise ModuleNotFoundError(f"{name} belongs to a package that is not installed")

    members = {"__init__": lambda *_, **__: None, "__call__": refuse}
    return _Anything(name, (), members | {"__init_subclass__": lambda *_, **__: None})


class _Module(types.ModuleType):
    __version__ = "0"

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _anything(name)


class _Finder:
    def __init__(self, names):
        self.names = names

    def find_spec(self, name, *_):
        if any(name == root or name.startswith(f"{root}.") for root in self.names):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return _Module(spec.name)

    def exec_module(self, module):
        pass


def stand_in(*names):
    """Only for those that are really missing."""
    sys.meta_path.append(_Finder(names))
