"""What the integrators are given."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import sympy as sp
from flint import arb

from derive.evaluation.balls import Ball, Vector, to_rational
from derive.numerics.cells import Cell
from derive.numerics.domains.features import Feature
from derive.numerics.tails.rays import Course, Growth, Ray, log_size_of
from derive.symbolic.shared_parts import substitute


@dataclass(frozen=True)
class Integrand:
    """exp(log_density)·(1, *observables) over a cell. The expressions may hold parameters besides the axes."""

    cell: Cell
    parameters: tuple[sp.Symbol, ...]
    log_density: sp.Expr
    observables: tuple[sp.Expr, ...]
    features: tuple[Feature, ...] = ()
    reserve: Callable[[], Sequence[Feature]] = tuple  # further features, for where the rule converges slowly
    # Whether the density, or its product with the first observable, may have several peaks.
    uneven_density: bool = False
    uneven_observable: bool = False

    @property
    def is_uneven(self) -> bool:
        return self.uneven_density or self.uneven_observable

    def growths(self, values: Sequence[sp.Expr | Ball], outer: Vector, side: int) -> list[Growth]:
        """At one end of the innermost axis, by exact argument alone: of the mass, then with the observables."""
        exact = [to_rational(value) if isinstance(value, arb) else value for value in (*values, *outer)]
        terms = substitute(
            [self.log_density, log_size_of(self.observables)], dict(zip(self.parameters, exact, strict=False))
        )
        course = Course((*[0] * len(outer), side), (0,) * (len(outer) + 1), tuple(exact[len(values) :]))
        ray, components = Ray(self.cell, course, terms), range(1 + bool(self.observables))
        return [ray.exact_growth([sp.S.One, sp.Integer(k)], integral=True) for k in components]


@dataclass(frozen=True)
class Request:
    values: tuple[sp.Expr, ...]  # of the parameters
    digits: float  # relative to the integral of each component's absolute value
    reach: float
    use_mpmath: bool = False
    advance: Callable[[int], object] = lambda steps: None
    landmark: Mapping[sp.Symbol, Ball] | None = None  # a point near which there may be a peak
    most_nodes: float = math.inf  # on the outermost axis
