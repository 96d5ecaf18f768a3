"""Series in 1/N, to any order.

Everything is an average of a Taylor series in η: Σ_α ∂^α f/α! · m_α. Only the moments m_α differ:
those of the posterior, of the sample mean, or of a plain shift of η.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import sympy as sp

from derive.algebra.matrices import eliminate
from derive.algebra.ratios import TooLarge
from derive.formulas.calculus import Cancelling, Element, Structured
from derive.geometry.frame import Frame
from derive.priors import Weight
from derive.rules import BiasCorrected, PosteriorAverage, ProjectedBayes, Rule, ShortestDescription, WithPrior

Index = tuple[int, ...]  # a multi-index, as the rising list of its axes
Terms = tuple[tuple[sp.Expr, ...], ...]
_READABLE = 120  # monomials; a longer coefficient is left structured


class Taylor:
    """The coefficients ∂^α f/α! in η that are not zero."""

    def __init__(self, calculus: Cancelling, function: Element) -> None:
        self.calculus = calculus
        self.layers: list[dict[Index, Element]] = [{(): function} if function else {}]

    def terms(self, degree: int) -> Iterator[tuple[Index, Element]]:
        while len(self.layers) <= degree:
            self.layers.append({
                (*index, axis): slope / (index.count(axis) + 1)
                for index, value in self.layers[-1].items()
                for axis in range(index[-1] if index else 0, self.calculus.size)
                if (slope := self.calculus.by_eta(value, axis))
            })  # fmt: skip
        return (term for layer in self.layers[: degree + 1] for term in layer.items())


class Moments:
    """m(α, k) is the coefficient of N^-k in the moment α of η − x̄."""

    per_order = 2  # a moment of degree 2k starts at N^-k

    def __init__(self, calculus: Cancelling) -> None:
        self.calculus = calculus
        self._known: dict[tuple[Index, int], Element] = {}

    def __call__(self, index: Index, order: int) -> Element:
        if not index or len(index) > self.per_order * order:
            return self.calculus.zero if index or order else self.calculus.one
        key = tuple(sorted(index)), order
        if key not in self._known:
            self._known[key] = self.recur(key[0][:-1], key[0][-1], order)
        return self._known[key]

    def recur(self, index: Index, axis: int, order: int) -> Element:
        """The moment of `index` with one more factor along `axis`."""
        raise NotImplementedError

    def total(self, terms: Iterator[Element]) -> Element:
        return sum(terms, self.calculus.zero)

    def average(self, function: Taylor, order: int, times: Index = ()) -> Element:
        terms = function.terms(self.per_order * order - len(times))
        return self.total(value * moment for index, value in terms if (moment := self((*times, *index), order)))


def _less(index: Index) -> Iterator[tuple[int, int, Index]]:
    """Each axis of a multi-index, how often it occurs, and the index with one occurrence removed."""
    for axis in sorted(set(index)):
        position = index.index(axis)
        yield axis, index.count(axis), index[:position] + index[position + 1 :]


class Sampling(Moments):
    """Of the sample mean, from N·E[(x̄_i − η_i) f] = ∂_i E[f] − E[∂_i f]."""

    def recur(self, index: Index, axis: int, order: int) -> Element:
        metric = self.calculus.metric[axis]
        spread = self.total(metric[j] * count * self(rest, order - 1) for j, count, rest in _less(index))
        return spread + self.calculus.by_theta(self(index, order - 1), axis)


class Posterior(Moments):
    """From N·E[(η_i − x̄_i) f] = E[∂_i f + f ∂_i ln w], which is equation (3) without its boundary term."""

    def __init__(self, calculus: Cancelling, prior: Weight) -> None:
        super().__init__(calculus)
        self.score = [Taylor(calculus, calculus.adopt(slope)) for slope in prior.score(calculus.frame)]

    @cached_property
    def metric(self) -> list[list[Taylor]]:
        return [[Taylor(self.calculus, entry) for entry in row] for row in self.calculus.metric]

    def recur(self, index: Index, axis: int, order: int) -> Element:
        spread = self.total(self.average(self.metric[axis][j], order - 1, rest) * n for j, n, rest in _less(index))
        return spread + self.average(self.score[axis], order - 1, index)


class Shift(Moments):
    """Powers of η̃ − x̄, given its coefficients `step(axis, order)`."""

    per_order = 1

    def __init__(self, calculus: Cancelling, step: Callable[[int, int], Element]) -> None:
        super().__init__(calculus)
        self.step = step

    def recur(self, index: Index, axis: int, order: int) -> Element:
        if not index:
            return self.step(axis, order)
        return self.total(self((axis,), k) * self(index, order - k) for k in range(1, order - len(index) + 1))


class Expander:
    """An estimator's series for any function of the parameters."""

    def __init__(self, rule: Rule, calculus: Cancelling) -> None:
        self.rule, self.calculus, self.sampling = rule, calculus, Sampling(calculus)
        self.shift = Shift(calculus, self._step)

    def taylor(self, function: sp.Expr) -> Taylor:
        frame = self.calculus.frame
        known = dict(zip(self.rule.geometry.eta, frame.eta, strict=True))
        return Taylor(
            self.calculus, self.calculus.adopt(known[function]) if function in known else self.calculus.lift(function)
        )

    @cached_property
    def posterior(self) -> Posterior:
        assert isinstance(self.rule, WithPrior)
        prior = self.rule.prior
        return Posterior(self.calculus, prior if isinstance(self.rule, ProjectedBayes) else prior.over_jeffreys)

    @cached_property
    def _unbiased(self) -> tuple[list[Taylor], list[list[Element]]]:
        """The coordinates u in which bias is removed, and ∂η/∂u."""
        assert isinstance(self.rule, BiasCorrected)
        frame, values = self.calculus.frame, self.rule.unbiased_in.values
        size = range(len(values))
        by_theta = eliminate([[frame.d(frame.lift(u), i) for i in size] for u in values], invert=True)[1]
        rates = [
            [sum((frame.metric[i][j] * by_theta[j][a] for j in size), frame.field.number(0)) for a in size]
            for i in size
        ]
        return [self.taylor(u) for u in values], [[self.calculus.adopt(rate) for rate in row] for row in rates]

    def _step(self, axis: int, order: int) -> Element:
        if isinstance(self.rule, ProjectedBayes):
            return self.posterior((axis,), order)
        if isinstance(self.rule, ShortestDescription):  # η̃ = x̄ + ∂ ln ρ(η̃)/N, from the proof of Lemma 1
            return self.shift.average(self.posterior.score[axis], order - 1)
        if not isinstance(self.rule, BiasCorrected):
            return self.calculus.zero
        coordinates, rates = self._unbiased
        # u(η̃) = û − bias/N exactly; beyond first order, the linear term must cancel the higher ones.
        wanted = [
            self.sampling.average(u, 1)
            if order == 1
            else self.shift.total(value * self.shift(index, order) for index, value in u.terms(order) if len(index) > 1)
            for u in coordinates
        ]
        return -self.shift.total(rate * value for rate, value in zip(rates[axis], wanted, strict=True))

    def estimate(self, function: sp.Expr, order: int) -> list[Element]:
        taylor = self.taylor(function)
        if isinstance(self.rule, PosteriorAverage):
            return [self.posterior.average(taylor, k) for k in range(order + 1)]
        if isinstance(self.rule, BiasCorrected) and function in self.rule.unbiased_in.values:
            terms = [self.sampling.average(taylor, 0), -self.sampling.average(taylor, 1)]
            return (terms + [self.calculus.zero] * order)[: order + 1]
        return [self.shift.average(taylor, k) for k in range(order + 1)]

    def bias(self, function: sp.Expr, order: int) -> list[Element]:
        terms = [Taylor(self.calculus, term) for term in self.estimate(function, order)]
        average, total = self.sampling.average, self.sampling.total
        return [self.calculus.zero] + [
            total(average(terms[j], k - j) for j in range(k + 1)) for k in range(1, order + 1)
        ]

    def mse(self, function: sp.Expr, order: int) -> list[Element]:
        error = [
            (power, index, value)
            for power, term in enumerate(self.estimate(function, order - 1))
            for index, value in Taylor(self.calculus, term).terms(2 * (order - power) - 1)
            if power or index
        ]

        def coefficient(k: int) -> Element:
            def partner(power: int, index: Index) -> Element:
                moments = ((v, self.sampling(index + i, k - power - p)) for p, i, v in error if power + p <= k)
                return self.sampling.total(value * moment for value, moment in moments if moment)

            return self.sampling.total(value * partner(power, index) for power, index, value in error)

        return [coefficient(k) for k in range(order + 1)]


def expand(rule: Rule, frame: Frame, quantity: str, functions: Sequence[sp.Expr], order: int) -> Terms:
    """terms[k][i] of the `quantity` ("bias", "mse", or else the estimate) of each function of θ."""
    quantity = quantity if quantity in ("bias", "mse") else "estimate"
    cancelling, rows = Cancelling(frame), list[tuple[sp.Expr, ...]]()

    def through(expander: Expander, highest: int) -> list[tuple[Element, ...]]:
        return list(zip(*(getattr(expander, quantity)(function, highest) for function in functions), strict=True))

    expander = Expander(rule, cancelling)
    for highest in range(min(order, 1), order + 1):
        try:
            if highest > 1:
                with cancelling.bounded():
                    found = through(expander, highest)
                if max(map(len, found[-1])) > _READABLE:
                    break
            else:
                found = through(expander, highest)
            rows += [tuple(map(cancelling.write, row)) for row in found[len(rows) :]]
        except TooLarge:
            break
    if len(rows) <= order:
        structured = Structured(frame)
        rows += through(Expander(rule, structured), order)[len(rows) :]
    return tuple(rows)
