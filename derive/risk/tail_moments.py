"""Whether the moments of a loss converge towards one end of the MLE's range, where no sum or simulation reaches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import sympy as sp
from flint import arb

from derive.certainty import Certainty, weakest
from derive.errors import DoesNotExist
from derive.evaluation.balls import Ball, Vector, ball_sign, to_rational
from derive.numerics.domains.region import Region
from derive.numerics.tails.rays import DISTANCE, SHARES, Growth, Ray, Verdict, growth_at_stations, log_size_of
from derive.numerics.tails.transseries import Transseries
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import symbols_in
from derive.symbolic.singularities import factors

POWERS = (1, 2, 4)  # the bias, the mean squared error, and the variance of its simulation
_DIVERGES = (Growth.LEVEL, Growth.RISES)
_ONE, _UNKNOWN = sp.S.One, Verdict(Growth.UNKNOWN, Certainty.CHECKED)


class InfiniteMoment(NamedTuple):
    """From this power on, the moments of a loss are infinite; or may be, if there is no `certainty`."""

    loss: int  # its index
    power: int
    sign: int  # of the loss there, or 0 if it is not known
    where: str
    certainty: Certainty | None = None


@dataclass
class RareEvents:
    """What rare samples do to an estimator. A moment with no finding is finite."""

    findings: list[InfiniteMoment] = field(default_factory=list)
    failure: DoesNotExist | None = None

    def of(self, index: int, power: int) -> list[InfiniteMoment]:
        return [finding for finding in self.findings if finding.loss == index and finding.power <= power]


def findings_of(index: int, verdict: Callable[[int], Verdict], sign: int, where: str) -> list[InfiniteMoment]:
    """From the verdict on each power's integral."""
    found = []
    for power in POWERS if verdict(POWERS[-1]).growth is not Growth.FALLS else ():
        growth, certainty = verdict(power)
        if growth is not Growth.FALLS:
            found.append(InfiniteMoment(index, power, sign, where, None if growth is Growth.UNKNOWN else certainty))
            if found[-1].certainty:
                break
    return found


def findings_along(
    ray: Ray, index: int, loss: sp.Expr, moment: Callable[[Ray, int], Verdict], where: str
) -> list[InfiniteMoment]:
    """A loss that has no mean may run off the other way too, where the other axes are held elsewhere."""
    found = findings_of(index, partial(moment, ray), sign := far_sign(ray, loss), where)
    if not found or found[0].power > 1 or keeps_sign(ray, loss):
        return found
    other = (leading := _leading(ray, loss)) and _held_where(ray, leading, -sign)
    if other and far_sign(other, loss) == -sign and (verdict := moment(other, 1)).growth in _DIVERGES:
        return [*found, InfiniteMoment(index, 1, -sign, where, verdict.certainty)]
    return [*found, InfiniteMoment(index, 1, 0, where)]


def keeps_sign(ray: Ray, term: sp.Expr) -> bool:
    """Whether it is proved to end up with one sign, wherever the other axes are held."""
    return not ray.held or ((leading := _leading(ray, term)) is not None and bool(_range(ray, leading).sign(leading)))


def _leading(ray: Ray, term: sp.Expr) -> sp.Expr | None:
    def coefficient(combined: Callable[..., Transseries]) -> sp.Expr:
        series = combined([_ONE])
        return series.scale.written(series.terms[0][1]) if series.terms else sp.Integer(series.sign)

    return ray.judging(term).exactly(coefficient)


def _range(ray: Ray, coefficient: sp.Expr) -> Region:
    """Of the held values in it."""
    held = tuple(symbol for symbol in ray.held if symbol in symbols_in(coefficient))
    return Region(held, tuple(symbol for symbol in held if symbol - 1 not in ray.places.values()), held)


def _held_where(ray: Ray, coefficient: sp.Expr, sign: int) -> Ray | None:
    """With one held value moved to where the coefficient has this sign."""
    for symbol in _range(ray, coefficient).theta:
        line = coefficient.xreplace({other: value for other, value in ray.held.items() if other != symbol})
        if line.has(symbol) and (point := (_range(ray, line).signs(line) or {}).get(sign)):
            return ray.holding({symbol: to_rational(point[0])})
    return None


def growth_of(ray: Ray, term: sp.Expr) -> Growth:
    return ray.judging(term).growth([_ONE]).growth


def is_bounded(ray: Ray, functions: Sequence[sp.Expr]) -> bool:
    return growth_of(ray, log_size_of(functions)) is Growth.LEVEL


def is_power_law(ray: Ray, logarithm: sp.Expr) -> bool:
    """Whether a function is proved to stay below a power of the chart's coordinates, or nearly so."""
    return ray.judging(logarithm, DISTANCE ** sp.Rational(9, 8)).exact_growth([_ONE, -_ONE]) is Growth.FALLS


def far_sign(ray: Ray, term: sp.Expr) -> int:
    """By its series, or else as seen at every station. 0 if it is not known."""
    if (sign := (ray := ray.judging(term)).far_sign()) is not None:
        return sign
    signs = set(map(ball_sign, ray.values([_ONE], ray.reach) or []))
    return signs.pop() if len(signs) == 1 else 0


def stations(ray: Ray, distance: float) -> Iterator[list[Ball]]:
    for share in SHARES:
        with working_bits(int(4 * distance) + 256):
            point = ray.point(arb(share * distance).exp().mid())
        yield point


@dataclass(frozen=True)
class RangeEnd:
    """A ray whose terms are the log-volume, N·D, and how far the true log-density may be from their difference."""

    ray: Ray
    landmark: dict[sp.Symbol, Ball]
    certainty: Certainty  # of the density
    describe: Callable[[Ray], str]

    @cached_property
    def where(self) -> str:
        return self.describe(self.ray)

    @cached_property
    def density(self) -> Growth:
        return self.ray.growth([_ONE, -_ONE, sp.S.Zero], True, self.landmark).growth

    @cached_property
    def stalls(self) -> bool:
        """Whether D stays bounded: towards atoms on the boundary of the support, or a wall where η is finite."""
        return growth_of(self.ray, self.ray.terms[1]) is Growth.LEVEL

    @cached_property
    def _balanced(self) -> "RangeEnd | None":
        """Into the same corner, at the speeds that make N·D grow alike along each axis. None if this ray does."""
        cell, course, divergence = self.ray.cell, self.ray.course, self.ray.terms[1]
        moving = [level for level, side in enumerate(course.sides) if side]
        if len(moving) < 2 or course.speeds:
            return None
        speeds = [_ONE] * len(cell.axes)
        for level in moving:
            alone = course._replace(sides=tuple(side * (k == level) for k, side in enumerate(course.sides)))
            speeds[level] = 1 / (Ray(cell, alone, [divergence]).order() or _ONE)
        ray = Ray(cell, course._replace(speeds=tuple(speeds)), self.ray.terms)
        return replace(self, ray=ray) if len({speeds[level] for level in moving}) > 1 else None

    def moment(self, losses: Sequence[sp.Expr], power: int) -> Verdict:
        """FALLS if it converges for all of them. A verdict must survive the doubt about the density.

        With several parameters the finer questions are dear, and matter only against a loss that could rival N·D.
        """
        ray = self.ray.judging(*self.ray.terms, size := log_size_of(losses))
        rival = len(ray.places) == 1 or not is_power_law(ray, size)
        weights = [_ONE, -_ONE, sp.Integer(int(rival)), sp.Integer(power)]
        growth, certainty = ray.growth(weights, True, self.landmark)
        if growth is Growth.FALLS and ray.held:
            if (ridge := self._for_every_held_value(ray, weights)) or not (rival and self._balanced):
                return ridge or Verdict(growth, Certainty.CHECKED)
            return self._balanced.moment(losses, power)
        if growth is not Growth.FALLS and rival and ray.terms[2] != 0:
            growth, certainty = ray.growth([_ONE, -_ONE, -_ONE, weights[-1]], True, self.landmark)
            growth = Growth.UNKNOWN if growth is Growth.FALLS else growth
        return Verdict(growth, weakest(certainty, self.certainty))

    def _for_every_held_value(self, ray: Ray, weights: list[sp.Expr]) -> Verdict | None:
        """A loss as strong as the density may win only along a ridge, where their leading coefficient changes sign."""

        def contested(combined: Callable[..., Transseries]) -> sp.Expr:
            loss, whole = combined([0, 0, 0, _ONE], above=True), combined(weights, True, above=True)
            if not loss or not whole.terms or loss.balls[0][0] < whole.terms[0][0]:
                return _ONE
            return whole.scale.written(whole.terms[0][1])

        leading = ray.exactly(contested)
        if leading is None or all(map(_range(ray, leading).sign, factors(Field(), [leading]))):
            return None
        ridge = _held_where(ray, leading, 1)
        rises = ridge and ridge.exact_growth(weights, True) is Growth.RISES
        return Verdict(Growth.RISES, Certainty.CHECKED) if rises else _UNKNOWN

    def judge(self, losses: Sequence[sp.Expr]) -> list[InfiniteMoment]:
        """Of losses that are expressions in the MLE."""
        if self.moment(losses, POWERS[-1]).growth is Growth.FALLS:
            return []
        found = []
        for index, loss in enumerate(losses):

            def moment(ray: Ray, power: int, loss: sp.Expr = loss) -> Verdict:
                return (self if ray is self.ray else replace(self, ray=ray)).moment([loss], power)

            if not is_bounded(self.ray, [loss]):
                found += findings_along(self.ray, index, loss, moment, self.where)
        return found

    def measured(self, values: Vector, at_mle: sp.Expr, distance: float, digits: int, power: int) -> Verdict:
        """From the asinh of a loss at the stations: beside the MLE's loss if that settles it, and else by itself."""
        ray = self.ray.judging(*self.ray.terms, log_size_of([at_mle]), self.ray.log_volume)
        noise = 10.0**-digits * max(1, *(abs(float(value)) for value in values))

        def growth(weights: list[int], times: int, integral: bool = False) -> Growth:
            if (rest := ray.values(list(map(sp.Integer, weights)), distance, integral)) is None:
                return Growth.UNKNOWN
            with working_bits(int(16 * distance) + 128):
                return growth_at_stations(
                    [times * abs(a) + b for a, b in zip(values, rest, strict=True)], times * noise
                )

        relative, own = growth([0, 0, 0, -1, 0], 1), self.moment([at_mle], power).growth
        if own is Growth.FALLS and relative in (Growth.FALLS, Growth.LEVEL):
            return Verdict(own, Certainty.CHECKED)
        if own in _DIVERGES and relative in (Growth.LEVEL, Growth.RISES):
            return Verdict(own, Certainty.CHECKED)
        if growth([1, -1, 1, 0, 0], power, integral=True) is Growth.FALLS:
            return Verdict(Growth.FALLS, Certainty.CHECKED)
        # Without the factor y that an integral adds, which would make a fall within the noise look like a rise.
        return (
            Verdict(Growth.RISES, Certainty.CHECKED) if growth([1, -1, -1, 0, 1], power) is Growth.RISES else _UNKNOWN
        )
