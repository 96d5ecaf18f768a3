"""From a mean of the statistic to θ, by minimising the convex function ψ(θ) − θ·mean."""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import sympy as sp

from derive.errors import NoClosedForm
from derive.evaluation.balls import ZERO, Ball, Vector, ball_sign, finite, sharpen, solve, square
from derive.evaluation.on_balls import ball, lambdify
from derive.failures import Unresolved
from derive.geometry.geometry import Geometry
from derive.numerics.optimize.minimise import Objective, Status, minimise
from derive.numerics.optimize.newton import refine_root
from derive.numerics.sums.summation import require_summable
from derive.numerics.tails.rays import Course, Ray
from derive.precision import working_bits
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import inner, parts, substitute

_FARTHEST = 1 << 12  # the reach beyond which a search takes minutes
_QUICK_INVERSE = 3  # parameters


class Place(Enum):
    INTERIOR = "interior"
    ATOM = "on the boundary of the convex support, where the likelihood is bounded"
    EDGE = "on the boundary of the convex support, where the likelihood is unbounded"
    GAP = "inside the convex support, but not the mean of any member: the family is not steep"
    OUTSIDE = "outside the convex support"


_PLACES = {
    Status.MINIMUM: Place.INTERIOR, Status.LEVELS: Place.ATOM, Status.SINKS: Place.EDGE, Status.WALL: Place.GAP,
    Status.PLUNGES: Place.OUTSIDE,
}  # fmt: skip


class Located(NamedTuple):
    place: Place
    theta: list[Ball]  # rough; where the search ended, if the mean is not interior


def magnitude(*expressions: sp.Expr) -> float:
    """The logarithm of the largest numerator or denominator written in the expressions."""
    numbers = [part for part in parts(*expressions) if part.is_Rational]
    return max((0.7 * max(abs(number.p), number.q).bit_length() for number in numbers), default=0.0)


def reach_for(log_scale: float, least: int = 256) -> int:
    """A distance, in logarithmic coordinates, far beyond anything that happens at this scale."""
    reach = least
    while reach < 8 * (log_scale + 3):
        reach *= 2
    return reach


class Means:
    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        x, theta = geometry.mean, geometry.theta
        value = geometry.model.psi - inner(theta, x)
        gradient = [eta - m for eta, m in zip(geometry.eta, x, strict=True)]
        self.objective = Objective(theta, x, (value, *gradient, *geometry.metric), geometry.model.natural.positive)
        self.scale = magnitude(geometry.model.psi, *geometry.model.domain.positive)

    @cached_property
    def start(self) -> list[Ball]:
        natural = self.geometry.model.natural
        if self.geometry.model.summed and not natural.positive:  # elsewhere a long sum has all its weight at one end
            return [ZERO] * self.geometry.size
        with working_bits(64):
            return natural.place(natural.cells[0], [0.25 + 0.0625 * k for k in range(self.geometry.size)])

    def reach(self, log_scale: float) -> int:
        """Less generous where each value of ψ costs a sum, whose precision would have to match."""
        return reach_for(log_scale, 64 if self.geometry.model.summed else 256)

    def locate(self, mean: Sequence[sp.Expr | Ball], log_scale: float, start: Vector | None = None) -> Located:
        """`log_scale` bounds how finely the mean is given, and so how close to the boundary it can lie."""
        reach = self.reach(log_scale + self.scale)
        try:
            descent = minimise(self.objective, mean, start or self.start, reach)
        except Unresolved:
            require_summable(self.geometry.model.psi, "a point on the way to the estimate")
            raise
        while descent.status is not Status.MINIMUM and self._proved_interior(mean):
            if (reach := 4 * reach) > _FARTHEST:
                raise Unresolved("the member with this mean lies too far out to be found")
            descent = minimise(self.objective, mean, descent.point, reach)
        place = _PLACES[descent.status]
        if place is Place.ATOM and self._at_finite_wall(descent.point, reach):
            place = Place.GAP
        return Located(place, descent.point)

    def towards_end(self, side: int) -> Ray:
        """In one dimension, with η as its term."""
        return Ray(self.geometry.model.natural.cells[0], Course((side,), (0,)), self.geometry.eta)

    @cached_property
    def _margins(self) -> list[sp.Expr] | None:
        """In the mean: all are positive only where it is that of a member."""
        geometry = self.geometry
        if geometry.size == 1:
            ends = [(side, end) for side in (-1, 1) if (end := self.towards_end(side).limit()) is not None]
            finite_ends = [side * (end - geometry.mean[0]) for side, end in ends if not end.is_infinite]
            return finite_ends if len(ends) == 2 else None
        with suppress(NoClosedForm, TooLarge):
            if geometry.size <= _QUICK_INVERSE and (frame := geometry.find_frame(geometry.eta_coordinates)):
                margins = [
                    *map(frame.rewrite, geometry.model.natural.positive),
                    *geometry.image(frame, geometry.model.natural)[1],
                ]
                margins += [1 + abs(value) for value in frame.theta]  # finite
                return substitute(margins, dict(zip(frame.symbols, geometry.mean, strict=True)))
        return None

    def _proved_interior(self, mean: Sequence[sp.Expr | Ball]) -> bool:
        """A search takes a mean for a boundary point if its θ lies beyond the reach."""
        if self._margins is None:
            return False
        function = lambdify(self.geometry.mean, self._margins)
        with working_bits(128):
            margins = sharpen(lambda: function(*map(ball, mean)), lambda found: all(map(ball_sign, found)), 4096)
        return all(margin > 0 for margin in margins)

    def encloses(self, mean: Vector, theta: Vector) -> bool:
        """Whether the balls are proved to hold θ, by one step of the interval Newton method (Moore, 1966)."""
        jet, middle = self.objective.bind(self.objective.jet[1:], mean).plain, [x.mid() for x in theta]
        step = solve(square(jet(*theta)[len(theta) :]), jet(*middle)[: len(theta)])
        return finite(step) and all(x.contains(m - s) for x, m, s in zip(theta, middle, step, strict=True))

    def _at_finite_wall(self, point: Vector, reach: int) -> bool:
        with working_bits(4 * reach):
            margins = self.geometry.model.natural.function(self.objective.margins)(*point)
            return any(margin.log() < -reach / 8 for margin in margins) and all(abs(x) < reach / 8 for x in point)

    def refine(self, mean: Sequence[sp.Expr | Ball], start: Vector, bits: int) -> list[Ball]:
        return refine_root(self.objective.stationarity(mean), start, bits)
