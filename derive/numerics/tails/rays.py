"""What a function does towards the far ends of a cell: it falls, stays level or rises, or that is unknown.

A ray is a curve on which one coordinate y of the cell's logarithmic chart grows without bound. The other coordinates
are held at symbolic values, so a ray stands for an open set of curves, and by Tonelli's theorem an integral that
diverges along it diverges. The verdict comes from an exact asymptotic series. Where a function has none, it comes from
values at a few far stations, and is marked as only checked.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from enum import Enum
from functools import cached_property, lru_cache
from itertools import chain, combinations, pairwise, product
from typing import NamedTuple, TypeVar

import sympy as sp
from flint import arb, fmpq

from derive.certainty import Certainty
from derive.evaluation.balls import NAN, ZERO, Ball, Vector, ball_sign, dot, rising_bits, widen
from derive.evaluation.on_balls import ball, lambdify
from derive.numerics.cells import Approach, Cell, Limit
from derive.numerics.tails.asymptotics import BITS, Expansion, decided
from derive.numerics.tails.transseries import NoExpansion, Scale, Transseries, Undecided, total
from derive.precision import roughly, working_bits
from derive.symbolic.averages import Average, Expectation
from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import holds, parts, substitute

SHARES = (0.125, 0.25, 0.5, 1.0)  # of the distance, at which the stations stand
_STARTS = (1.25, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 1024)
NEAREST = 4.0  # the distance below which a ray is not shortened
_SUMMED_REACH = 16  # further out, each value of a cumulant function would need a sum at thousands of bits
FAR = -1  # in place of a depth: the axis is held, but far towards its end
# Depths: as ln y, which meets mass that piles up in a corner, and as ln ln ln y, which is all but held.
_DRIFTS = (1, 3)
_GROWN = {depth: sp.Dummy(f"exp_of_log{depth}", positive=True) for depth in (0, *_DRIFTS)}
DISTANCE = sp.log(_GROWN[0])  # y, for use in a term
VOID = -sp.exp(_GROWN[0] ** 4)  # stands for the logarithm of a density that is zero

Answer = TypeVar("Answer")
Weights = Sequence[sp.Expr]


class Growth(Enum):
    """Of a function. For the logarithm of an integrand with `integral=True`, only FALLS means that it converges."""

    FALLS, LEVEL, RISES, UNKNOWN = -1, 0, 1, None


class Verdict(NamedTuple):
    growth: Growth
    certainty: Certainty


class Course(NamedTuple):
    """For each axis of a cell, the end that it runs to, or 0, and how many logarithms slow it down."""

    sides: tuple[int, ...]
    depths: tuple[int, ...]
    held: tuple[sp.Expr | None, ...] = ()  # values for the first axes, where they are not to be typical ones
    central: bool = False  # one curve through the middle, with no volume around it: it says nothing of an integral
    speeds: tuple[sp.Expr, ...] = ()  # for each axis, the power of exp(y) that it moves as, if not 1


def growth_at_stations(values: Vector, noise: float = 0.0) -> Growth:
    """From values at doubling distances y, each known to within the noise.

    The increments of β ln y are constant, and whatever else is left either dies out or takes over.
    """
    if not all(value.is_finite() for value in values):
        return Growth.UNKNOWN
    steps = [b - a for a, b in pairwise(values)]
    step, (before, bend) = steps[-1] + arb(0, 2 * noise), [b - a for a, b in pairwise(steps)][-2:]
    bend += arb(0, 4 * noise)
    if ball_sign(step) and ball_sign(bend) == ball_sign(step):
        return Growth(ball_sign(step))
    if bend.contains(0) or abs(bend) < abs(before) * 0.75:  # so all later bends add up to at most three more
        return Growth(ball_sign(step + arb(0, (3 * bend).abs_upper())))
    return Growth.UNKNOWN


def _continued(explicit: Transseries, values: Vector | None, reach: float) -> Growth:
    """Of a series plus what has these values at the stations, if they settle to a multiple of 1, y or exp(y)."""
    scale, places = explicit.scale, [arb(share * reach) for share in SHARES]
    y, grown = scale.logarithms[0], scale.monomial([(scale.logarithms[0], fmpq(1))])
    if values:
        *_, before, step = (b - a for a, b in pairwise(values))
        if step.contains(0) or abs(step) < abs(before) / 8:
            return Growth((explicit + scale.bounded(values[-1].union(values[-1] + step))).growth)
        for monomial, (*_, near, middle, far) in ((y, places), (grown, [place.exp() for place in places])):
            slope = step / (far - middle)
            if (change := abs(slope - before / (middle - near))) < abs(slope) / 8:
                return Growth((explicit + scale.bounded(widen(slope, change), monomial)).growth)
    if explicit.growth > 0 and grown < explicit.balls[0][0]:  # convexity makes a likelihood fall no faster than that
        return Growth.UNKNOWN
    raise NoExpansion


class Ray:
    """Judges weighted sums of `terms`. What does not depend on the weights is worked out once."""

    def __init__(self, cell: Cell, course: Course, terms: Sequence[sp.Expr], reach: int = 256, far: int = 0) -> None:
        """Nothing of interest is larger than exp(reach/8) or smaller than its reciprocal."""
        self.cell, self.course, self.terms = cell, course, terms
        self.summed = holds(Cumulant | Expectation, *terms)
        self.reach = min(reach, _SUMMED_REACH) if self.summed else reach
        self.places, self.log_volume, self.held = _curve(cell, course, sp.Integer(far) or self._far())
        self._expansions: dict[int, Expansion] = {}
        self._stations: dict[tuple[float, int], Vector | None] = {}
        self._apart: Ray | None = None  # its terms are the parts of these that hold no sum, and then those that do

    def _far(self) -> sp.Integer:
        """Where an axis is held far out. Under a tower such as exp(exp(t)), only so far that it can be evaluated."""
        heights: dict[sp.Basic, int] = {}
        for part in parts(*self.terms) if FAR in self.course.depths else ():
            heights[part] = max((heights.get(a, 0) for a in part.args), default=0) + isinstance(part, sp.exp)
        far = 2 ** (self.reach // 5)
        for _ in range(1, max(heights.values(), default=0)):
            far = max(far.bit_length() // 2, 2)
        return sp.Integer(far)

    def judging(self, *terms: sp.Expr) -> "Ray":
        """The same curve with other terms. The series of their common parts are shared."""
        ray = copy(self)
        ray.terms, ray._stations, ray._apart = terms, {}, None
        return ray

    def holding(self, held: Mapping[sp.Symbol, sp.Expr]) -> "Ray":
        """With some of the other axes held elsewhere."""
        ray = self.judging(*self.terms)
        ray.held, ray._expansions = {**self.held, **held}, {}
        return ray

    @cached_property
    def where(self) -> Approach:
        course = enumerate(zip(self.course.sides, self.course.depths, strict=True))
        held = zip(self.cell.axes, self.course.held, strict=False)
        return Approach(
            tuple(Limit(self.cell, level, side, depth != 0) for level, (side, depth) in course if side),
            tuple((axis, value) for axis, value in held if value is not None),
        )

    @property
    def ends_at_wall(self) -> bool:
        ends = zip(self.course.sides, self.course.depths, self.cell.bounds, strict=True)
        return any(side and not depth and bounds[side > 0] is not None for side, depth, bounds in ends)

    @cached_property
    def drifting(self) -> list["Ray"]:
        """The same with an axis that is held far out going on to its end. These have no stations."""
        courses = [tuple(drift if depth == FAR else depth for depth in self.course.depths) for drift in _DRIFTS]
        return [
            Ray(self.cell, self.course._replace(depths=d), self.terms) for d in courses if FAR in self.course.depths
        ]

    def expansion(self, length: int, start: Ball | None = None) -> Expansion:
        """With a start, the series hold from that y on."""
        if start is None and length in self._expansions:
            return self._expansions[length]
        scale = Scale(length, self.held, start, _field_of(self.cell))
        grown = {symbol: scale.monomial([(scale.logarithms[depth], fmpq(1))]) for depth, symbol in _GROWN.items()}
        expansion = Expansion(scale, {symbol: scale.series([(m, fmpq(1))]) for symbol, m in grown.items()})
        for axis, place in self.places.items():
            expansion.known[axis] = expansion(place)
        return expansion if start is not None else self._expansions.setdefault(length, expansion)

    def exactly(self, question: Callable[[Callable[..., Transseries]], Answer]) -> Answer | None:
        """The question gets a function from weights to the sum's series, or one `above` it. None if none settles it."""

        def attempt(length: int) -> Answer:
            expand = self.expansion(length)
            scale = expand.scale

            def combined(weights: Weights, integral: bool = False, above: bool = False) -> Transseries:
                parts = [
                    (expand.above if above and weight.is_positive else expand)(term).times(scale.number(weight))
                    for term, weight in zip(self.terms, weights, strict=True)
                    if weight
                ]
                if integral:  # ∫ dy/(y ln y ln ln y …) just diverges
                    parts += [expand(self.log_volume), scale.series((m, fmpq(1)) for m in scale.logarithms[1:7])]
                return total([scale.series(), *parts])

            return question(combined)

        with working_bits(BITS):
            return decided(attempt)

    def exact_growth(self, weights: Weights, integral: bool = False) -> Growth:
        def question(combined: Callable[..., Transseries]) -> int:
            return -1 if combined(weights, integral, above=True).growth < 0 else combined(weights, integral).growth

        return Growth(self.exactly(question))

    def growth(
        self, weights: Weights, integral: bool = False, landmark: Mapping[sp.Symbol, Ball] | None = None
    ) -> Verdict:
        """Without a series, a sum counts as not falling only where it is seen to be no lower than at the landmark."""
        if (exact := self.exact_growth(weights, integral)) is not Growth.UNKNOWN:
            return Verdict(exact, Certainty.PROVED)
        growth = self._with_sums_measured(weights, integral, landmark) if self.summed else None
        if growth is None and holds(Expectation, *self.terms):
            if self._outweighs_expectations(weights, integral):
                growth = Growth.FALLS
            elif (unbounded := self._without_bounded_terms(weights)) != list(weights):
                weights, landmark = unbounded, None
        return Verdict(growth or self._at_stations(weights, integral, landmark), Certainty.CHECKED)

    def growth_or_nearer(
        self, weights: Weights, integral: bool = False, landmark: Mapping[sp.Symbol, Ball] | None = None
    ) -> Growth:
        """If it is unknown, an axis that is held far out is held less so, where x to its power can be told from 0."""
        nearer = (
            Ray(self.cell, self.course, self.terms, self.reach, far) for far in (128, 8) if FAR in self.course.depths
        )
        found = (ray.growth(weights, integral, landmark).growth for ray in chain([self], nearer))
        return next((growth for growth in found if growth is not Growth.UNKNOWN), Growth.UNKNOWN)

    def _with_sums_measured(
        self, weights: Weights, integral: bool, landmark: Mapping[sp.Symbol, Ball] | None
    ) -> Growth | None:
        """Only the sums stop at the stations. All else, such as a prior that turns far beyond them, keeps its series.

        The axes are measured with the sums where the two cancel. None leaves the whole to the stations.
        """
        if self._apart is None:
            summed = [
                sp.Add(*[part for part in sp.Add.make_args(t) if holds(Cumulant | Expectation, part)])
                for t in self.terms
            ]
            self._apart = self.judging(*(t - part for t, part in zip(self.terms, summed, strict=True)), *summed)
        apart, zeros = self._apart, [sp.S.Zero] * len(weights)
        early = not landmark or all(abs(value) < arb(self.reach / 2).exp() for value in landmark.values())
        for with_axes in (False, True):
            measured = [w * int(with_axes and term.is_Symbol) for w, term in zip(weights, self.terms, strict=True)]
            explicit = [*(w - m for w, m in zip(weights, measured, strict=True)), *zeros]
            values = apart.values([*measured, *weights], self.reach)
            found = apart.exactly(lambda c: _continued(c(explicit, integral), values, self.reach))  # noqa: B023
            if found is Growth.UNKNOWN or found is Growth.FALLS or (found and early):
                return found
        return None

    def _outweighs_expectations(self, weights: Weights, integral: bool) -> bool:
        """Whether the series falls even if the logarithm of an expectation rises at twice the steepest rate seen."""
        assert self._apart is not None
        apart, zeros, distance = self._apart, [sp.S.Zero] * len(weights), float(self.reach)
        while (values := apart.values([*zeros, *weights], distance)) is None and distance > NEAREST:
            distance /= 2
        if values is None:
            return False
        stations = pairwise(zip(SHARES, values, strict=True))
        rate = max((2 * abs(b - a) / ((far - near) * distance)).upper() for (near, a), (far, b) in stations)

        def question(combined: Callable[..., Transseries]) -> int:
            explicit = combined([*weights, *zeros], integral)
            return (explicit + explicit.scale.bounded(widen(ZERO, rate), explicit.scale.logarithms[0])).growth

        return apart.exactly(question) == -1

    def _without_bounded_terms(self, weights: Weights) -> list[sp.Expr]:
        """On its way to a limit, a likelihood would outweigh all else at the few stations that can be reached."""
        alone = ([w * int(j == k) for j, w in enumerate(weights)] for k in range(len(weights)))
        bounded = [self.exact_growth(own) is Growth.LEVEL for own in alone]
        return [sp.S.Zero if level else weight for weight, level in zip(weights, bounded, strict=True)]

    @property
    def _first(self) -> Weights:
        return [sp.Integer(not k) for k in range(len(self.terms))]

    def far_sign(self) -> int | None:
        """That of the first term far out, or None if its series does not show one."""
        return self.exactly(lambda combined: combined(self._first).sign)

    def order(self) -> sp.Expr | None:
        """The a > 0 for which the first term grows as exp(a·y), up to slower factors. None if there is none."""

        def question(combined: Callable[..., Transseries]) -> sp.Expr | None:
            series = combined(self._first)
            leading, rate = series.balls[0][0].log[0] if series.growth else (None, None)
            return series.scale.written(rate) if leading is series.scale.logarithms[0] else None

        return self.exactly(question)

    def limit(self) -> sp.Expr | None:
        """Of the first term, exactly. None if its series does not show one."""

        def question(combined: Callable[..., Transseries]) -> sp.Expr:
            constant, rest = (series := combined(self._first)).split()
            if not series.growth and not rest.vanishes:
                raise Undecided
            return series.growth * sp.oo if series.growth else series.scale.written(constant)

        return self.exactly(question)

    def keeps_sign_from(self) -> float | None:
        """A distance beyond which the first term is proved not to vanish."""

        def attempt(length: int) -> float:
            if self.expansion(length)(self.terms[0]).sign:
                for start in _STARTS:
                    with suppress(Undecided):
                        if self.expansion(length, arb(start))(self.terms[0]).sign:
                            return start
            raise Undecided

        with working_bits(BITS):
            return decided(attempt)

    def level(self, weights: Weights) -> Ball:
        """Encloses the far values of a sum that stays level."""

        def limit(combined: Callable[..., Transseries]) -> Ball:
            series = combined(weights)
            if series.growth or (series.rest and series.rest[0] is series.scale.one):
                raise Undecided
            return series.over(series.scale.one)

        if (exact := self.exactly(limit)) is not None:
            return exact
        values = self.values(weights, self.reach)
        return values[-1].union(2 * values[-1] - values[-2]) if values else NAN

    def _at_stations(self, weights: Weights, integral: bool, landmark: Mapping[sp.Symbol, Ball] | None) -> Growth:
        distance = full = float(self.reach)
        while (values := self.values(weights, distance, integral)) is None and distance > NEAREST:
            distance /= 2
        while values is not None:
            with working_bits(2 * BITS):
                growth = growth_at_stations(values)
                if growth is Growth.FALLS or distance < full:  # a ray that is cut short shows a cliff, or nothing
                    return growth if growth is Growth.FALLS else Growth.UNKNOWN
                if growth is not Growth.UNKNOWN and not (landmark and values[-1] < self._at(weights, landmark)):
                    return growth
            values = self.values(weights, distance := 4 * distance, integral) if distance < 16 * full else None
        return Growth.UNKNOWN

    def _at(self, weights: Weights, point: Mapping[sp.Symbol, Ball]) -> Ball:
        used = {term: ball(weight) for term, weight in zip(self.terms, weights, strict=True) if weight}
        return dot(list(used.values()), lambdify(list(point), list(used))(*point.values()))

    def values(self, weights: Weights, distance: float, integral: bool = False) -> Vector | None:
        """The weighted sum at the stations. None if it cannot be evaluated there."""
        columns = []
        for position, weight in enumerate([*weights, sp.Integer(int(integral))]):
            if weight:
                if (distance, position) not in self._stations:
                    self._stations[distance, position] = self._evaluate(position, distance)
                if (column := self._stations[distance, position]) is None:
                    return None
                columns.append((weight, column))
        with working_bits(int(16 * distance) + 128):
            return [sum((ball(weight) * column[k] for weight, column in columns), ZERO) for k in range(len(SHARES))]

    def _evaluate(self, position: int, distance: float) -> Vector | None:
        term = [*self.terms, self.log_volume + sp.log(DISTANCE)][position]
        function = lambdify([*self.places, _GROWN[0]], substitute([term], self.held))

        rough = holds(Average, term)
        nested = max(sum(map(abs, self.course.sides)) // 2, 1)  # each bound that follows others cancels anew

        def at(share: float) -> Ball | None:
            grown = arb(share * distance).exp().mid()
            for bits in rising_bits(int(2 * distance) + 128, int(16 * distance * nested) + 128):
                with working_bits(bits), roughly():
                    value = function(*self.point(grown), grown)[0]
                    relative = rough or abs(value) > grown**64  # as an exponential of an exponential is
                    if value.rad() < ((abs(value) + 1) * 2.0**-20 if relative else 2.0**-64):
                        return value
            return None

        found = []
        for share in reversed(SHARES):
            if (value := at(share)) is None:
                return None
            found.append(value)
        return found[::-1]

    def point(self, grown: Ball) -> list[Ball]:
        """In the order of the cell's axes, where exp(y) is `grown`."""
        point: list[Ball] = []
        for place in substitute(self.places.values(), self.held):
            point += lambdify([*self.cell.axes[: len(point)], _GROWN[0]], [place])(*point, grown)
        return point


@lru_cache(maxsize=16)
def _field_of(cell: Cell) -> Field:
    """The rays of a cell meet the same constants."""
    return Field()


def log_size_of(observables: Sequence[sp.Expr]) -> sp.Expr:
    """It grows as the largest of their logarithms does, and stays real where one of them changes sign."""
    return sp.log(sp.Add(1, *[sp.Pow(f, 2, evaluate=False) for f in observables]), evaluate=not observables) / 2


def _curve(cell: Cell, course: Course, far: sp.Expr) -> tuple[dict[sp.Symbol, sp.Expr], sp.Expr, dict]:
    """Each axis in those outside it and what grows, the log-Jacobian but for a constant, and the held values."""
    places, volume, held = {}, [], {}
    lead = next(level for level, side in enumerate(course.sides) if side and not course.depths[level])
    for level, (axis, (low, high), side) in enumerate(zip(cell.axes, cell.bounds, course.sides, strict=True)):
        factor, width = sp.S.One, sp.S.One if low is None or high is None else high - low
        given = course.held[level] if level < len(course.held) else None
        if level != lead and not course.central:
            held[factor := sp.Symbol(f"held {level}", real=True, positive=given is None or None)] = sp.Rational(
                67 + 13 * level, 47
            )
        if given is not None:
            places[axis], held[factor] = factor, given
        elif side:
            end, start = (high, low) if side > 0 else (low, high)
            power, depth = 1 if end is None else -1, course.depths[level]
            if depth == FAR:
                held[factor] *= far**power
            stretch = (
                width * factor * _GROWN.get(depth, sp.S.One) ** (power * (course.speeds[level] if course.speeds else 1))
            )
            places[axis] = (start or 0) + side * stretch if end is None else end - side * stretch
            volume.append(stretch)
        elif low is None and high is None:
            places[axis] = factor - 1
        else:
            places[axis] = (
                high - factor if low is None else low + factor * (1 if high is None else width / (1 + factor))
            )
            volume.append(width)
    return places, sp.Add(*[sp.log(part, evaluate=part == 1) for part in volume]), held


def _course(size: int, moving: Mapping[int, tuple[int, int]]) -> Course:
    sides, depths = zip(*(moving.get(level, (0, 0)) for level in range(size)), strict=True)
    return Course(sides, depths)


def along_axes(size: int) -> Iterator[Course]:
    """With the others held at typical values, and with each of them held far towards either of its ends."""
    for level, side in product(range(size), (-1, 1)):
        yield _course(size, {level: (side, 0)})
        for other, end in product(range(size) if size <= 6 else [], (-1, 1)):
            if other != level:
                yield _course(size, {level: (side, 0), other: (end, FAR)})


def everywhere(size: int, central: bool = False) -> list[Course]:
    """Along each axis and into the corners; if asked, also along each axis through the middle of the others."""
    courses = list(along_axes(size))
    courses += [course._replace(central=True) for course in courses if central and size > 1 and not any(course.depths)]
    for count in sorted({2, size} if size <= 6 else {size}):
        for levels in combinations(range(size), count) if count > 1 else []:
            for sides in product((-1, 1), repeat=count) if count <= 3 else [(-1,) * count, (1,) * count]:
                courses.append(_course(size, {level: (side, 0) for level, side in zip(levels, sides, strict=True)}))
    return courses


def towards_walls(cell: Cell, terms: Sequence[sp.Expr]) -> Iterator[Ray]:
    """The rays that end at a finite bound of the cell."""
    return (ray for course in along_axes(len(cell.axes)) if (ray := Ray(cell, course, terms, 128)).ends_at_wall)
