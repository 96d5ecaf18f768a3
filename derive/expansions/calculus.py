"""Two ways to take Taylor series: cancelling as we go, or keeping the structure."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Protocol

import sympy as sp

from derive.budget import Budget
from derive.evaluation.balls import square
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.symbolic.matrices import Matrix
from derive.symbolic.rational_functions import Ratio, TooLarge
from derive.symbolic.taylor import Index, TaylorArithmetic, products

Element = Any  # a Ratio or a sympy expression
_TERM_PAIRS = 40_000


class Density(Protocol):
    """A prior, as a series needs it."""

    def score(self, frame: Frame) -> list[Ratio]: ...

    def logarithm(self) -> sp.Expr: ...


class Taylor:
    """The coefficients ∂^α f/α! that are not zero, in the variables u of a calculus."""

    def __init__(self, calculus: "Calculus", function: Element) -> None:
        self.calculus, self.function = calculus, function
        self.layers: list[dict[Index, Element]] = [{(): function} if function else {}]

    def terms(self, highest: int, lowest: int = 0) -> Iterator[tuple[Index, Element]]:
        """From one degree to another."""
        while len(self.layers) <= highest:
            self.layers.append({
                (*index, axis): coefficient
                for index, value in self.layers[-1].items()
                for axis in range(index[-1] if index else 0, self.calculus.size)
                if (coefficient := self.calculus.coefficient(self.function, (*index, axis), value))
            })  # fmt: skip
        return (term for layer in self.layers[lowest : max(highest + 1, 0)] for term in layer.items())


class Calculus:
    """Arithmetic on functions of the parameters, and the variables u in which it expands them."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.size = frame, len(frame.symbols)
        self.zero, self.one = self.adopt(frame.field.number(0)), self.adopt(frame.field.number(1))

    def adopt(self, value: Ratio) -> Element:
        raise NotImplementedError

    def lift(self, expression: sp.Expr) -> Element:
        """From θ."""
        return self.adopt(self.frame.lift(expression))

    def write(self, value: Element) -> sp.Expr:
        raise NotImplementedError

    def total(self, terms: Iterable[Element]) -> Element:
        raise NotImplementedError

    def dot(self, pairs: Iterable[tuple[Element, Element]]) -> Element:
        return self.total(products(pairs))

    def coefficient(self, function: Element, index: Index, before: Element) -> Element:
        """`before` is the coefficient without the last axis of the index."""
        raise NotImplementedError

    def by_theta(self, value: Element, axis: int) -> Element:
        raise NotImplementedError

    @property
    def theta_rates(self) -> Matrix:
        """∂u_a/∂θ^i at [a][i]."""
        raise NotImplementedError

    def from_eta(self, axis: int) -> list[tuple[int, Element, Taylor]]:
        """Each i for which ∂u_axis/∂η_i is not zero, with that rate and the series of η_i, if it bends."""
        raise NotImplementedError

    def score(self, prior: Density) -> list[Element]:
        """∂_i ln w."""
        return [self.adopt(slope) for slope in prior.score(self.frame)]

    @cached_property
    def rates(self) -> list[list[Taylor]]:
        return [[Taylor(self, self.adopt(rate)) for rate in row] for row in self.theta_rates]


class Cancelling(Calculus):
    """Exact rational arithmetic, in u = η. Its results are short when the family is tame, and huge when it is not."""

    def adopt(self, value: Ratio) -> Ratio:
        return value

    def write(self, value: Ratio) -> sp.Expr:
        return self.frame.field.expression(value)

    def total(self, terms: Iterable[Ratio]) -> Ratio:
        return sum(terms, self.zero)

    def by_eta(self, value: Ratio, axis: int) -> Ratio:
        return self.frame.along(value, self.frame.eta_rates, axis)

    def coefficient(self, function: Ratio, index: Index, before: Ratio) -> Ratio:
        return self.by_eta(before, index[-1]) / index.count(index[-1])

    def by_theta(self, value: Ratio, axis: int) -> Ratio:
        return self.frame.d(value, axis)

    @property
    def theta_rates(self) -> Matrix:
        return self.frame.metric

    def from_eta(self, axis: int) -> list[tuple[int, Element, Taylor]]:
        return [(axis, self.one, Taylor(self, self.zero))]

    def bounded(self) -> AbstractContextManager[None]:
        """Give up early: a result that needs more is better left structured."""
        return self.frame.field.products_up_to(_TERM_PAIRS)


class Structured(Calculus):
    """Sums and products of shared parts, which printing can name. u is the frame's own coordinates."""

    def __init__(self, geometry: Geometry, frame: Frame, budget: Budget) -> None:
        self.geometry, self.arithmetic = geometry, TaylorArithmetic(frame.symbols, budget)
        self._adopted: dict[Ratio, sp.Expr] = {}
        super().__init__(frame)

    def adopt(self, value: Ratio) -> sp.Expr:
        if value not in self._adopted:
            self._adopted[value] = self.frame.field.expression(value)
        return self._adopted[value]

    def lift(self, expression: sp.Expr) -> sp.Expr:
        return self.frame.rewrite(expression)

    def write(self, value: sp.Expr) -> sp.Expr:
        return value

    def total(self, terms: Iterable[sp.Expr]) -> sp.Expr:
        return self.arithmetic.total(terms)

    def coefficient(self, function: sp.Expr, index: Index, before: sp.Expr) -> sp.Expr:
        return self.arithmetic.coefficient(function, index)

    def by_theta(self, value: sp.Expr, axis: int) -> sp.Expr:
        rates = [(a, row[axis].function) for a, row in enumerate(self.rates) if row[axis].function]
        return self.dot((rate, self.arithmetic.coefficient(value, (a,))) for a, rate in rates)

    @property
    def theta_rates(self) -> Matrix:
        return self.frame.theta_rates

    @cached_property
    def _eta(self) -> list[Taylor]:
        return [Taylor(self, self.adopt(component)) for component in self.frame.eta]

    def from_eta(self, axis: int) -> list[tuple[int, Element, Taylor]]:
        return [(i, rate, self._eta[i]) for i, rate in enumerate(self._eta_rates[axis]) if rate]

    @cached_property
    def _eta_rates(self) -> list[list[sp.Expr]]:
        try:
            return [[self.adopt(rate) for rate in row] for row in self.frame.eta_rates]
        except TooLarge:
            inverse = square(self.frame.rewrite(sp.Tuple(*self.geometry.inverse_metric)).args)
            rates = [[rate.function for rate in row] for row in self.rates]
            return [[self.dot(zip(row, column, strict=True)) for column in inverse] for row in rates]

    def score(self, prior: Density) -> list[Element]:
        try:
            return super().score(prior)
        except TooLarge:
            logarithm = self.frame.rewrite(prior.logarithm())
            return [self.by_theta(logarithm, axis) for axis in range(self.size)]
