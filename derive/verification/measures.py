"""How the checks compare formulas and measure rates of convergence."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import mpmath
import sympy as sp
from sympy.core.function import AppliedUndef

from derive.api.estimator import Estimator
from derive.api.family import Family

_DIGITS = 17
_SIZES = 1_000, 4_000


class Case:
    """A family and the point θ at which its MLE is placed."""

    def __init__(self, family: Family, point: tuple[sp.Rational, ...]) -> None:
        self.family, self.point, self.name = family, point, family.name
        self._exact: dict[tuple[Estimator, int], Sequence[Any]] = {}

    def at(self, expression: Any, scale: Any = 1) -> Any:
        values = {t: x * scale for t, x in zip(self.family.theta, self.point, strict=True)}
        return mpmath.mpf(sp.sympify(expression).evalf(60, subs=values, chop=1e-70))

    @cached_property
    def mean(self) -> list[Any]:
        return [self.at(self.family.psi.diff(t)) for t in self.family.theta]

    @cached_property
    def skewness(self) -> list[sp.Expr]:
        """T_ijk g^jk / 2, without the engine."""
        metric = sp.hessian(self.family.psi, self.family.theta)
        inverse = metric.adjugate(method="berkowitz") / metric.det(method="berkowitz")
        return [(metric.diff(t) * inverse).trace() / 2 for t in self.family.theta]

    def exact(self, estimator: Estimator, n: int) -> Sequence[Any]:
        """Never by a closed form where there is an integral to do."""
        if (estimator, n) not in self._exact:
            self._exact[estimator, n] = estimator.evaluate(n, self.mean, _DIGITS, "quadrature").eta
        return self._exact[estimator, n]

    def series(self, estimator: Estimator, n: int, order: int) -> list[Any]:
        terms = estimator.expansion(order, "eta", written_in="theta").terms
        return [sum(self.at(term) / n**k for k, term in enumerate(column)) for column in zip(*terms, strict=True)]

    def distance(self, first: Sequence[Any], second: Sequence[Any]) -> Any:
        return max(abs(a - b) for a, b in zip(first, second, strict=True))


def same(case: Case, first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether each difference cancels as a rational function of its special functions, and is zero in numbers."""
    field = case.family.geometry.field
    for a, b in zip(first, second, strict=True):
        if field(sp.sympify(a - b)):
            return False
        if (
            not sp.sympify(a).has(AppliedUndef)
            and abs(case.at(a, sp.Rational(7, 5)) - case.at(b, sp.Rational(7, 5))) > 1e-50
        ):
            return False
    return True


def rate(gap: Callable[[int], Any]) -> float:
    """The power of 1/N at which a gap falls; infinite if it is zero to the digits computed."""
    near, far = map(gap, _SIZES)
    return (
        math.inf if max(near, far) < 10.0 ** (2 - _DIGITS) else math.log(near / far) / math.log(_SIZES[1] / _SIZES[0])
    )


def agreement(value: Any, expected: sp.Rational) -> float:
    """In digits."""
    error = abs(value * expected.q / expected.p - 1)
    return float(-mpmath.log10(error)) if error else math.inf
