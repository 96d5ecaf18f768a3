"""Moments of a small step δ in the variables of a calculus, as series in 1/N."""

from collections.abc import Callable, Iterator

from derive.expansions.calculus import Calculus, Cancelling, Density, Element, Taylor
from derive.symbolic.taylor import Index, products


class Moments:
    """m(α, k) is the coefficient of N^-k in the mean of δ^α."""

    per_order = 2  # a moment of degree 2k starts at N^-k

    def __init__(self, calculus: Calculus) -> None:
        self.calculus = calculus
        self._known: dict[tuple[Index, int], Element] = {}

    def __call__(self, index: Index, order: int) -> Element:
        if not index or len(index) > self.per_order * order:
            return self.calculus.zero if index or order else self.calculus.one
        key = tuple(sorted(index)), order
        if key not in self._known:
            self._known[key] = self.recur(key[0][:-1], key[0][-1], order)
        return self._known[key]

    def paired(self, first: Index, second: Index, order: int) -> Element:
        """Of the product of two errors' monomials."""
        return self(first + second, order)

    def recur(self, index: Index, axis: int, order: int) -> Element:
        """The moment of `index` with one more factor along `axis`: that for η, less the bend of η in δ."""
        return self.calculus.dot(
            (rate, self.along_eta(index, i, order) - self.average(eta, order, index, lowest=2))
            for i, rate, eta in self.calculus.from_eta(axis)
        )

    def along_eta(self, index: Index, axis: int, order: int) -> Element:
        """The moment of `index` times the step in η along `axis`."""
        raise NotImplementedError

    def average(self, function: Taylor, order: int, times: Index = (), lowest: int = 0) -> Element:
        """Of δ^times and the function, without its terms below the `lowest` degree."""
        terms = function.terms(self.per_order * order - len(times), lowest)
        return self.calculus.dot((value, self((*times, *index), order)) for index, value in terms)


def each_removed(index: Index) -> Iterator[tuple[int, int, Index]]:
    """Each axis of a multi-index, how often it occurs, and the index with one occurrence removed."""
    for axis in sorted(set(index)):
        position = index.index(axis)
        yield axis, index.count(axis), index[:position] + index[position + 1 :]


class SamplingMoments(Moments):
    """Of the MLE about the truth, from N·E[(x̄_i − η_i) f] = ∂_i E[f] − E[∂_i f]."""

    def along_eta(self, index: Index, axis: int, order: int) -> Element:
        rates = self.calculus.rates
        spread = products((rates[a][axis].function * n, self(rest, order - 1)) for a, n, rest in each_removed(index))
        return self.calculus.total([*spread, self.calculus.by_theta(self(index, order - 1), axis)])

    def average(self, function: Taylor, order: int, times: Index = (), lowest: int = 0) -> Element:
        if order != 1 or times or lowest or not isinstance(self.calculus, Cancelling):
            return super().average(function, order, times, lowest)
        # g_kl ∂^k ∂^l f/2 is ∂_l ∂^l f/2, which spares the second derivatives in η.
        return self.calculus.total(self.calculus.by_theta(slope, axis) for (axis,), slope in function.terms(1, 1)) / 2


class PosteriorMoments(Moments):
    """From N·E[(η_i − x̄_i) f] = E[∂_i f + f ∂_i ln w], which is equation (3) without its boundary term."""

    def __init__(self, calculus: Calculus, prior: Density) -> None:
        super().__init__(calculus)
        self.score = [Taylor(calculus, slope) for slope in calculus.score(prior)]

    def along_eta(self, index: Index, axis: int, order: int) -> Element:
        spread = [self.average(self.calculus.rates[a][axis], order - 1, rest) * n for a, n, rest in each_removed(index)]
        return self.calculus.total([*spread, self.average(self.score[axis], order - 1, index)])


class Shift(Moments):
    """Powers of the step from the MLE to an estimate, whose coefficients are `step(axis, order)`."""

    per_order = 1

    def __init__(self, calculus: Calculus, step: Callable[[int, int], Element], in_eta: bool) -> None:
        super().__init__(calculus)
        self.step, self.in_eta = step, in_eta

    def recur(self, index: Index, axis: int, order: int) -> Element:
        if not index:
            return super().recur(index, axis, order) if self.in_eta else self.step(axis, order)
        return self.calculus.dot((self((axis,), k), self(index, order - k)) for k in range(1, order - len(index) + 1))

    def along_eta(self, index: Index, axis: int, order: int) -> Element:
        return self.step(axis, order)
