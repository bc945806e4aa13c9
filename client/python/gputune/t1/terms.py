"""Builds a manifest's integer expressions. Each knows its bounds, which tell when the plain
operators, that round towards zero, already agree with Python's."""

import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple

from gputune.t1.interpreter import UnconvertibleError

OR, AND, NOT, COMPARISON, SUM, PRODUCT, ATOM = range(7)
MAX_EXPRESSION = 4096


class Term(NamedTuple):
    text: str
    binding: int
    low: int
    high: int

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def term(text: str, binding: int, low: int = 0, high: int = 1) -> Term:
    if max(-low, high) >= 2**63:
        raise UnconvertibleError("it can exceed 64 bits")
    if len(text) > MAX_EXPRESSION:
        raise UnconvertibleError(f"it would be longer than {MAX_EXPRESSION} bytes")
    return Term(text, binding, low, high)


def constant(value: int) -> Term:
    return term(str(value), ATOM if value >= 0 else SUM, value, value)


ZERO, ONE = constant(0), constant(1)


def _join(a: Term, sign: str, b: Term, binding: int, low: int, high: int) -> Term:
    return term(f"{a.within(binding)} {sign} {b.within(binding + 1)}", binding, low, high)


def _corners(function: Callable[[int, int], int], a: Term, b: Term) -> tuple[int, int]:
    results = list(itertools.starmap(function, itertools.product(a[2:], b[2:])))
    return min(results), max(results)


def add(a: Term, b: Term) -> Term:
    return _join(a, "+", b, SUM, *_corners(operator.add, a, b))


def subtract(a: Term, b: Term) -> Term:
    return _join(a, "-", b, SUM, *_corners(operator.sub, a, b))


def multiply(a: Term, b: Term) -> Term:
    if ZERO in (a, b):
        return ZERO
    if ONE in (a, b):
        return b if a == ONE else a
    return _join(a, "*", b, PRODUCT, *_corners(operator.mul, a, b))


def modulo(a: Term, b: Term) -> Term:
    """Python's takes the sign of the divisor."""
    size = max(-b.low, b.high)
    if a.low >= 0 and b.low >= 0:
        return _join(a, "%", b, PRODUCT, 0, size)
    shifted = add(_join(a, "%", b, PRODUCT, -size, size), b)
    return _join(shifted, "%", b, PRODUCT, min(b.low, 0), max(b.high, 0))


def truncate(a: Term, b: Term) -> Term:
    if b == ONE:
        return a
    size = max(-a.low, a.high)
    return _join(a, "/", b, PRODUCT, 0 if a.low >= 0 and b.low >= 0 else -size, size)


def ceiling(a: Term, b: Term) -> Term:
    return a if b == ONE else term(f"cdiv({a.text}, {b.text})", ATOM, *truncate(a, b)[2:])


def floor(a: Term, b: Term) -> Term:
    if b == ONE or (a.low >= 0 and b.low >= 0):
        return truncate(a, b)
    return negate(ceiling(negate(a), b))


def negate(a: Term) -> Term:
    return term(f"-{a.within(ATOM)}", SUM, -a.high, -a.low)


def call(name: str, *arguments: Term, low: int, high: int) -> Term:
    return term(f"{name}({', '.join(a.text for a in arguments)})", ATOM, low, high)


def choose(test: Term, a: Term, b: Term) -> Term:
    if a == b:
        return a
    return call("if", test, a, b, low=min(a.low, b.low), high=max(a.high, b.high))


def compare(a: Term, sign: str, b: Term) -> Term:
    return term(f"{a.within(SUM)} {sign} {b.within(SUM)}", COMPARISON)


def join_truths(binding: int, truths: list[Term]) -> Term:
    if len(truths) <= 1:
        return truths[0] if truths else constant(int(binding == AND))
    word = " and " if binding == AND else " or "
    return term(word.join(truth.within(binding) for truth in truths), binding)


def deny(truth: Term) -> Term:
    return term(f"not {truth.within(ATOM)}", NOT)
