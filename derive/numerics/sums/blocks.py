"""Bounds on the logarithm of a term, ln h(x) + θ·s(x), over blocks of the support and over its open ends.

It is linear in (1, θ), so whatever is known of the columns (ln h, s) on a block is worked out once and kept.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import takewhile
from operator import mul
from typing import Any, NamedTuple

import sympy as sp
from flint import acb, arb

from derive.errors import InvalidInput
from derive.evaluation.balls import INFINITY, NAN, ONE, ZERO, Ball, Vector, ball_sign, finite
from derive.evaluation.on_balls import ball
from derive.failures import Unresolved
from derive.numerics.cells import Cell
from derive.numerics.interval import AxisRange
from derive.numerics.sums.enclosures import Box, in_logarithms, is_analytic, jet_of, over_boxes, with_softplus
from derive.numerics.sums.runs import WAVES, field_on
from derive.numerics.tails.asymptotics import decided
from derive.numerics.tails.rays import Course, Ray
from derive.numerics.tails.transseries import Monomial, Transseries, Undecided
from derive.symbolic.cumulant_function import Measure
from derive.symbolic.shared_parts import Differentiator, holds

BITS = 512  # enough for terms as far out as the last start
_STARTS = (2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # of the series, in the logarithm of x
_LAST_SUMMED = 64
_FIRST_INTEGRATED = 8  # nearer than this, the tail of a sum is quicker to add up
FLAT = 4  # nats


def weighted(weights: Vector, columns: Sequence[Box]) -> Box:
    return sum(map(mul, weights, columns))


def ray_to(part: Measure, side: int) -> Ray | None:
    """Its terms are the columns. A sum has no open end where its range stops."""
    if part.discrete and (part.high if side > 0 else part.low) is not None:
        return None
    cell = Cell((part.x,), ((part.low, part.high),), ())
    return Ray(cell, Course((side,), (0,)), [part.log_carrier, *part.statistic])


class Columns:
    """One smooth part of a measure. Each column is a sum of terms, which are enclosed one by one."""

    def __init__(self, part: Measure) -> None:
        self.part, x = part, part.x
        field = field_on(x, (part.low, part.high), part.discrete)
        self.plain = [in_logarithms(column, field) for column in (part.log_carrier, *part.statistic)]
        columns = [sp.Add.make_args(with_softplus(column, field)) for column in self.plain]
        self.owners = [k for k, terms in enumerate(columns) for _ in terms]
        self.terms = [term for terms in columns for term in terms]
        self.analytic = all(map(is_analytic, self.terms))
        self._values, self._points = over_boxes(x, self.terms), dict[Ball, Vector]()
        jets = [jet_of(term, x) for term in self.terms]
        self.jet = over_boxes(x, [value for jet in jets for value in jet])
        known = [value if is_analytic(jet[0]) else sp.S.Zero for jet in jets for value in jet]
        self.analytic_jet = self.jet if self.analytic else over_boxes(x, known)
        low, high = (None if e is None else ball(e + s * part.discrete) for e, s in ((part.low, -1), (part.high, 1)))
        self.chart = AxisRange(low, high, (ZERO, ONE))
        self.size = 0  # of the tree of blocks

    def terms_at(self, x: Ball) -> Vector:
        if x not in self._points:
            self._points[x] = self._values(x)
        return self._points[x]

    def gathered(self, terms: Sequence[Box]) -> list[Box]:
        columns = [ZERO] * (self.owners[-1] + 1)
        for owner, term in zip(self.owners, terms, strict=True):
            columns[owner] += term
        return columns

    @cached_property
    def roots(self) -> list[Block | OpenEnd]:
        ends = [OpenEnd(self, ray, 0) if (ray := ray_to(self.part, side)) else None for side in (-1, 1)]
        low, high = (
            ball(own) if end is None else end.edge
            for end, own in zip(ends, (self.part.low, self.part.high), strict=True)
        )
        return [Block(self, low, high), *filter(None, ends)]


class Bounds(NamedTuple):
    log_mass: Ball  # exact, and no less than the truth
    statistic: Vector  # mass·|statistic − c|^p bounds the moment about any c
    plain: bool  # it hides no peak and no valley


class Block:
    """The closed interval between two exact points, or the integers in it."""

    def __init__(self, columns: Columns, low: Ball, high: Ball) -> None:
        self.columns, self.low, self.high, self.discrete = columns, low, high, columns.part.discrete
        columns.size += 1
        self.length = high - low + self.discrete
        self.log_length = self.length.log()
        self.places = [columns.chart.locate(end) for end in (low, high)]
        self.short = self.places[1] - self.places[0] < 1.5  # so the chart's Jacobian makes no peak of its own
        at_ends = [columns.terms_at(end) for end in (low, high)]
        self.ends = [columns.gathered(terms) for terms in at_ends]
        # A term departs from its chord by at most its second derivative times width²/8. Where that says less than
        # its own enclosure, as for a wave, the enclosure takes its place.
        self.whole, sag, rows = low.union(high), (high - low) ** 2 / 8, []
        no_inside = self.discrete and self.length < 3
        jet = [NAN, NAN, ZERO] * len(columns.terms) if no_inside else columns.jet(self.whole)
        for k, (left, right) in enumerate(zip(*at_ends, strict=True)):
            value, bend = jet[3 * k], jet[3 * k + 2]
            direct = value.is_finite() and not abs(bend * sag) <= value.rad()
            rows.append((ZERO, ZERO, ZERO, value) if direct else (left, right, bend * sag, ZERO))
        self.chord = [columns.gathered(column) for column in zip(*rows, strict=True)]
        self.slopes, self.bends = (columns.gathered(jet[k::3]) for k in (1, 2))
        self.statistic = [
            a.union(b) + ZERO.union(-sag) + rest for a, b, sag, rest in list(zip(*self.chord, strict=True))[1:]
        ]
        self._strips: dict[Ball, list[Sequence[Box]]] = {}

    def bounds(self, weights: Vector, power: int, nats: float) -> Bounds:
        left, right = weighted(weights, self.ends[0]), weighted(weights, self.ends[1])
        if self.length == 1 and self.discrete:
            if not left.rad() < 1:
                where = f"{self.columns.part.x} = {self.low.unique_fmpz()}"
                raise Unresolved(f"the term for {where} is not positive, or has no digits")
            return Bounds(left.upper(), self.statistic, True)
        rise = abs(right - left)
        if ball_sign(weighted(weights, self.slopes)) or (
            rise > abs(weighted(weights, self.bends)) * self.length * self.length / 2
            and self.length > 2 * self.discrete
        ):
            top, plain = left.max(right), rise < nats / 2
        else:
            left, right, sag, rest = (weighted(weights, column) for column in self.chord)
            top = left.max(right) - sag.lower().min(ZERO) + rest.upper()
            plain = abs(right - left) + abs(sag) + 2 * rest.rad() < FLAT
        if not (top.is_finite() and finite(self.statistic)):
            return Bounds(INFINITY, self.statistic, False)
        if plain and self.short and not self.discrete:  # a bump, however low, is huge a few widths off the real axis
            height = (self.length / 4).mid()
            plain = self._steepness(weights, height) * height < nats
        return Bounds((top + self.log_length).upper(), self.statistic, plain and self.short)

    @cached_property
    def pieces(self) -> list[Block]:
        middle = self.columns.chart.place((self.places[0] + self.places[1]) / 2)[0].mid()
        if self.discrete:
            middle = middle.floor().max(self.low).min(self.high - 1)
        elif not self.length > abs(middle) * 2.0 ** (32 - BITS) + 2.0 ** (-2 * BITS):
            raise Unresolved(f"the integrand cannot be bounded near {self.columns.part.x} = {float(middle):.6g}")
        return [Block(self.columns, self.low, middle), Block(self.columns, middle + self.discrete, self.high)]

    def is_smooth(self, weights: Vector, height: int) -> bool:
        """Whether, up to this height off the real axis, the terms are analytic and grow by at most a nat a unit."""
        slopes = self._strip(arb(height))[0][1:]
        tame = (abs(slope) * height <= 64 * own.rad() for slope, own in zip(slopes, self.statistic, strict=True))
        return all(tame) and self._steepness(weights, arb(height)) < 1

    def _steepness(self, weights: Vector, height: Ball) -> Ball:
        """A bound on the slope of the analytic terms within the strip."""
        slope, bend, middle = (abs(weighted(weights, column)) for column in self._strip(height))
        return slope.min(middle + bend * (self.length + height)) if finite([slope, bend]) else INFINITY

    def _strip(self, height: Ball) -> list[Sequence[Box]]:
        """Slopes and second derivatives over it, and slopes at its middle. It reaches the next integer on each side."""
        if height not in self._strips:
            box, jet = acb(self.whole + arb(0, int(self.discrete)), arb(0, height)), self.columns.analytic_jet
            over, middle = jet(box), jet(self.whole.mid())
            over = over if finite(over) else [NAN] * len(over)
            self._strips[height] = list(map(self.columns.gathered, (over[1::3], over[2::3], middle[1::3])))
        return self._strips[height]


class _SeriesTable:
    """Series that hold from one start on, as the coefficients that each has for each monomial, largest first."""

    def __init__(self, columns: Sequence[Transseries]) -> None:
        self.scale, found = columns[0].scale, [dict(series.balls) for series in columns]
        monomials = sorted({monomial for column in found for monomial in column}, reverse=True)
        self.rows = [(monomial, [column.get(monomial, ZERO) for column in found]) for monomial in monomials]
        self._shares: dict[tuple[Monomial, Monomial], Ball] = {}

    def share(self, small: Monomial, large: Monomial) -> Ball:
        if (small, large) not in self._shares:
            self._shares[small, large] = INFINITY
            with suppress(Undecided):
                if (share := self.scale.share(small, large)).is_finite() and not large < small:
                    self._shares[small, large] = share.upper()
        return self._shares[small, large]

    def terms(self, weights: Vector) -> list[tuple[Monomial, Ball]]:
        found = ((monomial, weighted(weights, row)) for monomial, row in self.rows)
        return [(monomial, value.upper()) for monomial, value in found if not value.is_zero()]

    def above(self, terms: Sequence[tuple[Monomial, Ball]], top: Monomial) -> Ball:
        """The sum is at most this multiple of a monomial that is as large as any of its own."""
        return sum((value * self.share(m, top) for m, value in terms if m is top or not value < 0), ZERO)

    def is_negative(self, weights: Vector) -> bool:
        terms = self.terms(weights)
        return bool(terms) and self.above(terms, terms[0][0]) < 0


class OpenEnd:
    """All that lies beyond a point on the way to one end, where the logarithm y of the distance passes a start."""

    def __init__(self, columns: Columns, ray: Ray, stage: int) -> None:
        self.columns, self.ray, self.stage, self.start = columns, ray, stage, _STARTS[stage]
        (self.side,), part = ray.course.sides, columns.part
        self.last = self.start == (_LAST_SUMMED if part.discrete else _STARTS[-1])
        (edge,) = ray.point(arb(self.start + 2.0**-20).exp())  # the last point of the blocks before it
        self.edge = (edge.mid() * self.side).floor() * self.side if part.discrete else edge.mid()
        self.first = self.edge + self.side * part.discrete
        self.low: Ball | None = self.first if self.side > 0 else None
        self.high: Ball | None = None if self.side > 0 else self.first
        self._expansion = cache(partial(ray.expansion, start=arb(self.start)))
        self._derivatives: dict[tuple[int, bool], _SeriesTable | None] = {}

    def _expanded(self, expressions: Sequence[sp.Expr], finish: Callable[[list[Transseries]], Any]) -> Any:
        """From the shortest series with an exact term and a bounded rest, or else the longest that can be had."""
        answers: list[Any] = [None]

        def attempt(length: int) -> None:
            answers.append(finish(found := list(map(self._expansion(length), expressions))))
            vague = any(s.rest and (s.scale.one < s.rest[0] or not s.terms) for s in found)
            if vague and not holds(WAVES, *expressions):
                raise Undecided

        decided(attempt)
        return answers[-1]

    @cached_property
    def _sizes(self) -> tuple[_SeriesTable, Ball, Vector] | None:
        """The columns, the Jacobian and ln m, for a monomial m that bounds the statistic; 1/m; and statistic/m."""

        def finish(found: list[Transseries]) -> tuple[_SeriesTable, Ball, Vector]:
            scale, statistic = found[0].scale, found[1:-1]
            size = max([scale.one, *(series.balls[0][0] for series in statistic if series)])
            table = _SeriesTable([*found, scale.series(size.log)])
            share = table.share(scale.one, size)
            return table, share.log(), [arb(0, (series.over(size) / share).abs_upper()) for series in statistic]

        return self._expanded([*self.columns.plain, self.ray.log_volume], finish)

    def _derivative(self, order: int, in_y: bool) -> _SeriesTable | None:
        """Of the columns and the Jacobian."""
        if (order, in_y) not in self._derivatives:
            part, differentiate = self.columns.part, Differentiator()
            x, (end, other) = part.x, (part.low, part.high)[:: -self.side]
            pace = x - (other or 0) if end is None else end - x
            row, self._derivatives[order, in_y] = [*self.columns.plain, sp.log(pace * self.side)], None
            with suppress(InvalidInput):
                for _ in range(order):
                    row = [differentiate(column, x) * (pace if in_y else 1) for column in row]
                self._derivatives[order, in_y] = self._expanded(row, _SeriesTable)
        return self._derivatives[order, in_y]

    def bounds(self, weights: Vector, power: int, nats: float) -> Bounds:
        """If the logarithm of the weight in y is at most c − r·y, then its integral is at most exp(c − r·start)/r."""
        if self._sizes is None:
            return Bounds(INFINITY, [], False)
        table, log_share, statistic = self._sizes
        one, terms = table.scale.one, table.terms([*weights, ONE, arb(power)])
        growing = [term for term in terms if one < term[0]]
        rate, y = ZERO, table.scale.logarithms[0]
        for k, (top, _) in enumerate(takewhile(lambda term: term[1] < 0, growing)):  # one that falls may be ignored
            if (steeper := (-table.above(growing[k:], top) / table.share(y, top)).lower()) > rate:
                rate = steeper
        if not rate > 0:
            return Bounds(INFINITY, statistic, False)
        level = table.above(terms[len(growing) :], one) + power * log_share
        log_mass = level - rate * self.start + (1 / rate + self.columns.part.discrete).log()
        return Bounds(log_mass.upper() if finite([log_mass, *statistic]) else INFINITY, statistic, False)

    def falls(self, weights: Vector, order: int = 1, in_y: bool = True) -> bool:
        """Whether this derivative of the logarithm of the weight is negative throughout."""
        return (table := self._derivative(order, in_y)) is not None and table.is_negative([*weights, ONE])

    def is_plain(self, weights: Vector) -> bool:
        """Whether quadrature can take it: it has at most one peak, and the terms of a sum vary slowly."""
        if self.columns.part.discrete:
            steady = self.columns.analytic and not holds(WAVES, *self.columns.terms)
            if not (steady and self.start >= _FIRST_INTEGRATED and (slopes := self._derivative(1, in_y=False))):
                return False
            for side in (1, -1):
                if not slopes.above(slopes.terms([*(side * w for w in weights), ZERO]), slopes.scale.one) < 1:
                    return False
            if not self.last:  # the centre for the moments is better found among the blocks
                return self.falls(weights)
        return self.falls(weights) or self.falls(weights, 2) or self.falls(weights, 2, in_y=False)

    @cached_property
    def pieces(self) -> list[Block | OpenEnd]:
        if self.last:
            raise Unresolved(
                f"as {self.ray.where}, the terms can be shown neither to become negligible nor to fall smoothly"
            )
        beyond = OpenEnd(self.columns, self.ray, self.stage + 1)
        return [Block(self.columns, *sorted([self.first, beyond.edge])), beyond]
