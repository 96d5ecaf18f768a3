"""Expressions as asymptotic series, with what each special function does at its singular points."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, reduce
from math import factorial
from operator import mul
from typing import TypeVar

import sympy as sp
from flint import fmpq

from derive.errors import InvalidInput
from derive.evaluation.balls import ONE, ZERO, Ball, Vector
from derive.evaluation.on_balls import lambdify
from derive.numerics.tails.transseries import Coefficient, NoExpansion, Scale, Transseries, Undecided, enclosed, total
from derive.symbolic.averages import Average
from derive.symbolic.branches import branch
from derive.symbolic.functions import in_plainer_functions
from derive.symbolic.large_constants import applied, large_power
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.shared_parts import Differentiator, substitute
from derive.symbolic.symbols import IsolatedRoot, erfc, zeta_derivative

BITS = 256
_LENGTHS = (2, 4, 8)  # exact terms; each next length is tried where the leading terms cancel
_Z = sp.Dummy("z", real=True)
_SHARE = sp.Dummy("share", real=True)  # any function between 0 and 1: the part of a first neglected term that is left
_EITHER = 2 * _SHARE - 1

Answer = TypeVar("Answer")


def decided(attempt: Callable[[int], Answer]) -> Answer | None:
    """The answer from the shortest series that gives one."""
    for length in _LENGTHS:
        try:
            return attempt(length)
        except (NoExpansion, TooLarge, DivisionByZero):
            break
        except Undecided:
            continue
    return None


class Expansion:
    """The series of any expression in some symbols, given theirs."""

    def __init__(self, scale: Scale, given: Mapping[sp.Symbol, Transseries]) -> None:
        self.scale, self.known = scale, dict[sp.Expr, Transseries](given)
        self._above: dict[sp.Expr, Transseries] = {}

    def __call__(self, node: sp.Expr) -> Transseries:
        if node not in self.known:
            self.known[node] = self._expand(node)
        return self.known[node]

    def log(self, node: sp.Expr) -> Transseries:
        """ln |node|, factor by factor, since an exponential may have too long an exponent to be a monomial."""
        if node.is_Mul:
            return total([self.log(factor) for factor in node.args])
        if node.is_Pow or isinstance(node, large_power):
            return self(node.args[1]) * self.log(node.args[0])
        if isinstance(node, sp.Abs | sp.exp):
            return self(node.exp) if isinstance(node, sp.exp) else self.log(node.args[0])
        if isinstance(node, sp.gamma) and self(node.args[0]).sign > 0:
            return self._call(sp.loggamma(_Z), self(node.args[0]))
        return self.log(plain) if (plain := in_plainer_functions(node)) is not None else self(node).log()

    def above(self, node: sp.Expr) -> Transseries:
        """No less than the expression. It needs fewer terms where the argument of a logarithm cancels."""
        if node not in self._above:
            self._above[node] = self._bound(node)
        return self._above[node]

    def _bound(self, node: sp.Expr) -> Transseries:
        factor, rest = node.as_coeff_Mul()
        if node.is_Add:
            return total(list(map(self.above, node.args)))
        if factor != 1 and factor > 0:
            return self.above(rest).times(self.scale.number(factor))
        if not isinstance(node, sp.log):
            return self(node)
        (inside,) = node.args
        if inside.is_Mul:
            return total([self.above(sp.log(part, evaluate=False)) for part in inside.args])
        if inside.is_Add and (series := self(inside)) and not series.terms:
            return self.scale.bounded(series.balls[0][1].abs_upper() + 1, series.balls[0][0]).log()
        return self(node)

    def _expand(self, node: sp.Expr) -> Transseries:
        scale = self.scale
        if not isinstance(node, sp.Expr) or isinstance(node, sp.hyper | Average) or node is sp.nan or node.is_infinite:
            raise NoExpansion
        if not node.args or isinstance(node, IsolatedRoot):
            return scale.constant(scale.number(node))
        if node.is_Add:
            return total(list(map(self, node.args)))
        if node.is_Mul:
            return reduce(mul, map(self, node.args))
        if node.is_Pow or isinstance(node, large_power):
            power, varying = self(node.args[1]).split()
            return (self(node.args[1]) * self.log(node.args[0])).exp() if varying else self(node.args[0]) ** power
        if isinstance(node, sp.exp | sp.log):
            return self(node.exp).exp() if isinstance(node, sp.exp) else self.log(node.args[0])
        if (plain := in_plainer_functions(node)) is not None:
            return self(plain)
        if (smooth := branch(node, lambda margin: self(margin).sign)) is not None:
            return self(smooth)
        if isinstance(node, sp.gamma) and self(node.args[0]).sign > 0:
            return self.log(node).exp()
        fixed = {a: self(a).split() for a in node.args if a.args or a.is_Symbol}
        moving = [a for a, (_, rest) in fixed.items() if rest] or list(fixed)[-1:]
        if len(moving) > 1:
            raise NoExpansion
        if not moving:
            return scale.constant(scale.number(node))
        arguments = [_Z if a in moving else scale.written(fixed[a][0]) if a in fixed else a for a in node.args]
        return self._call(node.func(*arguments, evaluate=False), self(moving[0]))

    def _call(self, call: sp.Expr, argument: Transseries) -> Transseries:
        """A function of `_Z`."""
        scale, (centre, small) = self.scale, argument.split()
        end = argument.sign * sp.oo if argument.growth else None
        if end is None and small and small.vanishes and isinstance(centre, fmpq):
            end = scale.written(centre)
        if end is not None and (form := _near(call, end, scale.length)) is not None:
            if not argument.growth and (small.sign < 0) != (end < 0):
                raise NoExpansion
            return Expansion(scale, {_Z: argument, _SHARE: scale.bounded(ZERO.union(ONE))})(form)
        if argument.growth:
            raise NoExpansion
        order = scale.length if small and small.vanishes else 0
        (slopes, function), at = _derivatives(call, order, tuple(scale.held)), list(map(scale.value, scale.held))
        if not small.vanishes:
            return scale.bounded(function(argument.over(scale.one), *at)[0])
        values = function(enclosed(centre), *at)

        def coefficient(k: int) -> Coefficient:
            if not values[k].is_finite():
                raise NoExpansion
            return scale.applied(values[k], lambda z: substitute([slopes[k]], {_Z: z})[0], centre)

        def remainder(k: int, step: Ball) -> Ball:
            return values[k] if step.is_zero() else function(enclosed(centre) + step, *at)[k]

        return small.taylor(coefficient, remainder)


@cache
def _derivatives(call: sp.Expr, order: int, held: tuple[sp.Symbol, ...]) -> tuple[list[sp.Expr], Callable[..., Vector]]:
    """Taylor coefficients, and the same as a function of the argument and the held symbols."""
    differentiate, slopes = Differentiator(), [call]
    try:
        for k in range(1, order + 1):
            slopes.append(differentiate(slopes[-1], _Z) / k)
        return slopes, lambdify([_Z, *held], slopes)
    except InvalidInput:
        raise NoExpansion from None


@cache
def _near(call: sp.Expr, end: sp.Expr, length: int) -> sp.Expr | None:
    """The function where `_Z` nears the end, with a bound on what is left out. None where Taylor's series will do."""
    z, first = _Z, call.args[0]
    if isinstance(call, sp.sin | sp.cos) and end.is_infinite:
        return _EITHER
    if isinstance(call, sp.atan) and end.is_infinite:
        return sp.sign(end) * sp.pi / 2 - sp.atan(1 / z)
    if isinstance(call, sp.erfc) and end.is_infinite:  # DLMF 7.12.1
        terms = (sp.rf(sp.S.Half, k) * (-1) ** k / z ** (2 * k + 1) for k in range(length + 1))
        return 2 - erfc(-z) if end < 0 else sp.exp(-(z**2), evaluate=False) / sp.sqrt(sp.pi) * _enveloping(terms)
    if isinstance(call, sp.loggamma | sp.polygamma) and call.args[-1] == z and end in (0, sp.oo):
        if not ((order := first + 1 if call.args[1:] else sp.S.Zero).is_Integer and order >= 0):
            return None
        if end == 0:
            return call.xreplace({z: z + 1}) - sp.log(z).diff(z, order)
        terms = (sp.bernoulli(2 * k) / (2 * k * (2 * k - 1)) * z ** (1 - 2 * k) for k in range(1, length // 2 + 2))
        return sp.expand(((z - sp.S.Half) * sp.log(z) - z + sp.log(2 * sp.pi) / 2 + _enveloping(terms)).diff(z, order))
    if isinstance(call, sp.besseli | sp.besselk) and first != z:
        return _bessel(call, end, length)
    if isinstance(call, sp.besseli) and call.args[1] != z and end is sp.oo:  # in the order, by DLMF 10.25.2
        return (
            (call.args[1] / 2) ** z
            / applied(sp.gamma, z + 1)
            * sp.exp(_SHARE * call.args[1] ** 2 / (4 * z), evaluate=False)
        )
    if isinstance(call, zeta_derivative) and call.args[1] == z:
        return _zeta(int(first), call.args[2], end, length)
    if isinstance(call, sp.uppergamma) and first.is_Rational and end is sp.oo:  # DLMF 8.11.2
        terms = (sp.ff(first - 1, k) / z**k for k in range(max(length, sp.ceiling(first)) + 1))
        return z ** (first - 1) * sp.exp(-z, evaluate=False) * _enveloping(terms) if first < 64 else None
    return None


def _enveloping(terms: Iterator[sp.Expr]) -> sp.Expr:
    """A series whose remainder is a share of the first term left out, as Stirling's is (DLMF 5.11(ii))."""
    *kept, last = terms
    return sp.Add(*kept, _SHARE * last)


def _bessel(call: sp.Expr, end: sp.Expr, length: int) -> sp.Expr | None:
    z, order, growing = _Z, call.args[0], isinstance(call, sp.besseli)
    if end is sp.oo:  # DLMF 10.40.2 and 10.40.11; for I, by way of 10.34.3
        *terms, last = (
            sp.rf(sp.S.Half - order, k) * sp.rf(sp.S.Half + order, k) / factorial(k) / ((2 if growing else -2) * z) ** k
            for k in range(length + 1)
        )
        bracket = sp.Add(*terms, _EITHER * 2 * (length + 1) * last * sp.exp(abs(4 * order**2 - 1) / z, evaluate=False))
        if growing:
            return sp.exp(z, evaluate=False) / sp.sqrt(2 * sp.pi * z) * bracket + _EITHER * sp.besselk(order, z)
        return sp.exp(-z, evaluate=False) * sp.sqrt(sp.pi / (2 * z)) * bracket
    if end is -sp.oo and growing and order.is_Integer:
        return (-1) ** order * sp.besseli(order, -z, evaluate=False)
    if end != 0 or not order.is_Rational or (growing and order.is_Integer) or abs(order) > 64:
        return None

    def ascending(nu: sp.Expr, weight: Callable[[int], sp.Expr] = lambda k: sp.S.One) -> sp.Expr:
        """DLMF 10.25.2. With the weights of 10.31.1 too, each term left out is at most z²/4 of the one before."""
        count = max(length, sp.ceiling(-nu)) + 1
        *terms, last = ((z / 2) ** (2 * k + nu) * weight(k) / factorial(k) / sp.gamma(nu + k + 1) for k in range(count))
        return sp.Add(*terms, last / (1 - _SHARE * z**2))

    if growing:
        return ascending(order)
    if not (order := abs(order)).is_Integer:  # DLMF 10.27.4
        return sp.pi / 2 * (ascending(-order) - ascending(order)) / sp.sin(order * sp.pi)
    pole = sp.Add(
        *[(-1) ** k * sp.factorial(order - k - 1) / factorial(k) * (z / 2) ** (2 * k - order) for k in range(order)]
    )
    rest = ascending(order, lambda k: sp.digamma(k + 1) + sp.digamma(order + k + 1))
    return pole / 2 + (-1) ** order * (rest / 2 - sp.log(z / 2) * ascending(order))


def _zeta(order: int, shift: sp.Expr, end: sp.Expr, length: int) -> sp.Expr | None:
    """A sum of (−ln k)^j/k^s differs from its integral by no more than the terms vary."""
    if end == 1 and shift == 1:
        return factorial(order) * ((-1) ** order / (_Z - 1) ** (order + 1) + 2 * _EITHER)
    if end is sp.oo and shift.is_Rational and shift > 0:
        *bases, last = (shift + k for k in range(length + 3))
        # From the last base on, (ln k)^j ≤ j! k, and for s > 3 an integral bounds the sum of 1/k^(s − 1).
        rest = _EITHER * factorial(order) * last ** (1 - _Z) * (1 + last / sp.sqrt(_Z - 3))
        return sp.Add(*[(-sp.log(base)) ** order * base**-_Z for base in bases], rest)
    return None
