"""Series in 1/N.

Everything is an average of a Taylor series: Σ_α ∂^α f/α! · m_α. Only the moments m_α differ: those of
the posterior, of the MLE over samples, or of a plain shift.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property

import sympy as sp

from derive import limits
from derive.budget import Budget
from derive.errors import InvalidInput
from derive.estimators.rule import (
    BiasCorrected,
    MinimumDescriptionLength,
    PosteriorAverage,
    ProjectedBayes,
    Rule,
    WithPrior,
)
from derive.expansions.calculus import Calculus, Cancelling, Element, Structured, Taylor
from derive.expansions.moments import PosteriorMoments, SamplingMoments, Shift
from derive.geometry.frame import Frame
from derive.symbolic.matrices import eliminate
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.taylor import Index

Terms = tuple[tuple[sp.Expr, ...], ...]
_READABLE = 120  # monomials; a longer coefficient is left structured


class Expander:
    """An estimator's series for any function of the parameters."""

    def __init__(self, rule: Rule, calculus: Calculus) -> None:
        self.rule, self.calculus, self.sampling = rule, calculus, SamplingMoments(calculus)
        corrected = isinstance(rule, BiasCorrected)
        self.shift = Shift(calculus, self._correction if corrected else self._step_in_eta, in_eta=not corrected)
        self._taylors: dict[sp.Expr, Taylor] = {}

    def taylor(self, function: sp.Expr) -> Taylor:
        if function not in self._taylors:
            frame, eta = self.calculus.frame, self.rule.geometry.eta
            value = frame.eta[eta.index(function)] if function in eta else frame.lift(function)
            self._taylors[function] = Taylor(self.calculus, self.calculus.adopt(value))
        return self._taylors[function]

    @cached_property
    def posterior(self) -> PosteriorMoments:
        assert isinstance(self.rule, WithPrior)
        prior = self.rule.prior
        return PosteriorMoments(self.calculus, prior if isinstance(self.rule, ProjectedBayes) else prior.over_jeffreys)

    def _step_in_eta(self, axis: int, order: int) -> Element:
        if isinstance(self.rule, ProjectedBayes):
            return self.posterior.along_eta((), axis, order)
        if isinstance(self.rule, MinimumDescriptionLength):  # η̃ = x̄ + ∂ ln ρ(η̃)/N, from the proof of Lemma 1
            return self.shift.average(self.posterior.score[axis], order - 1)
        return self.calculus.zero

    @cached_property
    def _unbiased(self) -> tuple[list[Taylor], list[list[Element]]]:
        """The coordinates v in which bias is removed, and ∂u/∂v."""
        assert isinstance(self.rule, BiasCorrected)
        frame, values = self.calculus.frame, self.rule.unbiased_in.values
        size, zero = range(len(values)), frame.field.number(0)
        by_theta = eliminate([[frame.d(frame.lift(v), i) for i in size] for v in values], invert=True)[1]
        rates = [
            [sum((row[j] * by_theta[j][a] for j in size if by_theta[j][a]), zero) for a in size]
            for row in self.calculus.theta_rates
        ]
        return [self.taylor(v) for v in values], [[self.calculus.adopt(rate) for rate in row] for row in rates]

    def _correction(self, axis: int, order: int) -> Element:
        """ṽ = v̂ − bias/N exactly; beyond first order, the linear term must cancel the higher ones."""
        coordinates, rates = self._unbiased
        wanted = [
            self.sampling.average(v, 1) if order == 1 else self.shift.average(v, order, (), 2) for v in coordinates
        ]
        return -self.calculus.dot(zip(rates[axis], wanted, strict=True))

    def estimate(self, function: sp.Expr, order: int) -> list[Element]:
        taylor, eta = self.taylor(function), self.rule.geometry.eta
        if isinstance(self.rule, PosteriorAverage):
            return [self.posterior.average(taylor, k) for k in range(order + 1)]
        if isinstance(self.rule, BiasCorrected) and function in self.rule.unbiased_in.values:
            bias = self.sampling.average(taylor, 1) if order and function not in eta else self.calculus.zero
            return [taylor.function, -bias, *[self.calculus.zero] * order][: order + 1]
        if self.shift.in_eta and function in eta:
            return [taylor.function, *(self._step_in_eta(eta.index(function), k) for k in range(1, order + 1))]
        return [self.shift.average(taylor, k) for k in range(order + 1)]

    def bias(self, function: sp.Expr, order: int) -> list[Element]:
        terms = [Taylor(self.calculus, term) for term in self.estimate(function, order)]
        first = int(function in self.rule.geometry.eta)  # x̄ itself has no bias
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
                return dot((v, self.sampling(index + i, k - power - p)) for p, i, v in error if power + p <= k)

            return dot((value, partner(power, index)) for power, index, value in error)

        return [coefficient(k) for k in range(order + 1)]

    def row(self, quantity: str, functions: Sequence[sp.Expr], order: int) -> list[Element]:
        series = {"bias": self.bias, "mse": self.mse}.get(quantity, self.estimate)
        return [series(function, order)[order] for function in functions]


def expand(rule: Rule, frame: Frame, quantity: str, functions: Sequence[sp.Expr], order: int) -> Terms:
    """terms[k][i] of the `quantity` ("bias", "mse", or else the estimate) of each function of θ."""
    rows = _cancelled(rule, frame, quantity, functions, order)
    if len(rows) <= order:
        rows += _structured(rule, frame, quantity, functions, range(len(rows), order + 1))
    return tuple(rows)


def first_correction(rule: Rule, functions: Sequence[sp.Expr]) -> list[sp.Expr]:
    """The coefficient of 1/N in the estimate of each function, in θ."""
    frame = rule.geometry.easiest
    return frame.in_theta(expand(rule, frame, "estimate", functions, 1)[1])


def _cancelled(rule: Rule, frame: Frame, quantity: str, functions: Sequence[sp.Expr], order: int) -> list[tuple]:
    """The rows, for as long as they stay short."""
    calculus, rows = Cancelling(frame), []
    expander = Expander(rule, calculus)
    with suppress(TooLarge):
        for k in range(order + 1):
            with calculus.bounded() if k > 1 else nullcontext():
                found = expander.row(quantity, functions, k)
            if k > 1 and max(map(len, found)) > _READABLE:
                break
            rows.append(tuple(map(calculus.write, found)))
    return rows


def _structured(rule: Rule, frame: Frame, quantity: str, functions: Sequence[sp.Expr], orders: range) -> list[tuple]:
    """The work grows at least as a power of the order, so two orders can show that the last is out of reach."""
    budget, rows, before = Budget(limits.SERIES_TERMS, TooLarge()), [], 0.0
    expander = Expander(rule, Structured(rule.geometry, frame, budget))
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
