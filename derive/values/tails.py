"""Whether a posterior has finite integrals, and a description length a minimum, judged far out along rays.

The bad region often has a tiny weight, so that nothing centred on the peak would notice it. Along a
ray the logarithm is N·A + B, with A from the likelihood and B from the rest; their increments
give the N from which the tail falls.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import sympy as sp

from derive.numerics.balls import Ball, Vector, dot
from derive.numerics.growth import Tail, judge
from derive.numerics.lambdify import ball, lambdify
from derive.numerics.rays import Ray, everywhere, far_rays
from derive.precision import working_bits
from derive.priors import Piece, Weight

_HOPELESS = 1e11  # a threshold this large only reflects how far out the ray was placed


@dataclass(frozen=True)
class Trend:
    """Along one ray, for the mass (component 0) or the observables (1)."""

    where: str
    component: int
    likelihood: tuple[Ball, Ball]  # the two increments of A
    rest: tuple[Ball, Ball]  # and of B
    noise: float
    # Where the fall is barely there, the integral along the ray is huge. This compares it with a nearer ray's.
    piles_up: Callable[[Ball], bool] = lambda n: False
    farther: Callable[[], "Trend | None"] = lambda: None

    def at(self, n: Ball) -> Tail:
        """A tail that seems not to fall may only be slow to settle, so it is tried again further out."""
        tail = self._here(n)
        return tail if tail is Tail.FALLS or (longer := self.farther()) is None else longer._here(n)

    def _here(self, n: Ball) -> Tail:
        if self.outgrown:
            return Tail.RISES
        first, second = (float(n * a + b) for a, b in zip(self.likelihood, self.rest, strict=True))
        tail = judge(first, second, self.noise)
        return Tail.LEVEL if tail is Tail.FALLS and second > -1e-3 and self.piles_up(n) else tail

    @property
    def outgrown(self) -> bool:
        """B grows faster than any multiple of A falls, so the tail turns up for every N, however far out."""
        (a1, a2), (b1, b2) = self.likelihood, self.rest
        if not (b2 > 1e-3 and b2 > 0.9 * b1):
            return False
        return bool(a1 < 0 and a2 < 0 and b1 > 0 and b2 * a1 < 1.5 * b1 * a2 and (a2 > 1.3 * a1 or b2 > 1e6))

    @property
    def threshold(self) -> float:
        """The tail falls for all N above this."""
        (_, a), (b1, b2) = self.likelihood, self.rest
        if self.outgrown:
            return math.inf
        if a < -1e-30:
            ratio = float(b2 / -a)
            return math.inf if ratio > _HOPELESS else max(ratio, 0.0)
        return 0.0 if not a > 1e-9 and judge(float(b1), float(b2), self.noise) is Tail.FALLS else math.inf


class Tails:
    """The far values of ψ, the prior and the observables. They do not depend on the data, and are kept."""

    def __init__(
        self, weight: Weight, observables: Sequence[sp.Expr], of_integral: bool, pieces: Sequence[Piece] = ()
    ) -> None:
        self.weight, self.observables, self.of_integral = weight, observables, of_integral
        self.pieces = pieces or weight.pieces
        self._rays: dict[int, list[Ray]] = {}

    def rays(self, reach: int) -> list[Ray]:
        if reach not in self._rays:
            weight, theta, self._rays[reach] = self.weight, self.weight.geometry.theta, []
            for piece in self.pieces:
                squares = [sp.Pow(f, 2, evaluate=False) for f in piece.observables or self.observables]
                size = sp.log(sp.Add(1, *squares), evaluate=False) / 2
                for component in weight.components(piece):
                    function = lambdify(theta, [weight.geometry.model.psi, weight.logarithm(component), size])
                    self._rays[reach] += far_rays(
                        piece.cell,
                        lambda point, f=function: f(*[point[axis] for axis in theta]),  # type: ignore[misc]
                        reach,
                        everywhere(piece.cell, symmetric=not self.of_integral),
                    )
        return self._rays[reach]

    def heights(self, mean: Sequence[sp.Expr], reach: int) -> Iterator[tuple[Ray, Vector]]:
        """Each ray, with A at its three stations."""
        return ((ray, self._likelihood(ray, mean)) for ray in self.rays(reach))

    def _likelihood(self, ray: Ray, mean: Sequence[sp.Expr]) -> Vector:
        theta = self.weight.geometry.theta
        with working_bits(ray.bits):
            values = [ball(value) for value in mean]
            return [
                dot([station.point[axis] for axis in theta], values) - station.values[0] for station in ray.stations
            ]

    def _rest(self, ray: Ray, component: int) -> Vector:
        return [s.values[1] + s.log_volume * self.of_integral + s.values[2] * component for s in ray.stations]

    def _piles_up(self, ray: Ray, mean: Sequence[sp.Expr], component: int, n: Ball) -> bool:
        if not any(ray.course.offset) or (nearer := ray.nearer()) is None:
            return False
        with working_bits(ray.bits):
            areas = []
            for each in (nearer, ray):
                _, middle, far = (
                    n * a + b for a, b in zip(self._likelihood(each, mean), self._rest(each, component), strict=True)
                )
                areas.append(far - (middle - far).log())
            return bool(areas[1] > areas[0] - 1e-3)

    def _trend(self, ray: Ray, heights: Vector, mean: Sequence[sp.Expr], component: int, final: bool = False) -> Trend:
        def farther() -> Trend | None:
            if final or ray.farther is None:
                return None
            return self._trend(ray.farther, self._likelihood(ray.farther, mean), mean, component, final=True)

        with working_bits(ray.bits):
            steps = _steps(heights), _steps(self._rest(ray, component))
        return Trend(ray.where, component, *steps, ray.noise, partial(self._piles_up, ray, mean, component), farther)

    def trends(self, mean: Sequence[sp.Expr], reach: int) -> list[Trend]:
        heights, components = list(self.heights(mean, reach)), range(2 if self.observables else 1)
        return [self._trend(ray, values, mean, component) for component in components for ray, values in heights]


def _steps(values: Vector) -> tuple[Ball, Ball]:
    return values[1] - values[0], values[2] - values[1]


def simple_number(value: float, tolerance: float = 1e-6) -> sp.Expr:
    """A measured threshold as the plain fraction that it is, if it is one."""
    if math.isinf(value):
        return sp.oo
    fraction = sp.Rational(value).limit_denominator(12 if tolerance > 1e-4 else 1000)
    return fraction if abs(fraction - value) <= tolerance * max(value, 1) else sp.Float(value, 3)


def for_which_n(threshold: float) -> str:
    return "for every N" if math.isinf(threshold) else f"unless N > {simple_number(threshold)}"
