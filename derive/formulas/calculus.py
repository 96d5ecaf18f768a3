"""Two ways to differentiate along θ and η: cancelling as we go, or keeping the structure."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import sympy as sp

from derive.algebra.dag import Differentiator
from derive.algebra.matrices import Matrix
from derive.algebra.ratios import Ratio
from derive.geometry.frame import Frame

Element = Any  # a Ratio or a sympy expression
_TERM_PAIRS = 40_000


class Cancelling:
    """Exact rational arithmetic. Its results are short when the family is tame, and huge when it is not."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.size = frame, len(frame.symbols)
        self.zero, self.one = self.adopt(frame.field.number(0)), self.adopt(frame.field.number(1))

    def adopt(self, value: Ratio) -> Element:
        return value

    def lift(self, expression: sp.Expr) -> Element:
        return self.adopt(self.frame.lift(expression))

    def write(self, value: Element) -> sp.Expr:
        return self.frame.field.expression(value)

    def along(self, value: Element, rates: Matrix, index: int) -> Element:
        return self.frame.along(value, rates, index)

    def by_theta(self, value: Element, index: int) -> Element:
        return self.along(value, self.frame.theta_rates, index)

    def by_eta(self, value: Element, index: int) -> Element:
        return self.along(value, self.frame.eta_rates, index)

    @cached_property
    def metric(self) -> list[list[Element]]:
        return [[self.adopt(entry) for entry in row] for row in self.frame.metric]

    @contextmanager
    def bounded(self) -> Iterator[None]:
        """Give up early: a result that needs more is better left structured."""
        field = self.frame.field
        saved, field.budget = field.budget, _TERM_PAIRS
        try:
            yield
        finally:
            field.budget = saved


class Structured(Cancelling):
    """Sums and products of shared parts, which printing can name."""

    def __init__(self, frame: Frame) -> None:
        self._differentiate = Differentiator()
        self._adopted: dict[Ratio, sp.Expr] = {}
        super().__init__(frame)

    def adopt(self, value: Ratio) -> Element:
        if value not in self._adopted:
            self._adopted[value] = self.frame.field.expression(value)
        return self._adopted[value]

    def write(self, value: Element) -> sp.Expr:
        return value

    def along(self, value: Element, rates: Matrix, index: int) -> Element:
        moving = [(row[index], symbol) for row, symbol in zip(rates, self.frame.symbols, strict=True) if row[index]]
        return sp.Add(*[self.adopt(rate) * self._differentiate(value, symbol) for rate, symbol in moving])
