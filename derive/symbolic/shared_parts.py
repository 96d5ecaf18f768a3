"""Operations that visit each shared part of an expression once, where sympy's walk the whole tree."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import is_
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef, ArgumentIndexError

from derive.errors import InvalidInput
from derive.symbolic.functions import facts_of
from derive.symbolic.large_constants import applied
from derive.symbolic.symbols import IsolatedRoot, zeta_derivative

_OPAQUE = (sp.Derivative, sp.Subs, IsolatedRoot)


def parts(*expressions: sp.Basic) -> Iterator[sp.Basic]:
    """Every distinct sub-expression, children first."""
    seen: set[sp.Basic] = set()

    def visit(node: sp.Basic) -> Iterator[sp.Basic]:
        if node not in seen:
            seen.add(node)
            if not isinstance(node, IsolatedRoot):
                for child in node.args:
                    yield from visit(child)
            yield node

    for expression in expressions:
        yield from visit(expression)


def symbols_in(*expressions: sp.Basic) -> set[sp.Symbol]:
    return {part for part in parts(*expressions) if part.is_Symbol}


class Graph(tuple):
    """Expressions as the key of a cache. sympy would compare two equal copies as trees."""

    __hash__ = tuple.__hash__

    def __eq__(self, other: Any) -> bool:
        equal: set[tuple[int, int]] = set()

        def same(first: Any, second: Any) -> bool:
            if first is second or (id(first), id(second)) in equal:
                return True
            if type(first) is not type(second) or not first.args or isinstance(first, _OPAQUE):
                return bool(first == second)
            equal.add((id(first), id(second)))
            return len(first.args) == len(second.args) and all(map(same, first.args, second.args))

        return len(self) == len(other) and (all(map(is_, self, other)) or all(map(same, self, other)))


def holds(kind: Any, *expressions: sp.Basic) -> bool:
    return any(isinstance(part, kind) for part in parts(*expressions))


def inner(first: Iterable[sp.Expr], second: Iterable[sp.Expr]) -> sp.Expr:
    return sp.Add(*[a * b for a, b in zip(first, second, strict=True)])


def tree_size(expression: sp.Basic) -> int:
    """The number of leaves and function calls when written out in full."""
    sizes: dict[sp.Basic, int] = {}
    for part in parts(expression):
        sizes[part] = sum(sizes.get(child, 0) for child in part.args) + (not (part.is_Add or part.is_Mul))
    return sizes[expression]


class Substitution:
    """Replaces all at once. What several expressions shared before, they share afterwards."""

    def __init__(self, values: Mapping[sp.Basic, sp.Basic]) -> None:
        self._values, self._done = values, dict(values)

    def __call__(self, node: sp.Basic) -> sp.Expr:
        done, values = self._done, self._values
        if node not in done:
            if isinstance(node, _OPAQUE):
                done[node] = node.subs(values, simultaneous=True) if node.free_symbols & set(values) else node
            else:
                children = tuple(map(self, node.args))
                done[node] = node if children == node.args else applied(node.func, *children)
        return done[node]


def substitute(expressions: Iterable[sp.Basic], values: Mapping[sp.Basic, sp.Basic]) -> list[sp.Expr]:
    return list(map(Substitution(values), expressions))


def partial_derivative(call: sp.Expr, position: int) -> sp.Expr:
    """The derivative of a function call in one argument, away from its kinks and jumps."""
    if (own := facts_of(call).slope) and position == len(call.args) - 1:
        return own(*call.args)
    if isinstance(call, sp.Heaviside):
        return sp.S.Zero
    if isinstance(call, sp.zeta) and position == 0:
        return zeta_derivative(1, call.args[0], call.args[1] if len(call.args) > 1 else 1)
    if isinstance(call, zeta_derivative) and position == 2:  # from ∂ζ(s, a)/∂a = −s ζ(s + 1, a)
        k, s, a = call.args
        return -s * zeta_derivative(k, s + 1, a) - (k * zeta_derivative(k - 1, s + 1, a) if k else 0)
    with suppress(ArgumentIndexError):
        if not holds(sp.meijerg, slope := call.fdiff(position + 1)):
            return slope
    raise InvalidInput(f"{call} has no usable derivative in {call.args[position]}; write it as an Integral")


class Differentiator:
    """Differentiates without simplifying, and remembers every derivative."""

    def __init__(self) -> None:
        self._known: dict[tuple[sp.Expr, sp.Symbol], sp.Expr] = {}

    def __call__(self, expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
        if not expression.args:
            return sp.S.One if expression == symbol else sp.S.Zero
        key = expression, symbol
        if key not in self._known:
            self._known[key] = self._derive(expression, symbol)
        return self._known[key]

    def _derive(self, node: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
        if isinstance(node, sp.Piecewise):
            return sp.Piecewise(*[(self(value, symbol), condition) for value, condition in node.args])
        if isinstance(node, IsolatedRoot):
            return sp.S.Zero
        if isinstance(node, (AppliedUndef, sp.hyper, *_OPAQUE)):
            return node.diff(symbol)
        terms = []
        for position, child in enumerate(node.args):
            slope = self(child, symbol)
            if slope == 0:
                continue
            if node.is_Add:
                terms.append(slope)
            elif node.is_Mul:
                terms.append(sp.Mul(slope, *node.args[:position], *node.args[position + 1 :]))
            elif node.is_Pow:
                base, power = node.args
                terms.append(slope * (node * sp.log(base) if position else power * base ** (power - 1)))
            else:
                terms.append(slope * partial_derivative(node, position))
        return sp.Add(*terms)
