"""The cumulants of a measure in numbers: by summing with a bound on the tail, or by quadrature."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import combinations_with_replacement, pairwise, product
from math import comb, prod

import sympy as sp
from flint import arb

from derive.algebra.cumulants import Measure
from derive.algebra.dag import inner, parts
from derive.algebra.symbols import erfc
from derive.algebra.walls import kinks
from derive.errors import PrecisionNotReached
from derive.numerics.balls import NAN, ONE, ZERO, Ball, Vector, dot, finite, log_size, widen
from derive.numerics.decomposition import decompose
from derive.numerics.failures import Diverges, Unresolved
from derive.numerics.features import find_features
from derive.numerics.iterated import Integrand, Request, integrate
from derive.numerics.lambdify import lambdify
from derive.precision import current_bits

Index = tuple[int, ...]
_TERMS = 400  # and two for each bit; a longer sum is smooth enough to finish as an integral
_TWO_PEAKS = "the terms of the sum fall, then rise to a second peak too far away to add up; write one Sum for each peak"
_MAX_BITS = 4_000


class _TooLong(Exception):
    pass


@cache
def _indices(size: int, order: int) -> list[Index]:
    return [index for rank in range(order + 1) for index in combinations_with_replacement(range(size), rank)]


@lru_cache(maxsize=64)
def summed(measure: Measure) -> "Summed":
    return Summed(measure)


class Summed:
    def __init__(self, measure: Measure) -> None:
        self.measure, self.size = measure, len(measure.statistic)
        self.low, self.high = (
            None if end is None else int(end)
            for end in ((measure.low, measure.high) if measure.discrete else (None, None))
        )
        self._at = lambdify([measure.x], [measure.log_carrier, *measure.statistic])
        self._table: dict[tuple[int, int], Vector] = {}
        self._margins = [lambdify([], row) for row in measure.margins]
        # Terms that are themselves sums can rise again, however far they have fallen.
        self._mixture = any(part.is_Add and part.has(measure.x) for part in parts(*measure.log_carrier.atoms(sp.log)))
        self._hopeless: set[tuple[Ball, ...]] = set()
        self._integrands: dict[int, list[Integrand]] = {}

    def cumulants(self, order: int, *theta: Ball) -> dict[Index, Ball]:
        """Up to this order, by rising indices. All are NaN where the total is infinite or cannot be found."""
        indices, key = _indices(self.size, order), tuple(t.mid() for t in theta)
        inside = finite(theta) and all(dot(row(), [ONE, *theta]) > 0 for row in self._margins)
        if inside and current_bits() <= _MAX_BITS and key not in self._hopeless:
            try:
                return _from_moments(indices, *self._moments(theta, order))
            except (Diverges, Unresolved):
                self._hopeless = {key}  # more precision would only fail more slowly
        return dict.fromkeys(indices, NAN)

    def _moments(self, theta: Vector, order: int) -> tuple[Vector, Vector]:
        """A centre for the statistic, and the totals of the monomials about it."""
        if not self.measure.discrete:
            centre = [ZERO] * self.size
            return centre, self._integrals(theta, order, centre, ())
        mode = self._mode(theta)
        centre = [value.mid() for value in self._row(mode)[1:]]
        try:
            return centre, self._direct(theta, order, mode, centre)
        except _TooLong:
            return centre, self._windowed(theta, order, centre)

    def _row(self, k: int) -> Vector:
        if (key := (k, current_bits())) not in self._table:
            if len(self._table) > 100_000:
                self._table.clear()
            self._table[key] = self._at(arb(k))
        return self._table[key]

    def _log_term(self, theta: Vector, k: int) -> Ball:
        log_carrier, *statistic = self._row(k)
        return log_carrier + dot(theta, statistic)

    def _terms(self, theta: Vector, order: int, centre: Vector, k: int) -> list[Ball]:
        offsets = [s - c for s, c in zip(self._row(k)[1:], centre, strict=True)]
        terms: dict[Index, Ball] = {(): self._log_term(theta, k).exp()}
        for index in _indices(self.size, order)[1:]:
            terms[index] = terms[index[:-1]] * offsets[index[-1]]
        return list(terms.values())

    def _within(self, k: int) -> bool:
        return (self.low is None or k >= self.low) and (self.high is None or k <= self.high)

    def _mode(self, theta: Vector) -> int:
        """Climb with a step that doubles while it gains and halves when it does not."""
        k, step = self.low if self.low is not None else self.high or 0, 1
        height = self._log_term(theta, k)
        while step:
            if step.bit_length() > 80:
                raise Unresolved("the sum's largest term is too far out")
            for there in (k + step, k - step):
                if self._within(there) and (higher := self._log_term(theta, there)) > height:
                    k, height, step = there, higher, step * 4
                    break
            step //= 2
        return k

    def _direct(self, theta: Vector, order: int, mode: int, centre: Vector) -> Vector:
        rows, budget = [self._terms(theta, order, centre, mode)], _TERMS + 2 * current_bits()
        grain, bounds = arb(2) ** -current_bits(), []
        whole = self.low is not None and self.high is not None and self.high - self.low <= budget
        sizes, valley = [abs(term) for term in rows[0]], False
        for side in (1, -1):
            k = mode + side
            while self._within(k):
                terms = self._terms(theta, order, centre, k)
                if not terms[0].is_finite():
                    return terms
                if not whole and all(not abs(t) > size * grain for t, size in zip(terms, sizes, strict=True)):
                    tail = self._tail(theta, order, centre, k, side, [size * grain for size in sizes])
                    if tail is not None:
                        bounds.append(tail)
                        break
                    valley = valley or (self._mixture and self._rises_again(theta, k, side))
                rows.append(terms)
                if len(rows) > budget + 1:
                    raise PrecisionNotReached(_TWO_PEAKS, 0) if valley else _TooLong
                if abs(k - mode) <= 4 or len(rows) % 8 == 0:
                    sizes = [size.max(abs(term)) for size, term in zip(sizes, terms, strict=True)]
                k += side
        totals = [sum(column, ZERO) for column in zip(*rows, strict=True)]
        return [widen(total, sum((tail[i] for tail in bounds), ZERO)) for i, total in enumerate(totals)]

    def _rises_again(self, theta: Vector, start: int, side: int) -> bool:
        places = filter(self._within, (start + side * (2**power - 1) for power in range(64)))
        return any(second > first for first, second in pairwise(self._log_term(theta, k) for k in places))

    def _tail(self, theta: Vector, order: int, centre: Vector, start: int, side: int, small: Vector) -> Vector | None:
        """Cauchy's condensation: 2**j falling terms sum to at most 2**j times the first. None if not small."""
        totals, previous = [ZERO] * len(small), None
        for power in range(200):
            if not self._within(k := start + side * (2**power - 1)):
                return totals
            height = self._log_term(theta, k)
            block = [abs(term) * 2**power for term in self._terms(theta, order, centre, k)]
            if (previous is not None and height > previous) or any(
                b > 1024 * s for b, s in zip(block, small, strict=True)
            ):
                return None
            totals, previous = [total + b for total, b in zip(totals, block, strict=True)], height
            if power > 5 and block[0] < small[0] * 2.0**-1000:
                return None if self._mixture and self._rises_again(theta, k, side) else [2 * total for total in totals]
        return [2 * total for total in totals] if block[0] < small[0] * 2.0**-64 else None

    def _windowed(self, theta: Vector, order: int, centre: Vector) -> Vector:
        """By Poisson's summation formula, terms that vary slowly sum to their integral.

        Smooth windows hand the terms near each end to a direct sum, and the rest to quadrature.
        """
        nats = 0.7 * current_bits() + 10
        width = arb(nats).sqrt().mid() / 2
        inset = int(nats) // 2 + 1  # width·√nats
        totals = list(self._integrals(theta, order, centre, (width, arb(inset))))
        ends = [(end, side) for end, side in ((self.low, 1), (self.high, -1)) if end is not None]
        for k in {end + side * j for end, side in ends for j in range(2 * inset)}:
            rest = 1 - prod(((inset - side * (k - end)) / width).erfc() / 2 for end, side in ends)
            totals = [
                total + rest * term for total, term in zip(totals, self._terms(theta, order, centre, k), strict=True)
            ]
        return [widen(total, total * arb(2) ** (8 - current_bits())) for total in totals]

    @cached_property
    def _symbols(self) -> tuple[tuple[sp.Symbol, ...], ...]:
        return tuple(
            sp.symbols(f"{stem}:{count}", cls=sp.Dummy, real=True)
            for stem, count in (("t", self.size), ("c", self.size), ("w", 2 * self.measure.discrete))
        )

    def _integrands_of(self, order: int) -> list[Integrand]:
        if order not in self._integrands:
            measure, x, (theta, centre, window) = self.measure, self.measure.x, self._symbols
            gaps = [side * (x - end) for end, side in ((measure.low, 1), (measure.high, -1)) if end is not None]
            density = measure.log_carrier + inner(theta, measure.statistic)
            density += sp.Add(*[sp.log(erfc((window[1] - gap) / window[0]) / 2) for gap in gaps if window])
            offsets = [s - c for s, c in zip(measure.statistic, centre, strict=True)]
            monomials = tuple(sp.Mul(*[offsets[axis] for axis in index]) for index in _indices(self.size, order)[1:])
            features = find_features(sp.exp(measure.log_carrier), [x])
            self._integrands[order] = [
                Integrand(cell, (*theta, *centre, *window), density, monomials, features)
                for cell in decompose([x], gaps, list(kinks(density)))
            ]
        return self._integrands[order]

    def _integrals(self, theta: Vector, order: int, centre: Vector, window: Sequence[Ball]) -> Vector:
        """At the midpoint of θ; the moments of one more order then carry its radius."""
        bits, exact = current_bits(), all(t.is_exact() for t in theta)
        reach = 256 + 8 * max(0.0, *(abs(log_size(t)) for t in theta if not t.contains(0)), 0.0)
        request = Request((*(t.mid() for t in theta), *centre, *window), 0.3 * bits - 4, reach)
        totals = dict(
            zip(
                _indices(self.size, order + (not exact)),
                integrate(self._integrands_of(order + (not exact)), request),
                strict=True,
            )
        )

        def drift(index: Index) -> Ball:
            slopes = (
                abs(totals[tuple(sorted((*index, i)))]) + abs(centre[i] * totals[index]) for i in range(self.size)
            )
            return ZERO if exact else 2 * dot([t.rad() for t in theta], list(slopes))

        return [widen(totals[index], drift(index)) for index in _indices(self.size, order)]


def _from_moments(indices: list[Index], centre: Vector, totals: Vector) -> dict[Index, Ball]:
    """By m(α + e_i) = Σ C(α, β) κ(β + e_i) m(α − β)."""
    moments = {index: total / totals[0] for index, total in zip(indices, totals, strict=True)}
    found: dict[Index, Ball] = {(): totals[0].log()}
    for *rest, last in indices[1:]:
        counts = {axis: rest.count(axis) for axis in rest}
        value = moments[(*rest, last)]
        for taken in list(product(*(range(count + 1) for count in counts.values())))[:-1]:
            part = tuple(axis for axis, k in zip(counts, taken, strict=True) for _ in range(k))
            other = tuple(axis for axis, k in zip(counts, taken, strict=True) for _ in range(counts[axis] - k))
            value -= prod(map(comb, counts.values(), taken)) * found[(*part, last)] * moments[other]
        found[(*rest, last)] = value
    return {index: value + centre[index[0]] if len(index) == 1 else value for index, value in found.items()}
