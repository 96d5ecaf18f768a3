"""Series for any regular model, from the stochastic expansion of an estimating equation.

With ℓ the mean log-likelihood at the truth, write its derivatives as ℓ_α = ν_α + Z_α, with ν_α their expectations. An
estimate's error δ then solves

    g_ab δ^b = Σ_α (Z_aα δ^α/α!) + Σ_{|α|>1} (ν_aα δ^α/α!) + a_a(δ)/N.

By Stein's identity, a draw ξ from the posterior obeys the same inside any posterior mean of f(ξ), with
a_a f = ∂_a f + f ∂_a ln w. Each of δ, ξ and Z is of order N^(−1/2), so putting this in over and over ends in moments
of the Z alone, which are sums of products of cumulants (McCullagh 1987, chapters 2 and 7).
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import combinations_with_replacement
from math import factorial, prod
from typing import TypeAlias

import sympy as sp
from sympy.utilities.iterables import multiset_partitions

from derive.errors import NoClosedForm
from derive.expansions.calculus import Calculus, Cancelling, Element, Taylor
from derive.expansions.moments import Moments, each_removed
from derive.expansions.series import Expander
from derive.geometry.general import GeneralGeometry
from derive.symbolic.matrices import Matrix
from derive.symbolic.rational_functions import Ratio
from derive.symbolic.taylor import Index

Adjustment: TypeAlias = Callable[[], Sequence[Element]]
Indices: TypeAlias = tuple[Index, ...]


class InParameters(Cancelling):
    """Exact rational arithmetic, in u = θ."""

    def coefficient(self, function: Ratio, index: Index, before: Ratio) -> Ratio:
        return self.by_theta(before, index[-1]) / index.count(index[-1])

    @property
    def theta_rates(self) -> Matrix:
        return self.frame.theta_rates


def partitions(items: Sequence[Index], blocks: int | None = None) -> Iterator[list[list[Index]]]:
    """Of the positions, so that equal items count apart."""
    for partition in multiset_partitions(len(items), blocks) if items else [[]]:
        yield [[items[k] for k in block] for block in partition]


def _factorial(index: Index) -> int:
    return prod(map(factorial, Counter(index).values()))


def _joined(*indices: Index) -> Index:
    return tuple(sorted(axis for index in indices for axis in index))


class RootMoments(Moments):
    """Of the root of the score plus an adjustment over N. Without one, of the MLE."""

    def __init__(self, calculus: Calculus, geometry: GeneralGeometry, adjustment: Adjustment | None = None) -> None:
        super().__init__(calculus)
        self.geometry, self._adjustment = geometry, adjustment
        self.mixed, self.cumulant = cache(self._mixed), cache(self._cumulant)

    def _cumulant(self, *indices: Index) -> Element:
        return self.calculus.lift(self.geometry.cumulant(*indices))

    @cached_property
    def inverse(self) -> list[list[Element]]:
        if isinstance(self.calculus, Cancelling):
            return self.calculus.frame.inverse_metric
        return self.geometry.inverse_metric.tolist()

    @cached_property
    def _pushes(self) -> list[Taylor]:
        given = self._adjustment() if self._adjustment else [self.calculus.zero] * self.calculus.size
        return [Taylor(self.calculus, component) for component in given]

    def _indices(self, lowest: int, highest: int) -> Iterator[Index]:
        axes = range(self.calculus.size)
        return (index for size in range(lowest, highest + 1) for index in combinations_with_replacement(axes, size))

    def recur(self, index: Index, axis: int, order: int) -> Element:
        return self.of((*index, axis), (), (), order)

    def of(self, errors: Index, draws: Indices, fluctuations: Indices, order: int) -> Element:
        """The coefficient of N^-order in the mean of δ^errors, of a posterior mean for each of `draws`, and of Z's."""
        degree = len(errors) + sum(map(len, draws)) + len(fluctuations)
        if not degree or degree > 2 * order:
            return self.calculus.zero if degree or order else self.calculus.one
        kept = tuple(sorted(_joined(draw) for draw in draws if draw))
        return self.mixed(_joined(errors), kept, tuple(sorted(fluctuations)), order)

    def _mixed(self, errors: Index, draws: Indices, fluctuations: Indices, order: int) -> Element:
        calculus, room = self.calculus, 2 * order - len(errors) - sum(map(len, draws)) - len(fluctuations) + 1
        if errors:
            return self._error(errors[-1], errors[:-1], draws, fluctuations, order, room)
        if draws:
            *others, draw = draws

            def with_draw(index: Index, more: Indices, k: int) -> Element:
                return self.of((), (*others, index), (*fluctuations, *more), k)

            return self._solved(draw[-1], draw[:-1], with_draw, order, room, of_draw=True)
        blocks = len(fluctuations) - order
        return calculus.total(
            prod((self.cumulant(*block) for block in partition), start=calculus.one)
            for partition in (partitions(fluctuations, blocks) if blocks > 0 else ())
            if min(map(len, partition)) > 1
        )

    def _error(self, axis: int, rest: Index, draws: Indices, fluctuations: Indices, order: int, room: int) -> Element:
        def with_errors(index: Index, more: Indices, k: int) -> Element:
            return self.of(index, draws, (*fluctuations, *more), k)

        return self._solved(axis, rest, with_errors, order, room, of_draw=False)

    def _solved(
        self,
        axis: int,
        rest: Index,
        mean: Callable[[Index, Indices, int], Element],
        order: int,
        room: int,
        of_draw: bool,
    ) -> Element:
        """The equation above, times δ^rest or ξ^rest. Terms of a degree above `room` are of a higher order."""

        def pairs(a: int) -> Iterator[tuple[Element, Element]]:
            one = self.calculus.one
            for index in self._indices(0, room):
                own, grown = _joined((a,), index), (*rest, *index)
                if len(index) < room:
                    yield one / _factorial(index), mean(grown, (own,), order)
                if len(index) > 1 and (moment := mean(grown, (), order)):
                    yield self.cumulant(own) / _factorial(index), moment
            if room > 1:
                yield from ((value, mean((*rest, *i), (), order - 1)) for i, value in self._pushes[a].terms(room - 2))
            yield from ((one * n, mean(less, (), order - 1)) for b, n, less in each_removed(rest) if of_draw and b == a)

        dot = self.calculus.dot
        return dot((weight, dot(pairs(a))) for a, weight in enumerate(self.inverse[axis]) if weight)


class DrawMoments(RootMoments):
    """Of the posterior about the truth, averaged over samples. The adjustment is ∂ ln w."""

    def recur(self, index: Index, axis: int, order: int) -> Element:
        return self.of((), ((*index, axis),), (), order)

    def paired(self, first: Index, second: Index, order: int) -> Element:
        return self.of((), (first, second), (), order)


class ProjectionMoments(RootMoments):
    """Of the member at which the posterior mean of E_ξ[ℓ_a(δ)] is zero. To first order that is g_ab (ξ − δ)^b."""

    def _tilted(self, own: Index, by: Index) -> Element:
        """∂^by in ξ of E_ξ[ℓ_own], by Bartlett's identities."""
        found = partitions([(axis,) for axis in by])
        return self.calculus.total(self.cumulant(own, *(_joined(*block) for block in blocks)) for blocks in found)

    def _error(self, axis: int, rest: Index, draws: Indices, fluctuations: Indices, order: int, room: int) -> Element:
        def pairs(a: int) -> Iterator[tuple[Element, Element]]:
            for drawn in self._indices(0, room):
                for index in self._indices(max(2 - len(drawn), 0), room - len(drawn)):
                    if moment := self.of((*rest, *index), (*draws, drawn), fluctuations, order):
                        yield (
                            self._tilted(_joined((a,), index), drawn) / (_factorial(drawn) * _factorial(index)),
                            moment,
                        )

        dot = self.calculus.dot
        bent = dot((weight, dot(pairs(a))) for a, weight in enumerate(self.inverse[axis]) if weight)
        return self.calculus.total([self.of(rest, (*draws, (axis,)), fluctuations, order), bent])


class StochasticSeries(Expander):
    """For an estimator that is no function of the MLE, and so has moments of its own."""

    def __init__(self, own: RootMoments) -> None:
        super().__init__(own.calculus, (), own)
        self._of_mle = RootMoments(own.calculus, own.geometry)

    def row(self, quantity: str, functions: Sequence[sp.Expr], order: int) -> list[Element]:
        if quantity in ("bias", "mse") or not order:
            return super().row(quantity, functions, order)
        if order > 1:
            raise NoClosedForm(
                "off a full exponential family, the estimate beyond order 1/N depends on more of the data than the MLE",
                advice="Its bias and its mean squared error do go to order 2.",
            )
        # The estimate is the MLE plus a term in 1/N, and that term is all the difference in their biases.
        return [self.sampling.average(f, 1) - self._of_mle.average(f, 1) for f in map(self.taylor, functions)]


def median_gap(moments: RootMoments, value: Taylor) -> Element:
    """N times the median less the mean of the MLE of v, with V = g⁻¹∂v (Kenne Pagui, Salvan and Sartori 2017):

    (κ(ℓ_V, ℓ_V, ℓ_V)/3 + κ(ℓ_V, ℓ_VV)/2 − V·∂²v·V/2)/(V·∂v).
    """
    calculus, axes = moments.calculus, range(moments.calculus.size)
    slopes = {axis: slope for (axis,), slope in value.terms(1, 1)}
    along = [calculus.dot((moments.inverse[i][j], slope) for j, slope in slopes.items()) for i in axes]

    def contracted(entry: Callable[..., Element], rank: int, *index: int) -> Element:
        if len(index) == rank:
            return entry(*index)
        return calculus.dot((along[i], contracted(entry, rank, *index, i)) for i in axes if along[i])

    def third(i: int, j: int, k: int) -> Element:
        return moments.cumulant((i,), (j,), (k,)) / 3 + moments.cumulant((i,), _joined((j, k))) / 2

    bend = calculus.dot((weight, along[i] * along[j]) for (i, j), weight in value.terms(2, 2))
    return (contracted(third, 3) - bend) / calculus.dot((along[i], slope) for i, slope in slopes.items())
