"""Solving one equation for one unknown, by a fixed list of moves that always ends."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import permutations

import sympy as sp

from derive.symbolic.field import Field
from derive.symbolic.functions import facts_of
from derive.symbolic.rational_functions import DivisionByZero, Polynomial, Ratio, TooLarge, coefficients, occurring
from derive.symbolic.shared_parts import substitute, symbols_in

_MAX_DEPTH = 8
_MAX_RESULTANT = 80  # FLINT cannot be interrupted, so only small resultants are started


class Unsolved(Exception):
    """No move applies."""


def roots(field: Field, expression: sp.Expr, unknown: sp.Symbol, turns: int | None = None) -> list[sp.Expr]:
    """Candidates that include every real zero; the caller discards those that are complex or spurious.

    A periodic equation is unsolved, unless `turns` says how many periods to list on each side of zero.
    """
    try:
        with field.without_shortening():
            found = _RootFinder(field, unknown, turns).solve(expression, 0)
    except (TooLarge, DivisionByZero) as error:
        raise Unsolved from error
    return list(dict.fromkeys(root for root in found if not root.has(sp.I, sp.zoo, sp.nan, sp.oo, -sp.oo)))


def solvable(field: Field, expression: sp.Expr, unknowns: Iterable[sp.Symbol]) -> bool:
    """Whether it has closed-form zeros in one of the unknowns."""
    for unknown in symbols_in(expression) & set(unknowns):
        with suppress(Unsolved):
            roots(field, expression, unknown)
            return True
    return False


class _RootFinder:
    def __init__(self, field: Field, unknown: sp.Symbol, turns: int | None) -> None:
        self.field, self.unknown, self.turns = field, unknown, turns

    def solve(self, expression: sp.Expr, depth: int) -> list[sp.Expr]:
        if expression.has(sp.I, sp.zoo, sp.nan, sp.oo, -sp.oo):
            return []
        if depth > _MAX_DEPTH:
            raise Unsolved
        return [root for factor in self.field(expression).zeros() for root in self._factor(factor, depth)]

    def _factor(self, factor: Polynomial, depth: int) -> list[sp.Expr]:
        field = self.field
        moving = [index for index in occurring(factor) if self.unknown in field.symbols_of(index)]
        if not moving:
            return []
        if len(moving) == 1:
            values = self._polynomial([field.whole(c) for c in coefficients(factor, moving[0])])
            return [root for value in values for root in self._undo(field.generators[moving[0]], value, depth + 1)]
        calls = [field.generators[index] for index in moving]
        if {call.func for call in calls} == {sp.sin, sp.cos} and len({call.args for call in calls}) == 1:
            sine, cosine = (field.whole(factor.derivative(field.index[f(*calls[0].args)])) for f in (sp.sin, sp.cos))
            rest = field.whole(factor) - sine * field(sp.sin(*calls[0].args)) - cosine * field(sp.cos(*calls[0].args))
            if not rest and self.turns is not None:
                angles = [
                    sp.atan(field.expression(-cosine / sine)) + k * sp.pi for k in range(-self.turns, self.turns + 1)
                ]
                angles.append(sp.pi / 2 + sp.atan(field.expression(sine / cosine)))
                top, bottom = field.expression(cosine), field.expression(sine)
                angles += (
                    [sp.atan2(-top, bottom), sp.atan2(top, -bottom)] if symbols_in(top) and symbols_in(bottom) else []
                )
                return [root for angle in angles for root in self.solve(calls[0].args[0] - angle, depth + 1)]
        for index in reversed(moving):
            if index in field.relations:  # eliminate a root, or sine in favour of cosine
                power, value = field.relations[index]
                if power * max(len(factor), factor.total_degree()) > _MAX_RESULTANT:
                    raise Unsolved
                relation = field.context.gen(index) ** power * value.bottom - value.top
                return self.solve(field.expanded(field.lift(factor).resultant(relation, index)), depth + 1)
        for call in calls:
            if isinstance(call, sp.Abs):
                sides = [{call: call.args[0]}, {call: -call.args[0]}]
                written = field.expanded(factor)
                return [root for side in sides for root in self.solve(substitute([written], side)[0], depth + 1)]
        if all(isinstance(call, sp.log) for call in calls):
            slope = field.whole(factor.derivative(moving[0]))
            if not field.depends_on(slope, [self.unknown]):
                exponent = field.expression(field.whole(factor) / slope)
                return self.solve(sp.exp(exponent, evaluate=False) - 1, depth + 1)
        for first, second in permutations(moving, 2) if len(moving) == 2 and self.turns is not None else ():
            if values := self._lambert(factor, first, second):
                return [root for value in values for root in self._undo(field.generators[first], value, depth + 1)]
        raise Unsolved

    def _lambert(self, factor: Polynomial, first: int, second: int) -> list[sp.Expr]:
        """The values of u on both real branches, for a·u + b + c·log(u) = 0 or (a·u + b)·exp(u) + c = 0."""
        u, call = (self.field.generators[index] for index in (first, second))
        grid = [coefficients(row, first) for row in coefficients(factor, second)]
        shape = [len(row) for row in grid]
        if call.args != (u,) or shape != {sp.log: [2, 1], sp.exp: [1, 2]}.get(call.func):
            return []
        (b, a), (c,) = ([self.field.expanded(entry) for entry in row] for row in sorted(grid, key=len, reverse=True))
        if call.func is sp.log:
            return [c / a * sp.LambertW(a / c * sp.exp(-b / c), *branch) for branch in ((), (-1,))]
        return [sp.LambertW(-c / a * sp.exp(b / a), *branch) - b / a for branch in ((), (-1,))]

    def _polynomial(self, terms: list[Ratio]) -> list[sp.Expr]:
        write, degree = self.field.expression, len(terms) - 1
        if degree == 1:
            return [write(-terms[0] / terms[1])]
        if degree == 2:
            constant, linear, leading = terms
            spread = self._square_root(linear * linear - 4 * leading * constant)
            return [(sign * spread - write(linear)) / write(2 * leading) for sign in (1, -1)]
        if not any(terms[1:-1]):
            power = write(-terms[0] / terms[-1])
            sides = [power, -power] if degree % 2 else [power]
            return [sign * side ** sp.Rational(1, degree) for side in sides for sign in (1, -1)]
        raise Unsolved

    def _square_root(self, square: Ratio) -> sp.Expr:
        """One of the two roots, with square factors taken out: the smooth one."""
        constant, factors = square.factors()
        outside, inside = self.field.number(1), self.field(constant)
        for factor, power in factors:
            outside *= self.field.whole(factor) ** (power // 2)
            inside *= self.field.whole(factor) ** (power % 2)
        for index, (power, value) in self.field.relations.items():  # 1 - cos² is a square too
            call = self.field.generators[index]
            if power == 2 and isinstance(call, sp.sin | sp.sinh) and (scale := (inside / value).rational()):
                return self.field.expression(outside) * sp.sqrt(scale) * call
        return self.field.expression(outside) * sp.sqrt(self.field.expression(inside))

    def _undo(self, call: sp.Expr, value: sp.Expr, depth: int) -> list[sp.Expr]:
        """Solve call = value."""
        if call == self.unknown:
            return [value]
        inner = call.args[0]
        if call.is_Pow and self.unknown in call.exp.free_symbols:
            if self.unknown in call.base.free_symbols:
                raise Unsolved
            inner, targets = call.exp, [sp.log(value) / sp.log(call.base)]
        elif call.is_Pow:
            targets = [] if value.is_negative else [value ** (1 / call.exp)]
        elif isinstance(call, sp.atan2):
            inner, targets = call.args[0] * sp.cos(value) - call.args[1] * sp.sin(value), [sp.S.Zero]
        elif isinstance(call, sp.Abs | sp.cosh):
            size = value if isinstance(call, sp.Abs) else sp.acosh(value)
            targets = [size, -size]
        elif isinstance(call, sp.sinh):
            targets = [sp.asinh(value)]
        elif isinstance(call, sp.sin | sp.cos) and self.turns is not None:
            first = sp.acos(value) if isinstance(call, sp.cos) else sp.asin(value)
            pair = [first, -first if isinstance(call, sp.cos) else sp.pi - first]
            targets = [angle + 2 * sp.pi * turn for turn in range(-self.turns, self.turns + 1) for angle in pair]
        elif inverse := facts_of(call).inverse:
            targets = [inverse(value)]
        else:
            raise Unsolved
        return [root for target in targets for root in self.solve(inner - target, depth)]
