"""Empty stand-ins for packages that an engine imports, and that its MoE layers never use."""

import dis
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

    def __get_pydantic_core_schema__(cls, *_):
        return {"type": "any"}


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


def _importer():
    """The module whose import statement is running, unless that is ready for it to fail."""
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
        frame = frame.f_back
    handlers = dis.Bytecode(frame.f_code).exception_entries
    is_optional = any(entry.start <= frame.f_lasti < entry.end for entry in handlers)
    return "" if is_optional else frame.f_globals.get("__name__", "")


class _Finder:
    def __init__(self, engine):
        self.engine = engine

    def find_spec(self, name, *_):
        parent = sys.modules.get(name.rpartition(".")[0])
        if isinstance(parent, _Module) or _importer().partition(".")[0] == self.engine:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return _Module(spec.name)

    def exec_module(self, module):
        pass


def stand_in_for(engine):
    """For each module that this package's own code imports, and that is not installed."""
    sys.meta_path.append(_Finder(engine))


def replace(name):
    """For a module that is imported lazily, or refuses to load without its compiled part."""
    spec = importlib.machinery.ModuleSpec(name, _Finder(name), is_package=True)
    sys.modules[name] = importlib.util.module_from_spec(spec)
