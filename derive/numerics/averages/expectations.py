"""Expectations under a law, by the integrators on balls and on arrays, or by adding up the terms of a count.

A whole law has the total 1. That is tested each time, and shows any weight that was missed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import sympy as sp
from flint import arb

from derive.evaluation.balls import NAN, ZERO, Vector, finite, log_size, widen
from derive.evaluation.on_balls import EvaluatedOnBalls, staged
from derive.failures import Diverges, Unresolved
from derive.numerics.averages.counts import ends_at, whole_numbers
from derive.numerics.cells import Cell
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.iterated import integrate
from derive.numerics.sums.window import Window
from derive.precision import current_bits, is_rough, working_bits
from derive.symbolic.averages import Expectation, Law, Product
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import substitute

_MOST_BITS = 4_000
_MOST_TERMS, _MOST_ROUGH_NODES = 200_000, 12_000
_LISTED = 100  # terms, beyond which a count that has not ended varies slowly
_WINDOW = sp.symbols("width middle", cls=sp.Dummy, real=True)
_ROUGH_BITS = 24  # what a rough search needs of a value in doubles, or else takes it on balls
_SEARCH_BITS = 72  # and what it then asks for
_QUIET = 8  # terms in a row that must be negligible and falling


class NamedExpectation(EvaluatedOnBalls, Expectation):
    def table(self, products: tuple[Product, ...]) -> ExpectationTable:
        return table_of(self.args[0].law, products)


@lru_cache(maxsize=256)
def table_of(law: Law, products: tuple[Product, ...]) -> ExpectationTable:
    return ExpectationTable(law, products)


class ExpectationTable:
    def __init__(self, law: Law, products: tuple[Product, ...]) -> None:
        self.law, self.products = law, products
        self._at = lru_cache(maxsize=64)(self._at_point)
        self._in_doubles = lru_cache(maxsize=64)(self._point_in_doubles)

    @cached_property
    def integrands(self) -> list[Integrand]:
        """For a count there is one, whose axis is x."""
        law, found = self.law, []
        factors = list({factor for product in self.products for factor in product})
        for variable, x, log_density in law.stretches or [(law.x, law.x, law.log_density)]:
            named = dict(zip(factors, substitute(map(law.derivative, factors), {law.x: x}), strict=True))
            named |= {f: _tidied(value, law) for f, value in named.items() if x != variable and not f.of_other}
            observables = tuple(sp.Mul(*[named[factor] for factor in product]) for product in self.products)
            cell = Cell((variable,), ((sp.S.Zero if variable.is_positive else None, None),), ())
            found.append(Integrand(cell, law.arguments, log_density, observables))
        return found

    @cached_property
    def _arrays(self) -> Any:
        from derive.numerics.averages.many_points import ManyPoints  # formulas start faster without NumPy

        return ManyPoints(self.law, self.integrands)

    def on_arrays(self, *point: Any) -> Any:
        return self._arrays(*point)[0]

    def on_balls(self, *point: arb) -> Vector:
        """NaN where one is infinite, or cannot be found."""
        if not finite(point) or current_bits() > _MOST_BITS:
            return [NAN] * len(self.products)
        middle, rough = tuple(x.mid() for x in point), is_rough()
        known = min((x.rel_accuracy_bits() for x in point if not x.contains(0)), default=current_bits())
        values = self._roughly(middle) if rough else self._at(middle, max(min(current_bits(), known + 16), 64), False)
        negligible = all(x.is_exact() or (rough and x.rel_accuracy_bits() > _SEARCH_BITS) for x in point)
        return values if negligible or not finite(values) else self._carrying(values, point)

    def _carrying(self, values: Vector, point: Vector) -> Vector:
        """The radius of the point, to first order."""
        for k, x in enumerate(point):
            if not x.is_exact():
                with working_bits(_SEARCH_BITS):
                    step = ((abs(x) if not x.contains(0) else arb(1)) * 2.0**-20).max(x.rad()).mid()
                    near = [arb(float(y)) if math.isfinite(float(y)) and float(y) else y.mid() for y in point]
                    here, there = (self._roughly([*near[:k], (near[k] + s).mid(), *near[k + 1 :]]) for s in (0, step))
                values = [widen(v, 2 * (b - a) / step * x.rad()) for v, a, b in zip(values, here, there, strict=True)]
        return values

    def _roughly(self, point: Vector) -> Vector:
        with working_bits(_SEARCH_BITS + 32):
            rounded = tuple((+x).mid() for x in point)
        return self._in_doubles(tuple(map(float, point))) or self._at(rounded, _SEARCH_BITS, True)

    def _point_in_doubles(self, point: tuple[float, ...]) -> Vector | None:
        with suppress(Unresolved):
            values, errors, sizes = self._arrays(*point)
            if (errors <= sizes * 2.0**-_ROUGH_BITS).all():
                return [arb(float(value), float(error)) for value, error in zip(values, errors, strict=True)]
        return None

    def _at_point(self, point: tuple[arb, ...], bits: int, rough: bool) -> Vector:
        with suppress(Diverges, Unresolved), working_bits(bits + 16):
            mass, *values = self.totals(point, bits, rough)
            if not self.law.whole or abs(mass - 1) < arb(2) ** (24 - bits):
                return values
        return [NAN] * len(self.products)

    def totals(self, point: Sequence[arb], bits: int, rough: bool = False) -> Vector:
        """The mass, and then the expectations."""
        scale = max(0.0, *(abs(log_size(x)) for x in point if not x.is_zero()), 0.0)
        request = Request(
            tuple(point), 0.3 * bits, 256 + 8 * scale, most_nodes=_MOST_ROUGH_NODES if rough else math.inf
        )
        if self.law.counts is None:
            return integrate(self.integrands, request)
        with working_bits(bits + 32 + int(4 * scale)):
            return self._added(point, request, bits)

    def _added(self, point: Sequence[arb], request: Request, bits: int) -> Vector:
        (integrand,), law, tolerance = self.integrands, self.law, arb(2) ** -bits
        function = staged(law.arguments, (law.x,), (integrand.log_density, *integrand.observables))(*point)
        (low, high), rows = ends_at(law, point), list[Vector]()
        sizes = before = [ZERO] * (len(self.products) + 1)
        quiet, window = 0, Window(0.7 * bits + 10)
        for k in whole_numbers(low, high):
            log, *values = function(arb(k))
            weight = log.exp()
            rows.append([weight, *(weight * value for value in values)])
            if len(rows) > _MOST_TERMS or not finite(rows[-1]):
                raise Unresolved(f"the sum over {law.x} does not settle within {_MOST_TERMS} terms")
            current = [term.abs_upper() for term in rows[-1]]
            sizes = [size + term for size, term in zip(sizes, current, strict=True)]
            # If the terms fall at least as 1/k², what is left is no more than k times the last.
            small = all(term * len(rows) <= size * tolerance for term, size in zip(current, sizes, strict=True))
            quiet, before = quiet + 1 if small and not current[0] > 4 * before[0] else 0, current
            missing = law.whole and low is not None and sizes[0] < 1 - tolerance * 2**24  # as behind a deep valley
            if quiet >= _QUIET and not missing:
                break
            if low is not None and high is None and len(rows) == _LISTED + 2 * window.inset:
                # The window hands the endless rest over to a quadrature.
                rows[_LISTED:] = [[t * s for t in row] for row, s in zip(rows[_LISTED:], window.shares(), strict=True)]
                start = low + _LISTED
                rest = Integrand(
                    Cell((law.x,), ((sp.Integer(start), None),), ()),
                    (*law.arguments, *_WINDOW),
                    integrand.log_density + window.log_weight(law.x, 1, *_WINDOW),
                    integrand.observables,
                )
                rows.append(
                    integrate([rest], replace(request, values=(*point, window.width, arb(start + window.inset))))
                )
                break
        columns = zip(*rows, strict=True)
        return [widen(sum(column, ZERO), size * tolerance) for column, size in zip(columns, sizes, strict=True)]


def _tidied(value: sp.Expr, law: Law) -> sp.Expr:
    """x − μ must cancel by algebra where x is μ + σz."""
    return _field(law.positive).tidy(value)


@lru_cache(maxsize=16)
def _field(positive: tuple[sp.Expr, ...]) -> Field:
    return Field(positive)
