"""Respells Python expressions over tuning parameters as a manifest's.

`/` makes a fraction, which is carried as two integers. A part with no counterpart, such as
`2 ** x`, becomes a table of its values. The result is then compared with Python's meaning at every
combination of values, which catches where floating point rounds.
"""

import ast
import contextlib
import functools
import itertools
import math
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from gputune.t1 import terms
from gputune.t1.interpreter import UnconvertibleError, evaluate, function_name, parse
from gputune.t1.terms import AND, ATOM, COMPARISON, ONE, OR, Term, constant, multiply

MAX_COMBINATIONS = 50_000
MAX_TABLE = 128
MAX_DEPTH = 16
MAX_POWER = 8
SIGNS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}

Point = dict[str, Any]


class Ratio(NamedTuple):
    top: Term
    bottom: Term = ONE  # never negative


def stored(value: Any) -> Any:
    """A config holds no floats, but their spelling makes as good a macro."""
    return repr(value) if isinstance(value, float) else value


def _literal(value: Any) -> Term:
    value = stored(value)
    return terms.term(f"'{value}'", ATOM) if isinstance(value, str) else constant(int(value))


def _is_point(point: Point) -> Term:
    tests = [terms.compare(terms.term(n, ATOM), "==", _literal(v)) for n, v in point.items()]
    return terms.join_truths(AND, tests)


def _divide(a: Ratio, b: Ratio) -> Ratio:
    top, bottom = multiply(a.top, b.bottom), multiply(a.bottom, b.top)
    if bottom.low >= 0:
        return Ratio(top, bottom)
    return Ratio(multiply(top, bottom), multiply(bottom, bottom)._replace(low=0))


def _arithmetic(op: ast.operator, a: Ratio, b: Ratio) -> Ratio | None:
    left, right = multiply(a.top, b.bottom), multiply(b.top, a.bottom)
    match op:
        case ast.Add() | ast.Sub() | ast.Mod():
            how = {ast.Add: terms.add, ast.Sub: terms.subtract, ast.Mod: terms.modulo}[type(op)]
            return Ratio(how(left, right), multiply(a.bottom, b.bottom))
        case ast.Mult():
            return Ratio(multiply(a.top, b.top), multiply(a.bottom, b.bottom))
        case ast.Div():
            return _divide(a, b)
        case ast.FloorDiv():
            return Ratio(terms.floor(left, right))
        case ast.Pow() if b.bottom == ONE and 0 <= b.top.low == b.top.high <= MAX_POWER:
            return Ratio(*(functools.reduce(multiply, [part] * b.top.low, ONE) for part in a))
    return None


def _call(name: str, arguments: list[Ratio]) -> Ratio | None:
    rounding = {"int": terms.truncate, "ceil": terms.ceiling, "floor": terms.floor}
    if name in rounding and len(arguments) == 1:
        return Ratio(rounding[name](*arguments[0]))
    tops = [argument.top for argument in arguments]
    if name == "abs" and len(arguments) == 1:
        size = terms.call(name, *tops, low=0, high=max(-tops[0].low, tops[0].high))
        return Ratio(size, arguments[0].bottom)
    if name in ("min", "max") and len(tops) > 1 and all(a.bottom == ONE for a in arguments):
        pick = min if name == "min" else max
        low, high = pick(top.low for top in tops), pick(top.high for top in tops)
        return Ratio(terms.call(name, *tops, low=low, high=high))
    return None


class _Respell(ast.NodeTransformer):
    """Kernel Tuner's own forms: p["x"] is the parameter, and max(x) the largest of its values."""

    def __init__(self, params: Mapping[str, Sequence[Any]]) -> None:
        self._params = params

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        match node:
            case ast.Subscript(ast.Name("p"), ast.Constant(str(name))):
                return ast.Name(name, ast.Load())
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("min" | "max" as pick), [ast.Name(name)]) if (
                name in self._params
            ):
                return ast.Constant((min if pick == "min" else max)(self._params[name]))
        return self.generic_visit(node)


class Translator:
    def __init__(self, params: Mapping[str, Sequence[Any]], constants: Mapping[str, Any]) -> None:
        self._params = params
        self._constants = constants
        self.unverified: list[str] = []  # expressions with too many combinations to compare

    def _names(self, node: ast.expr) -> list[str]:
        used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        return [name for name in self._params if name in used]

    def _count(self, node: ast.expr) -> int:
        return math.prod(len(self._params[name]) for name in self._names(node))

    def _values(self, node: ast.expr, limit: int) -> Iterator[tuple[Point, Any]]:
        names = self._names(node)
        if self._count(node) > limit:
            evaluate(node, {**self._constants, **{n: self._params[n][0] for n in names}})
            raise UnconvertibleError(
                f"'{ast.unparse(node)[:60]}' has no counterpart, and too many values to list"
            )
        for values in itertools.product(*(self._params[name] for name in names)):
            point = dict(zip(names, values, strict=True))
            yield point, evaluate(node, {**self._constants, **point})

    def _table(self, node: ast.expr) -> Ratio:
        rows = [(point, value or 0) for point, value in self._values(node, MAX_TABLE)]
        if not all(isinstance(v, int | float) and math.isfinite(v) for _, v in rows):
            raise UnconvertibleError(f"'{ast.unparse(node)[:60]}' is not a number")
        fractions = [Fraction(repr(v)) if isinstance(v, float) else Fraction(v) for _, v in rows]
        bottom = math.lcm(*(fraction.denominator for fraction in fractions))
        tops = [int(fraction * bottom) for fraction in fractions]
        if len(set(tops)) == 1:
            return Ratio(constant(tops[0]), constant(bottom))
        cases = zip(rows, tops, strict=True)
        parts = [multiply(_is_point(point), constant(top)) for (point, _), top in cases if top]
        total = functools.reduce(terms.add, parts)._replace(low=min(tops), high=max(tops))
        return Ratio(total, constant(bottom))

    def _structured(self, node: ast.expr) -> Ratio | None:
        match node:
            case ast.Name(name) if all(isinstance(v, int) for v in self._params[name]):
                values = self._params[name]
                return Ratio(terms.term(name, ATOM, int(min(values)), int(max(values))))
            case ast.BinOp(left, op, right):
                return _arithmetic(op, self._number(left), self._number(right))
            case ast.UnaryOp(ast.USub(), operand):
                top, bottom = self._number(operand)
                return Ratio(terms.negate(top), bottom)
            case ast.Compare() | ast.UnaryOp(ast.Not()):
                return Ratio(self._truth(node))
            case ast.IfExp(test, body, other):
                truth, a, b = self._truth(test), self._number(body), self._number(other)
                return Ratio(*(terms.choose(truth, *pair) for pair in zip(a, b, strict=True)))
            case ast.BoolOp(op, [first, *rest]):
                others = ast.BoolOp(op, rest) if rest[1:] else rest[0]
                branches = (first, others) if isinstance(op, ast.Or) else (others, first)
                return self._number(ast.IfExp(first, *branches))
            case ast.Call(_, arguments):
                return _call(function_name(node), [self._number(a) for a in arguments])
        return None

    def _number(self, node: ast.expr) -> Ratio:
        with contextlib.suppress(UnconvertibleError):
            if self._names(node) and (ratio := self._structured(node)):
                return ratio
        return self._table(node)

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Term:
        with contextlib.suppress(UnconvertibleError):
            if type(op) in SIGNS:
                a, b = self._number(left), self._number(right)
                sides = multiply(a.top, b.bottom), multiply(b.top, a.bottom)
                return terms.compare(sides[0], SIGNS[type(op)], sides[1])
            if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple):
                listed = [self._comparison(left, ast.Eq(), item) for item in right.elts]
                found = terms.join_truths(OR, listed)
                return found if isinstance(op, ast.In) else terms.deny(found)
        rows = self._values(ast.Compare(left, [op], [right]), MAX_TABLE)
        return terms.join_truths(OR, [_is_point(point) for point, holds in rows if holds])

    def _truth(self, node: ast.expr) -> Term:
        match node:
            case ast.BoolOp(op, operands):
                truths = [self._truth(operand) for operand in operands]
                return terms.join_truths(AND if isinstance(op, ast.And) else OR, truths)
            case ast.UnaryOp(ast.Not(), operand):
                return terms.deny(self._truth(operand))
            case ast.Compare(first, ops, rest):
                links = zip([first, *rest], ops, rest, strict=False)
                return terms.join_truths(AND, [self._comparison(*link) for link in links])
        top = self._number(node).top
        return top if top.binding <= COMPARISON else terms.compare(top, "!=", constant(0))

    def _disagreements(
        self, node: ast.expr, result: Term, as_truth: bool
    ) -> list[tuple[Point, Any]]:
        """Asks SQLite, as the daemon will."""
        if self._count(node) > MAX_COMBINATIONS:
            self.unverified.append(ast.unparse(node))
            return []
        sql = re.sub(r"\bif\(", "iif(", result.text)
        columns = "".join(f', ? AS "{name}"' for name in self._names(node))
        quoted = re.sub(
            r"'[^']*'|\w+\b(?!\()", lambda m: f'"{m[0]}"' if m[0] in self._params else m[0], sql
        )
        query = f"SELECT {quoted} FROM (SELECT 0{columns})"
        wrong = []
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            db.create_function("cdiv", 2, lambda a, b: -(-a // b) if b and a is not None else None)
            for point, wanted in self._values(node, MAX_COMBINATIONS):
                (got,) = db.execute(query, [stored(v) for v in point.values()]).fetchone()
                if bool(got) != bool(wanted) if as_truth else wanted is not None and got != wanted:
                    wrong.append((point, wanted))
        return wrong

    def _parse(self, text: object) -> ast.expr:
        node: ast.expr = _Respell(self._params).visit(parse(text))
        return node

    def condition(self, text: object) -> str:
        """Where Python would divide by zero, the condition does not hold."""
        node = self._parse(text)
        result = self._truth(node)
        wrong = self._disagreements(node, result, as_truth=True)
        excluded = [terms.deny(_is_point(point)) for point, holds in wrong if not holds]
        included = [_is_point(point) for point, holds in wrong if holds]
        return _shallow(
            terms.join_truths(OR, [terms.join_truths(AND, [result, *excluded]), *included])
        )

    def integer(self, text: object) -> str | int:
        """A fraction is cut off, as int() does."""
        node = ast.Call(ast.Name("int"), [self._parse(text)], [])
        result = self._number(node).top
        for point, wanted in self._disagreements(node, result, as_truth=False):
            result = terms.choose(_is_point(point), constant(wanted), result)
        return result.low if result == constant(result.low) else _shallow(result)

    def span(self, text: object) -> tuple[Any, Any]:
        """The least and the greatest value that it takes."""
        values = [value for _, value in self._values(self._parse(text), MAX_COMBINATIONS)]
        if not all(isinstance(value, int | float) and math.isfinite(value) for value in values):
            raise UnconvertibleError("it is not a number")
        return min(values), max(values)

    def fixed(self, text: object) -> Any:
        least, greatest = self.span(text)
        if least != greatest:
            raise UnconvertibleError(f"{text!r} may not depend on a tuning parameter")
        return int(least) if isinstance(least, bool) else least

    def is_param(self, name: str) -> bool:
        return name in self._params


def _shallow(result: Term) -> str:
    depths = itertools.accumulate((c == "(") - (c == ")") for c in result.text)
    if max(depths) > MAX_DEPTH:
        raise UnconvertibleError(f"its brackets would nest more than {MAX_DEPTH} deep")
    return result.text
