"""From a mean of the statistic to θ, by minimising the convex function ψ(θ) − θ·mean."""

from collections.abc import Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import sympy as sp

from derive.algebra.dag import inner, parts
from derive.geometry.geometry import Geometry
from derive.numerics.balls import Ball, Vector
from derive.numerics.newton import End, Landscape, minimise
from derive.numerics.polish import polish
from derive.precision import working_bits


class Place(Enum):
    INTERIOR = "interior"
    ATOM = "on the boundary of the convex support, where the likelihood is bounded"
    EDGE = "on the boundary of the convex support, where the likelihood is unbounded"
    GAP = "inside the convex support, but not the mean of any member: the family is not steep"
    OUTSIDE = "outside the convex support"


_PLACES = {
    End.MINIMUM: Place.INTERIOR, End.LEVELS: Place.ATOM, End.SINKS: Place.EDGE, End.WALL: Place.GAP,
    End.PLUNGES: Place.OUTSIDE,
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
        self.landscape = Landscape(theta, x, (value, *gradient, *geometry.metric), geometry.model.natural.positive)
        self.scale = magnitude(geometry.model.psi, *geometry.model.domain.positive)

    @cached_property
    def start(self) -> list[Ball]:
        natural = self.geometry.model.natural
        with working_bits(64):
            return natural.place(natural.cells[0], [0.25 + 0.0625 * k for k in range(self.geometry.size)])

    def reach(self, log_scale: float) -> int:
        """Less generous where each value of ψ costs a sum, whose precision would have to match."""
        return reach_for(log_scale, 64 if self.geometry.model.summed else 256)

    def locate(self, mean: Sequence[sp.Expr | Ball], log_scale: float, start: Vector | None = None) -> Located:
        """`log_scale` bounds how finely the mean is given, and so how close to the boundary it can lie."""
        reach = self.reach(log_scale + self.scale)
        descent = minimise(self.landscape, mean, start or self.start, reach)
        place = _PLACES[descent.end]
        if place is Place.ATOM and self._at_finite_wall(descent.point, reach):
            place = Place.GAP
        return Located(place, descent.point)

    def _at_finite_wall(self, point: Vector, reach: int) -> bool:
        with working_bits(4 * reach):
            margins = self.geometry.model.natural.function(self.landscape.margins)(*point)
            return any(margin.log() < -reach / 8 for margin in margins) and all(abs(x) < reach / 8 for x in point)

    def refine(self, mean: Sequence[sp.Expr | Ball], start: Vector, bits: int) -> list[Ball]:
        return polish(self.landscape.stationarity(mean), start, bits)
