"""Works out Python expressions by walking their syntax trees. Nothing is compiled or run, and only
the operators and functions listed here are reachable."""

import ast
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

MAX_TEXT = 1 << 16
MAX_ITEMS = 4096
MAX_STEPS = 200_000
MAX_STEPS_FOR_ALL = 1 << 23
MAX_BITS = 256

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
PLAIN_ARITHMETIC = {ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (min, max, abs, int, float, bool, len, list, tuple, sorted, range)},
    **{f.__name__: f for f in (all, any, math.ceil, math.floor, math.log2, math.sqrt, math.gcd)},
    "sum": lambda items: sum(items),
    "round": lambda value: round(value),
    "arange": range,
}


class UnconvertibleError(Exception):
    """Says which part, and why."""


def parse(text: object) -> ast.expr:
    if isinstance(text, bool | int | float):
        return ast.Constant(text)
    if not isinstance(text, str) or len(text) > MAX_TEXT:
        raise UnconvertibleError(f"expected a number or an expression of up to {MAX_TEXT} bytes")
    try:
        return ast.parse(f"({text.strip()}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UnconvertibleError("it is not a Python expression") from error


def function_name(call: ast.Call) -> str:
    """Without `math.` or `np.`."""
    module, _, name = ast.unparse(call.func).rpartition(".")
    if call.keywords or module not in ("", "math", "np", "numpy") or name not in FUNCTIONS:
        raise UnconvertibleError(f"the call of {ast.unparse(call.func)[:60]} is not supported")
    return name


def _bounded(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > MAX_BITS:
        raise UnconvertibleError("a number is too large")
    if isinstance(value, range | list | tuple | str) and value[MAX_ITEMS : MAX_ITEMS + 1]:
        raise UnconvertibleError(f"a list has more than {MAX_ITEMS} items")
    if isinstance(value, list | tuple) and any(isinstance(i, list | tuple | range) for i in value):
        raise UnconvertibleError("lists within lists are not supported")
    return value


def _binary(op: ast.operator, left: Any, right: Any) -> Any:
    numbers = isinstance(left, int | float) and isinstance(right, int | float)
    if not numbers and not isinstance(op, ast.Add):
        raise UnconvertibleError("lists and strings can only be added")
    if isinstance(op, ast.Pow | ast.LShift) and right > MAX_BITS:
        raise UnconvertibleError("a number is too large")
    return OPERATORS[type(op)](left, right)


class _Walk:
    def __init__(self, limit: int = MAX_STEPS) -> None:
        self._steps = 0
        self._limit = limit

    def value(self, node: ast.expr, names: Mapping[str, Any]) -> Any:
        result = self._value(node, names)
        self._steps += 1 + (len(result[:MAX_ITEMS]) // 16 if hasattr(result, "__len__") else 0)
        if self._steps > self._limit:
            raise UnconvertibleError("it takes too long to work out")
        return _bounded(result)

    def _value(self, node: ast.expr, names: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(int() | float() | str() as constant):
                return constant
            case ast.Name(name):
                if name not in names:
                    raise UnconvertibleError(f"'{name}' is not a tuning parameter")
                return names[name]
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [self.value(item, names) for item in items]
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self.value(operand, names))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return _binary(op, self.value(left, names), self.value(right, names))
            case ast.BoolOp():
                return self._short_circuit(node, names)
            case ast.Compare(_, ops) if all(type(op) in OPERATORS for op in ops):
                return self._chain(node, names)
            case ast.IfExp(test, body, other):
                return self.value(body if self.value(test, names) else other, names)
            case ast.Subscript(items, index):
                return self.value(items, names)[self.value(index, names)]
            case ast.Call(_, arguments):
                return FUNCTIONS[function_name(node)](*(self.value(a, names) for a in arguments))
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                return [self.value(item, inner) for inner in self._loop(loops, names)]
        raise UnconvertibleError(f"'{ast.unparse(node)[:60]}' is not supported")

    def _short_circuit(self, node: ast.BoolOp, names: Mapping[str, Any]) -> Any:
        for operand in node.values:
            result = self.value(operand, names)
            if bool(result) == isinstance(node.op, ast.Or):
                break
        return result

    def _chain(self, node: ast.Compare, names: Mapping[str, Any]) -> bool:
        left = self.value(node.left, names)
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.value(operand, names)
            if not OPERATORS[type(op)](left, right):
                return False
            left = right
        return True

    def _loop(
        self, loops: list[ast.comprehension], names: Mapping[str, Any]
    ) -> Iterator[Mapping[str, Any]]:
        if not loops:
            yield names
            return
        if not isinstance(target := loops[0].target, ast.Name):
            raise UnconvertibleError("a loop may have only one variable")
        for item in self.value(loops[0].iter, names):
            inner = {**names, target.id: item}
            if all(self.value(test, inner) for test in loops[0].ifs):
                yield from self._loop(loops[1:], inner)


def evaluate(node: ast.expr, names: Mapping[str, Any], walk: _Walk | None = None) -> Any:
    """None after a division by zero."""
    try:
        return (walk or _Walk()).value(node, names)
    except ZeroDivisionError:
        return None
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise UnconvertibleError(f"Python would fail with: {error}") from error


def _column(node: ast.expr, name: str, count: int) -> Iterable[Any] | None:
    """Plain arithmetic needs no walk for each element."""
    match node:
        case ast.Constant(int() | float() as constant) if abs(constant) < 2**MAX_BITS:
            return itertools.repeat(constant, count)
        case ast.Name(found) if found == name:
            return range(count)
        case ast.BinOp(left, op, right) if type(op) in PLAIN_ARITHMETIC:
            a, b = _column(left, name, count), _column(right, name, count)
            return None if a is None or b is None else map(OPERATORS[type(op)], a, b)
    return None


def evaluate_each(node: ast.expr, name: str, count: int) -> Iterable[Any]:
    """With `name` at 0, 1, 2 and so on."""
    most = MAX_STEPS_FOR_ALL // sum(isinstance(part, ast.expr) for part in ast.walk(node))
    if count > most:
        raise UnconvertibleError(f"this expression is worked out for at most {most} elements")
    walk = _Walk(MAX_STEPS_FOR_ALL)
    return _column(node, name, count) or (evaluate(node, {name: i}, walk) for i in range(count))
