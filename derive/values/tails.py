"""Whether a posterior has finite integrals, and a description length a minimum, judged far out along rays.

The bad region often has a tiny weight, so that nothing centred on the peak would notice it. Along a
ray the logarithm is N·A + B, with A from the likelihood and B from the rest; their increments
give the N from which the tail falls.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from derive.errors import PrecisionNotReached
from derive.numerics.balls import Ball, Vector, dot
from derive.numerics.growth import Tail, judge, settle
from derive.numerics.lambdify import ball, lambdify
from derive.numerics.rays import Ray, everywhere, far_rays
from derive.precision import working_bits
from derive.priors import Piece, Weight

_SUMMED_REACH = 16  # further out, each value of ψ would need a sum at thousands of bits
_HOPELESS = 1e11  # a threshold this large only reflects how far out the ray was placed
_RETRIES = 2
Steps = tuple[Ball, Ball]


class Tails:
    """The far values of ψ, the prior and the observables. They do not depend on the data, and are kept."""

    def __init__(
        self, weight: Weight, observables: Sequence[sp.Expr], of_integral: bool, pieces: Sequence[Piece] = ()
    ) -> None:
        self.weight, self.observables, self.of_integral = weight, observables, of_integral
        self.pieces = pieces or weight.pieces
        self._rays: dict[int, list[Ray]] = {}

    def rays(self, reach: int) -> list[Ray]:
        weight, theta = self.weight, self.weight.geometry.theta
        reach = min(reach, _SUMMED_REACH) if weight.geometry.model.summed else reach
        if reach not in self._rays:
            found = []
            for piece in self.pieces:
                squares = [sp.Pow(f, 2, evaluate=False) for f in piece.observables or self.observables]
                size = sp.log(sp.Add(1, *squares), evaluate=False) / 2
                for component in weight.components(piece):
                    function = lambdify(theta, [weight.geometry.model.psi, weight.logarithm(component), size])
                    found += far_rays(
                        piece.cell,
                        lambda point, f=function: f(*[point[axis] for axis in theta]),  # type: ignore[misc]
                        reach,
                        everywhere(piece.cell, symmetric=not self.of_integral),
                    )
            self._rays[reach] = found
        return self._rays[reach]

    def heights(self, mean: Sequence[sp.Expr], reach: int) -> Iterator[tuple[Ray, Vector]]:
        """Each ray, with A at its three stations."""
        return ((ray, self.likelihood(ray, mean)) for ray in self.rays(reach))

    def likelihood(self, ray: Ray, mean: Sequence[sp.Expr]) -> Vector:
        theta = self.weight.geometry.theta
        with working_bits(ray.bits):
            values = [ball(value) for value in mean]
            return [dot([s.point[axis] for axis in theta], values) - s.values[0] for s in ray.stations]

    def trends(self, mean: Sequence[sp.Expr], reach: int) -> list["Trend"]:
        heights, components = list(self.heights(mean, reach)), range(2 if self.observables else 1)
        return [Trend(self, ray, mean, values, component) for component in components for ray, values in heights]


@dataclass(frozen=True)
class Trend:
    """Along one ray, for the mass (component 0) or the observables (1)."""

    tails: Tails
    ray: Ray
    mean: Sequence[sp.Expr]
    heights: Vector  # of A
    component: int

    @property
    def where(self) -> str:
        return self.ray.where

    def along(self, ray: Ray | None) -> "Trend | None":
        return (
            None
            if ray is None
            else Trend(self.tails, ray, self.mean, self.tails.likelihood(ray, self.mean), self.component)
        )

    @cached_property
    def others(self) -> Vector:
        """B at the three stations."""
        with working_bits(self.ray.bits):
            volume = self.tails.of_integral
            return [s.values[1] + s.log_volume * volume + s.values[2] * self.component for s in self.ray.stations]

    @cached_property
    def steps(self) -> tuple[Steps, Steps]:
        """The two increments of A, and of B."""
        with working_bits(self.ray.bits):
            (a0, a1, a2), (b0, b1, b2) = self.heights, self.others
            return (a1 - a0, a2 - a1), (b1 - b0, b2 - b1)

    def _increments(self, n: sp.Expr) -> tuple[float, float, float]:
        """Of N·A + B, and the part of each that comes from an A that falls only as a logarithm."""
        (a1, a2), (b1, b2) = self.steps
        with working_bits(self.ray.bits):
            size, slow = ball(n), abs(a2 - a1) < abs(a2) / 16
            return float(size * (a2 if slow else a1) + b1), float(size * a2 + b2), float(size * a2) if slow else 0.0

    def at(self, n: sp.Expr, retries: int = _RETRIES) -> Tail:
        """A tail that seems not to fall may only be slow to settle, so it is tried again further out."""
        first, second, slow = self._increments(n)
        tail = Tail.RISES if self.outgrown else judge(first, second, self.ray.noise, self.ray.distance, slow)
        if tail is Tail.FALLS:
            return Tail.LEVEL if second > -1e-3 and self._piles_up(n) else tail
        if (retries == _RETRIES or (retries and tail is Tail.UNCLEAR)) and (farther := self.along(self.ray.farther)):
            return farther.at(n, retries - 1)
        return settle(first, second, self.ray.distance, slow) if tail is Tail.UNCLEAR else tail

    def _piles_up(self, n: sp.Expr) -> bool:
        """Where the fall is barely there, the integral along the ray is huge. It must shrink as the offset grows."""
        if not self.tails.of_integral or not any(self.ray.course.offset):
            return False
        areas = []
        for scale in (2, 4):
            if (trend := self.along(self.ray.scaled(scale))) is None:
                return False
            with working_bits(trend.ray.bits):
                _, middle, far = (ball(n) * a + b for a, b in zip(trend.heights, trend.others, strict=True))
                areas.append(far - ((middle - far) / scale).log())
        with working_bits(self.ray.bits):
            return not areas[1] < areas[0] - 1e-3

    @property
    def outgrown(self) -> bool:
        """B grows faster than any multiple of A falls, so the tail turns up for every N, however far out."""
        (a1, a2), (b1, b2) = self.steps
        if not (b2 > 1e-3 and b2 > 0.9 * b1):
            return False
        return bool(a1 < 0 and a2 < 0 and b1 > 0 and b2 * a1 < 1.5 * b1 * a2 and (a2 > 1.3 * a1 or b2 > 1e6))

    @property
    def moves_with_the_mean(self) -> bool:
        """Whether B keeps pace with an A that falls only as fast as θ·x̄ does. Then x̄ sets the threshold."""
        (_, a2), (b1, b2) = self.steps
        if not (b2 > 3 * b1 > 0 and 1e-9 < self.rough_threshold < math.inf):
            return False
        _, middle, far = (station.point for station in self.ray.stations)
        with working_bits(self.ray.bits):
            stride = sum(abs(far[axis] - middle[axis]) for axis in far)
            return bool(stride > 1 and -a2 < stride**1.25)

    def when(self, n: sp.Expr) -> str:
        """For which N the tail fails. With several axes, another direction may need a larger N than this one."""
        if len(self.mean) > 1 and self.moves_with_the_mean:
            return f"at N = {n}"
        return "for every N" if math.isinf(self.threshold) else f"unless N > {simple_number(self.threshold)}"

    @cached_property
    def rough_threshold(self) -> float:
        (_, a2), (b1, b2) = self.steps
        if self.outgrown:
            return math.inf
        if not a2 < -1e-30:
            falls = judge(float(b1), float(b2), self.ray.noise, 0) is Tail.FALLS
            return 0.0 if falls and not a2 > 1e-9 else math.inf
        with working_bits(self.ray.bits):
            ratio = float(b2 / -a2)
        return math.inf if ratio > _HOPELESS else max(ratio, 0.0)

    @cached_property
    def threshold(self) -> float:
        """The tail falls for all N above this."""
        (a1, a2), (b1, b2) = self.steps
        rough = self.rough_threshold
        with working_bits(self.ray.bits):
            if 0 < rough < math.inf and a2 < 1.5 * a1 and abs(float((b2 - b1) / (a1 - a2)) - rough) > 1e-9 * rough:
                (a1, a2), (b1, b2) = (self.along(self.ray.farther) or self).steps
                return max(float((b2 - b1) / (a1 - a2)), 0.0)  # a logarithmic factor drops out of this ratio
        return rough


def worst_first(trends: Sequence[Trend]) -> list[Trend]:
    """So that a caller can stop early: looking further along a ray is costly."""
    return sorted(trends, key=lambda trend: (-trend.rough_threshold, trend.component))


def first_failure(trends: Sequence[Trend], n: sp.Expr, failing: Sequence[Tail]) -> Trend | None:
    """Raises if no tail fails, but one cannot be judged."""
    unclear = None
    for trend in worst_first(trends):
        if (tail := trend.at(n)) in failing:
            return trend
        unclear = unclear or (trend if tail is Tail.UNCLEAR else None)
    if unclear:
        raise PrecisionNotReached(f"cannot tell whether the posterior falls off as {unclear.where}", 0)
    return None


def simple_number(value: float, tolerance: float = 1e-6) -> sp.Expr:
    """A measured threshold as the plain fraction that it is, if it is one."""
    if math.isinf(value):
        return sp.oo
    for denominator, error in ((12, max(tolerance, 1e-5)), (1000, 1e-10)):
        fraction = sp.Rational(value).limit_denominator(1 if value > 1e4 else denominator)
        if abs(fraction - value) <= error * max(value, 1):
            return fraction
    return sp.Float(value, 3)
