"""Series in 1/N.

Everything is an average of a Taylor series: Σ_α ∂^α f/α! · m_α. Only the moments m_α differ: those of
the posterior, of the MLE over samples, or of a plain shift.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from typing import TypeAlias

import sympy as sp

from derive import limits
from derive.budget import Budget
from derive.errors import InvalidInput
from derive.expansions.calculus import Calculus, Cancelling, Density, Element, Structured, Taylor
from derive.expansions.moments import Moments, PosteriorMoments, SamplingMoments, Shift
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.symbols import N
from derive.symbolic.taylor import Index

Terms = tuple[tuple[sp.Expr, ...], ...]
_READABLE = 120  # monomials; a longer coefficient is left structured


class Expander:
    """The MLE's series for any function of the parameters. Any other estimator overrides `step`."""

    in_eta = True  # whether `step` moves η, or else the variables of the calculus

    def __init__(self, calculus: Calculus, eta: Sequence[sp.Expr], sampling: Moments) -> None:
        self.calculus, self.eta, self.sampling = calculus, eta, sampling
        self.shift = Shift(calculus, self.step, self.in_eta and bool(eta))
        self._taylors: dict[sp.Expr, Taylor] = {}

    def step(self, axis: int, order: int) -> Element:
        """The coefficient of N^-order in the step from the MLE to the estimate."""
        return self.calculus.zero

    def taylor(self, function: sp.Expr) -> Taylor:
        if function not in self._taylors:
            frame, eta = self.calculus.frame, self.eta
            value = frame.eta[eta.index(function)] if function in eta else frame.lift(function)
            self._taylors[function] = Taylor(self.calculus, self.calculus.adopt(value))
        return self._taylors[function]

    def estimate(self, function: sp.Expr, order: int) -> list[Element]:
        taylor = self.taylor(function)
        if self.in_eta and function in self.eta:
            return [taylor.function, *(self.step(self.eta.index(function), k) for k in range(1, order + 1))]
        return [self.shift.average(taylor, k) for k in range(order + 1)]

    def bias(self, function: sp.Expr, order: int) -> list[Element]:
        terms = [Taylor(self.calculus, term) for term in self.estimate(function, order)]
        first = int(function in self.eta)  # x̄ itself has no bias
        average, total = self.sampling.average, self.calculus.total
        return [
            self.calculus.zero,
            *(total(average(terms[j], k - j) for j in range(first, k + 1)) for k in range(1, order + 1)),
        ]

    def mse(self, function: sp.Expr, order: int) -> list[Element]:
        dot = self.calculus.dot
        error = [
            (power, index, value)
            for power, term in enumerate(self.estimate(function, order - 1))
            for index, value in Taylor(self.calculus, term).terms(2 * (order - power) - 1)
            if power or index
        ]

        def coefficient(k: int) -> Element:
            def partner(power: int, index: Index) -> Element:
                return dot((v, self.sampling.paired(index, i, k - power - p)) for p, i, v in error if power + p <= k)

            return dot((value, partner(power, index)) for power, index, value in error)

        return [coefficient(k) for k in range(order + 1)]

    def row(self, quantity: str, functions: Sequence[sp.Expr], order: int) -> list[Element]:
        series = {"bias": self.bias, "mse": self.mse}.get(quantity, self.estimate)
        return [series(function, order)[order] for function in functions]


class AdjustedSeries(Expander):
    """In a full family, of the root of η − a(θ)/N = x̄."""

    def __init__(self, calculus: Calculus, eta: Sequence[sp.Expr], adjustment: Callable[[], Sequence[Element]]) -> None:
        super().__init__(calculus, eta, SamplingMoments(calculus))
        self._adjustment = cache(lambda: [Taylor(calculus, component) for component in adjustment()])

    def step(self, axis: int, order: int) -> Element:
        """η̃ = x̄ + a(η̃)/N, as in the proof of Lemma 1."""
        return self.shift.average(self._adjustment()[axis], order - 1)


class BayesSeries(Expander):
    """In a full family, of the member at the posterior mean of η."""

    def __init__(self, calculus: Calculus, eta: Sequence[sp.Expr], prior: Density) -> None:
        super().__init__(calculus, eta, SamplingMoments(calculus))
        self.posterior = cache(lambda: PosteriorMoments(calculus, prior))

    def step(self, axis: int, order: int) -> Element:
        return self.posterior().along_eta((), axis, order)


class AverageSeries(BayesSeries):
    """Of the posterior mean of a function itself."""

    def estimate(self, function: sp.Expr, order: int) -> list[Element]:
        return [self.posterior().average(self.taylor(function), k) for k in range(order + 1)]


Expanding: TypeAlias = Callable[[Calculus], Expander]


def expand(
    make: Expanding,
    geometry: Geometry,
    frame: Frame,
    quantity: str,
    functions: Sequence[sp.Expr],
    order: int,
    cancelling: type[Cancelling] | None = Cancelling,
) -> Terms:
    """terms[k][i] of the `quantity` ("bias", "mse", or else the estimate) of each function of θ."""
    rows = _cancelled(make, cancelling(frame), quantity, functions, order) if cancelling else []
    if len(rows) <= order:
        rows += _structured(make, geometry, frame, quantity, functions, range(len(rows), order + 1))
    return tuple(rows)


def _cancelled(
    make: Expanding, calculus: Cancelling, quantity: str, functions: Sequence[sp.Expr], order: int
) -> list[tuple]:
    """The rows, for as long as they stay short."""
    expander, rows = make(calculus), []
    with suppress(TooLarge):
        for k in range(order + 1):
            with calculus.bounded() if k > 1 else nullcontext():
                found = expander.row(quantity, functions, k)
            if k > 1 and max(map(len, found)) > _READABLE:
                break
            rows.append(tuple(map(calculus.write, found)))
    return rows


def _structured(
    make: Expanding, geometry: Geometry, frame: Frame, quantity: str, functions: Sequence[sp.Expr], orders: range
) -> list[tuple]:
    """The work grows at least as a power of the order, so two orders can show that the last is out of reach."""
    budget, rows, before = Budget(limits.SERIES_TERMS, TooLarge()), [], 0.0
    expander = make(Structured(geometry, frame, budget))
    for k in orders:
        try:
            rows.append(tuple(expander.row(quantity, functions, k)))
        except TooLarge:
            raise _too_long(orders[-1], k - 1) from None
        spent = budget.spent
        if before and k > 2:
            power = math.log(spent / before) / math.log(k / (k - 1))
            if power and (reach := k * (limits.SERIES_TERMS / spent) ** min(1 / power, 4)) < orders[-1]:
                raise _too_long(orders[-1], int(reach))
        before = spent
    return rows


def _too_long(order: int, reach: int) -> InvalidInput:
    advice = f"try order {reach} or less" if reach > 0 else "the family is too large for any correction in 1/N"
    return InvalidInput(f"to order {order} the series is past the limit of {limits.SERIES_TERMS} terms; {advice}")


def truncated(terms: Terms) -> tuple[sp.Expr, ...]:
    return tuple(sp.Add(*[term / N**k for k, term in enumerate(column)]) for column in zip(*terms, strict=True))


def rank_of(quantity: str, order: int) -> int:
    """The most derivatives that a cumulant of the log-density holds in such a series."""
    return max(2 * order + (quantity != "mse"), 2)
