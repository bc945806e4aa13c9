"""Takes single definitions from a package's source, without importing the package.

Importing an engine needs its compiled extensions and dozens of dependencies, and takes many
seconds. Here a top-level name is bound when it is first used, by running only the statements that
bind it. Imports within the package lead to more such modules; others are real.
"""

import __future__

import ast
import builtins
import copy
import importlib.util
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any


class SourceError(Exception):
    """The package lacks something that was asked for."""


def _bindings(statement: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    """The names that a top-level statement binds, each with the code to run for it."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        for alias in statement.names:
            single = copy.copy(statement)
            single.names = [alias]
            yield alias.asname or alias.name.partition(".")[0], single
    elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name, statement
    else:
        for name in set(_names_stored(statement)):
            yield name, statement


def _names_stored(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef):
        yield from (name for name, _ in _bindings(node))
    elif not isinstance(node, ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _names_stored(child)


def _is_kernel(statement: ast.stmt) -> bool:
    decorators = statement.decorator_list if isinstance(statement, ast.FunctionDef) else []
    return any("jit" in ast.unparse(decorator) for decorator in decorators)


def _globals_used(statement: ast.stmt) -> list[str]:
    """Those of a kernel or class. Triton and class bodies read globals past `__missing__`."""
    body: list[ast.stmt] = getattr(statement, "body", [])
    names = [node for part in body for node in ast.walk(part) if isinstance(node, ast.Name)]
    own = {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}
    own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    used = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    # A script's global may share its name with a kernel's local, and binding it would run work.
    return sorted(used - own if isinstance(statement, ast.FunctionDef) else used)


class Namespace(dict[str, Any]):
    """A module's globals."""

    def __init__(self, package: "Package", name: str, path: Path) -> None:
        is_package = path.name == "__init__.py"
        super().__init__(
            __name__=name,
            __package__=name if is_package else name.rpartition(".")[0],
            __file__=str(path),
            __builtins__=package.builtins,
        )
        self._package = package
        self._pending: dict[str, list[ast.stmt]] = {}
        for statement in ast.parse(path.read_bytes(), path).body if path.exists() else []:
            for bound, code in _bindings(statement):
                self._pending.setdefault(bound, []).append(code)

    def __missing__(self, name: str) -> Any:
        if name in self._package.stand_ins:
            self[name] = self._package.stand_ins[name]
        elif statements := self._pending.pop(name, None):
            try:
                for statement in statements:
                    self._run(statement)
            except BaseException:
                self._pending[name] = statements
                raise
        if name not in self:
            raise KeyError(name)
        return self[name]

    def offers(self, name: str) -> bool:
        try:
            self[name]
        except KeyError:
            return False
        return True

    def _run(self, statement: ast.stmt) -> None:
        if _is_kernel(statement) or isinstance(statement, ast.ClassDef):
            for name in _globals_used(statement):
                self.offers(name)
        if isinstance(statement, ast.FunctionDef):
            self._package.functions.append(statement)
        # Annotations stay text, so that they pull in nothing.
        flags = __future__.annotations.compiler_flag
        code = compile(ast.Module([statement], []), self["__file__"], "exec", flags)
        # A dataclass with such annotations looks its module up.
        name = self["__name__"]
        absent = isinstance(statement, ast.ClassDef) and name not in sys.modules
        if absent:
            sys.modules[name] = ModuleType(name)
        try:
            exec(code, self)
        finally:
            if absent:
                del sys.modules[name]


class Module:
    def __init__(self, package: "Package", namespace: Namespace) -> None:
        self.__package = package
        self.__namespace = namespace

    def __getattr__(self, name: str) -> Any:
        namespace = self.__namespace
        if namespace.offers(name):
            return namespace[name]
        if self.__package.has(submodule := f"{namespace['__name__']}.{name}"):
            return self.__package.module(submodule)
        if namespace.offers("__getattr__"):
            return namespace["__getattr__"](name)
        raise AttributeError(f"{namespace['__file__']} has no {name}")


class Package:
    """`stand_ins` replace the globals of those names, in every module."""

    def __init__(self, folder: Path, name: str, stand_ins: Mapping[str, Any]) -> None:
        self.name = name
        self.stand_ins = stand_ins
        self.builtins = vars(builtins) | {"__import__": self._import}
        self.functions: list[ast.FunctionDef] = []  # those defined so far
        self._folder = folder
        self._namespaces: dict[str, Namespace] = {}

    def _path(self, module: str) -> Path:
        path = self._folder.joinpath(*module.split(".")[1:])
        return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")

    def has(self, module: str) -> bool:
        path = self._path(module)
        return path.name == "__init__.py" or path.exists()

    def files(self) -> list[Path]:
        """Those read so far."""
        paths = (self._path(module) for module in self._namespaces)
        return [path for path in paths if path.exists()]

    def namespace(self, module: str) -> Namespace:
        if module not in self._namespaces:
            self._namespaces[module] = Namespace(self, module, self._path(module))
        return self._namespaces[module]

    def module(self, name: str) -> Module:
        return Module(self, self.namespace(name))

    def find(self, modules: Sequence[str], names: Sequence[str]) -> tuple[Namespace, str]:
        """The first of `names` in the first of `modules` that has any."""
        for module in modules:
            namespace = self.namespace(f"{self.name}.{module}")
            for name in names:
                if namespace.offers(name):
                    return namespace, name
        files = " or ".join(module.replace(".", "/") + ".py" for module in modules)
        raise SourceError(f"found no {' or '.join(names)} in {files}")

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: object = None,
        fromlist: Sequence[str] | None = None,
        level: int = 0,
    ) -> Any:
        if level and globals:
            name = importlib.util.resolve_name("." * level + name, globals["__package__"])
        if name.partition(".")[0] != self.name:
            return builtins.__import__(name, fromlist=fromlist or ())
        return self.module(name if fromlist else self.name)
