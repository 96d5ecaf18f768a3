"""The cumulants of a measure in numbers. Wherever it has weight, it is added up term by term or integrated."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import combinations_with_replacement, pairwise, product
from math import comb, prod
from operator import mul

import sympy as sp
from flint import arb

from derive.errors import PrecisionNotReached
from derive.evaluation.balls import NAN, ONE, ZERO, Ball, Vector, dot, finite, log_size, to_rational, widen
from derive.evaluation.on_balls import EvaluatedOnBalls, lambdify
from derive.failures import Diverges, Unresolved
from derive.numerics.cells import Cell
from derive.numerics.domains.features import Feature, find_features
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.iterated import integrate
from derive.numerics.sums.blocks import BITS, Block, Columns
from derive.numerics.sums.branch_and_bound import BranchAndBound, Piece, islands
from derive.numerics.sums.runs import smooth_parts
from derive.numerics.sums.window import Window
from derive.precision import current_bits, working_bits
from derive.symbolic.cumulant_function import Cumulant, Measure
from derive.symbolic.shared_parts import inner, parts

Index = tuple[int, ...]
_FEW_TERMS = 2_000  # and some for each bit; so many are added sooner than an integral is taken
_MOST_TERMS = 100_000
_SHORTEST_SMOOTH = 64
_MOST_KEPT = 100_000  # blocks, or terms
_MAX_BITS = 4_000


@cache
def _indices(size: int, order: int) -> list[Index]:
    return [index for rank in range(order + 1) for index in combinations_with_replacement(range(size), rank)]


@lru_cache(maxsize=64)
def summed(measure: Measure) -> "Summed":
    return Summed(measure)


class CumulantSum(EvaluatedOnBalls, Cumulant):
    """One whose values are found by summing or integrating."""

    def summer(self) -> "Summed":
        return summed(self.args[0].measure)


def require_summable(expression: sp.Expr, where: str) -> None:
    """After a value that was not finite: says why, if a sum or an integral in it could not be found."""
    for call in parts(expression):
        if isinstance(call, CumulantSum) and (failure := call.summer().failure):
            kind = "sum" if call.args[0].measure.discrete else "integral"
            raise PrecisionNotReached(f"the {kind} cannot be found at {where}: {failure}")


class Summed:
    def __init__(self, measure: Measure) -> None:
        self.measure, self.size = measure, len(measure.statistic)
        self._margins = [lambdify([], row) for row in measure.margins]
        self._parts: dict[Columns, _Part] = {}
        self._hopeless: tuple[Ball, ...] | None = None
        self.failure = ""  # why the last total, which is finite, could not be found

    def cumulants(self, order: int, *theta: Ball) -> dict[Index, Ball]:
        """Up to this order, by rising indices. All are NaN where the total is infinite or cannot be found."""
        indices, key = _indices(self.size, order), tuple(t.mid() for t in theta)
        inside = finite(theta) and all(dot(row(), [ONE, *theta]) > 0 for row in self._margins)
        if current_bits() > _MAX_BITS:
            return dict.fromkeys(indices, NAN)
        if key != self._hopeless:
            self._hopeless, self.failure = None, ""
        if inside and not self.failure:
            try:
                return _from_moments(indices, *self._moments(theta, order))
            except (Diverges, Unresolved) as error:  # more precision would only fail more slowly
                self._hopeless, self.failure = key, str(error)
        return dict.fromkeys(indices, NAN)

    def _moments(self, theta: Vector, order: int) -> tuple[Vector, Vector]:
        """A centre for the statistic, and the totals of the monomials about it."""
        discrete, nats = self.measure.discrete, 0.7 * current_bits() + 10
        with working_bits(BITS):
            if not self._parts or sum(columns.size for columns in self._parts) > _MOST_KEPT:
                self._parts = {Columns(part): _Part(part) for part in smooth_parts(self.measure)}
            search = BranchAndBound(list(self._parts), [ONE, *theta], order and max(order, 2), nats, centred=discrete)
            listed, integrated = _by_method(search, nats) if discrete else ([], list(islands(search.kept)))
            ranges = [(i[0].columns, [i[0].low, *search.cuts(i), i[-1].high]) for i in integrated]
            errors = [search.error(index) for index in _indices(self.size, order)]
        centre = search.centre or []
        totals = []
        for columns in dict.fromkeys(block.columns for block in listed):
            points = [k for block in listed if block.columns is columns for k in _integers(block.low, block.high)]
            totals.append(self._parts[columns].added(theta, order, centre, points))
        for columns, places in ranges:
            part = self._parts[columns]
            totals.append((part.windowed if discrete else part.integrated)(theta, order, centre, places))
        return centre, [widen(sum(column, ZERO), error) for error, *column in zip(errors, *totals, strict=True)]


def _integers(low: Ball, high: Ball) -> range:
    return range(int(low.unique_fmpz()), int(high.unique_fmpz()) + 1)


def _by_method(search: BranchAndBound, nats: float) -> tuple[list[Block], list[list[Piece]]]:
    """The blocks of a sum to add up term by term, and the long smooth stretches to take as integrals."""
    listed: list[Block] = []
    smooth: list[Piece] = []
    count = ZERO

    def is_long(island: Sequence[Piece]) -> bool:
        low, high = island[0].low, island[-1].high
        return low is None or high is None or high - low > _FEW_TERMS + 8 * nats

    def add_up(blocks: Sequence[Piece]) -> None:
        nonlocal count
        listed.extend(block for block in blocks if isinstance(block, Block))
        if (count := count + sum(block.length for block in blocks if isinstance(block, Block))) > _MOST_TERMS:
            raise Unresolved(f"more than {_MOST_TERMS} terms matter, and they are not smooth enough to integrate")

    def sort(piece: Piece) -> None:
        if not isinstance(piece, Block):
            smooth.append(piece)
        elif piece.length < _SHORTEST_SMOOTH or not piece.columns.analytic:
            add_up([piece])
        elif piece.is_smooth(search.weights, Window(nats).inset):
            smooth.append(piece)
        else:
            for half in piece.pieces:
                sort(half)

    for island in islands(search.kept):
        for piece in island:
            sort(piece) if is_long(island) else add_up([piece])
    stretches = list(islands(smooth))
    add_up([piece for stretch in stretches if not is_long(stretch) for piece in stretch])
    return listed, list(filter(is_long, stretches))


class _Part:
    """The totals over some of one smooth part of a measure. Among `places`, None is the part's own open end."""

    def __init__(self, part: Measure) -> None:
        self.part, self.size = part, len(part.statistic)
        self._at = lambdify([part.x], [part.log_carrier, *part.statistic])
        self._rows: dict[tuple[int, int], Vector] = {}
        self._symbols = [sp.symbols(f"{stem}:{self.size}", cls=sp.Dummy, real=True) for stem in "tc"]
        self._window = sp.symbols("width low high", cls=sp.Dummy, real=True)

    def added(self, theta: Vector, order: int, centre: Vector, points: Sequence[int], shares: Vector = ()) -> Vector:
        rows, bits = self._rows, current_bits()
        if len(rows) > 2 * _MOST_KEPT:
            rows.clear()
        rows.update({(k, bits): self._at(arb(k)) for k in points if (k, bits) not in rows})
        logs, *statistic = zip(*(rows[k, bits] for k in points), strict=True)
        for t, column in zip(theta, statistic, strict=True):
            logs = tuple([log + t * value for log, value in zip(logs, column, strict=True)])
        offsets = [[value - c for value in column] for c, column in zip(centre, statistic, strict=True)]
        terms: dict[Index, Vector] = {(): list(map(mul, map(arb.exp, logs), shares) if shares else map(arb.exp, logs))}
        for index in _indices(self.size, order)[1:]:
            terms[index] = list(map(mul, terms[index[:-1]], offsets[index[-1]]))
        return [sum(column, ZERO) for column in terms.values()]

    def windowed(self, theta: Vector, order: int, centre: Vector, places: Sequence[Ball | None]) -> Vector:
        window = Window(0.7 * current_bits() + 10)
        width, inset = window.width, window.inset
        ends = [(int(end.unique_fmpz()), s) for end, s in ((places[0], 1), (places[-1], -1)) if end is not None]
        middles = {side: arb(end + side * inset) for end, side in ends}
        totals = self.integrated(theta, order, centre, places, (width, middles.get(1, ZERO), middles.get(-1, ZERO)))
        for end, side in ends:
            near = self.added(theta, order, centre, range(end, end + 2 * side * inset, side), window.shares())
            totals = [total + value for total, value in zip(totals, near, strict=True)]
        return [widen(total, total * arb(2) ** (8 - current_bits())) for total in totals]

    @cached_property
    def _features(self) -> tuple[Feature, ...]:
        functions = () if self.part.discrete else (sp.exp(self.part.log_carrier), *self.part.statistic)
        return tuple(feature for function in functions for feature in find_features(function, [self.part.x]))

    def _integrands(self, order: int, places: Sequence[Ball | None], windowed: bool) -> Iterator[Integrand]:
        part, x, (theta, centre), (width, *middles) = self.part, self.part.x, self._symbols, self._window
        density = part.log_carrier + inner(theta, part.statistic)
        for end, side, middle in zip((places[0], places[-1]), (1, -1), middles, strict=True):
            density += Window.log_weight(x, side, width, middle) if windowed and end is not None else 0
        offsets = [s - c for s, c in zip(part.statistic, centre, strict=True)]
        monomials = tuple(sp.Mul(*[offsets[axis] for axis in index]) for index in _indices(self.size, order)[1:])
        parameters = (*theta, *centre, *(self._window if windowed else ()))
        for low, high in pairwise(places):
            ends = part.low if low is None else to_rational(low), part.high if high is None else to_rational(high)
            yield Integrand(Cell((x,), (ends,), ()), parameters, density, monomials, self._features)

    def integrated(
        self, theta: Vector, order: int, centre: Vector, places: Sequence[Ball | None], window: Vector = ()
    ) -> Vector:
        """At the midpoint of θ; the moments of one more order then carry its radius."""
        bits, exact = current_bits(), all(t.is_exact() for t in theta)
        reach = 256 + 8 * max(0.0, *(abs(log_size(t)) for t in theta if not t.contains(0)), 0.0)
        request = Request((*(t.mid() for t in theta), *centre, *window), 0.3 * bits - 4, reach)
        integrands = list(self._integrands(order + (not exact), places, bool(window)))
        totals = dict(zip(_indices(self.size, order + (not exact)), integrate(integrands, request), strict=True))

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
