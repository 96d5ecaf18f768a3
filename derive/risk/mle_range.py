"""The values that the MLE can take: a chart of the natural domain, the rays to its ends, and the density along them.

That density is the saddlepoint's, √det g·exp(−N D(θ̂‖θ)). The true one is exp(−N D) times the density of the mean under
θ̂ at its own centre, so the two have the same order of growth wherever the members keep a bounded skewness.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import product

import sympy as sp

from derive.errors import InvalidInput
from derive.evaluation.balls import ONE, ZERO, Vector, finite, log_size, sharpen, to_rational
from derive.evaluation.on_balls import across_holes, ball, lambdify
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.laws.saddlepoint import Saddlepoint
from derive.laws.true_parameter import TrueParameter
from derive.models.likelihood import Likelihood
from derive.numerics.cells import Cell
from derive.numerics.domains.region import Region
from derive.numerics.tails.rays import Course, Ray, everywhere, log_size_of
from derive.precision import working_bits
from derive.risk.tail_moments import is_power_law
from derive.symbolic.matrices import eliminate
from derive.symbolic.printing import mathematics
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import Differentiator, holds
from derive.symbolic.singularities import must_be_positive

_EVERY_DIAGONAL, _SKEWED = 5, 2  # the most parameters for which each is worked out
_MEAN_BITS, _WRITABLE = 400, 1000  # a mean beyond exp(±1000) is too long a fraction for the estimators
_PERIODIC = (sp.atan2, sp.atan, sp.acot, sp.asin, sp.acos)


def courses(cell: Cell) -> list[Course]:
    """Along the axes and diagonals. With many axes, only some diagonals, each of which keeps to one side."""
    size = len(cell.axes)
    found = [course for course in everywhere(size) if not any(course.depths)]
    if size <= _EVERY_DIAGONAL:
        sides = [sides for end in (-1, 1) for sides in product((0, end), repeat=size) if any(sides)]
        return list(dict.fromkeys([*found, *(Course(each, (0,) * size) for each in sides)]))
    nested = any(end is not None and end.free_symbols for bounds in cell.bounds for end in bounds)
    # Where all of many nested axes move, each bound raises the next to a power, and no series is long enough.
    return [course for course in found if not {-1, 1} <= {*course.sides} and not (nested and all(course.sides))]


def ends_of(cell: Cell, course: Course) -> list[sp.Expr | None]:
    """The bounds that the moving axes run to."""
    return [bounds[side > 0] for bounds, side in zip(cell.bounds, course.sides, strict=True) if side]


def _suits_theta(geometry: Geometry) -> bool:
    """Not if η soon outgrows any number, nor if rays must meet faces such as that of collinear observations."""
    natural, observation, size = geometry.model.natural, geometry.model.observation, log_size_of(geometry.eta)
    if geometry.size == 1:
        return all(is_power_law(Ray(cell, way, [size]), size) for cell in natural.cells for way in courses(cell))
    return bool(observation and observation.integer and geometry.size > _EVERY_DIAGONAL)


class MleRange:
    """Everything is written in the symbols of `frame`."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.geometry = likelihood, likelihood.geometry
        self.saddlepoint = Saddlepoint(likelihood)
        self.frame, self.region, self.cells = self._chart()
        self.symbols = self.frame.symbols
        self.eta = self.written(self.geometry.eta)

    @cached_property
    def rays(self) -> list[Ray]:
        return [Ray(cell, course, [self.volume, *self.eta]) for cell in self.cells for course in courses(cell)]

    def _chart(self) -> tuple[Frame, Region, list[Cell]]:
        geometry, natural = self.geometry, self.geometry.model.natural
        for coordinates in () if _suits_theta(geometry) else (geometry.model.standard, geometry.eta_coordinates):
            if coordinates.values != geometry.theta and not holds(_PERIODIC, *coordinates.values):
                with suppress(InvalidInput, TooLarge):
                    if (frame := geometry.find_frame(coordinates)) and (found := self._covered(frame)):
                        return found
        return geometry.native, natural, natural.cells

    def _covered(self, frame: Frame) -> tuple[Frame, Region, list[Cell]] | None:
        """None unless the inequalities leave one cell, whose points are the coordinates of their own θ."""
        values, symbols = frame.coordinates.values, frame.symbols
        margins = [*map(frame.express, frame.model.natural.positive), *must_be_positive(sp.Tuple(*frame.theta))]
        margins += [sign * u for u, v in zip(symbols, values, strict=True) if (sign := self.geometry.field.sign(v))]
        region = Region(symbols, tuple(dict.fromkeys(margins)), symbols[::-1])
        if len(region.cells) != 1:
            return None
        point = dict(zip(region.cells[0].axes, region.cells[0].sample, strict=True))
        with working_bits(256):
            gaps = lambdify(list(point), [frame.rewrite(v) - u for u, v in zip(symbols, values, strict=True)])
            same = all(gap.is_finite() and gap.contains(0) for gap in gaps(*map(ball, point.values())))
        return (frame, region, region.cells) if same else None

    def written(self, functions: Sequence[sp.Expr]) -> list[sp.Expr]:
        """Functions of θ."""
        return list(functions if self.frame is self.geometry.native else map(self.frame.express, functions))

    @cached_property
    def volume(self) -> sp.Expr:
        """ln √det g in this chart."""
        frame, determinant = self.frame, self.geometry.determinant if self.frame is self.geometry.native else None
        if determinant is None:
            determinant = frame.field.expression(
                frame.determinant * eliminate(frame.jacobian(list(map(frame.field, frame.theta))), invert=False)[0] ** 2
            )
        return sp.log(determinant, evaluate=False) / 2

    @cached_property
    def skewness(self) -> sp.Expr:
        """The log-size of the statistics' squared skewnesses: how far the true density may be from the saddlepoint."""
        geometry, differentiate = self.geometry, Differentiator()
        pairs = zip(geometry.metric.diagonal(), geometry.theta, strict=True) if geometry.size <= _SKEWED else []
        return log_size_of([self.frame.rewrite(differentiate(g, axis) ** 2 / g**3) for g, axis in pairs])

    def divergence(self, truth: TrueParameter) -> sp.Expr:
        """D(θ̂‖θ)."""
        exact = dict(zip(self.geometry.theta, truth.exact or truth.theta, strict=True))

        def true(functions: Sequence[sp.Expr]) -> list[sp.Expr]:
            return [exact[f] if f in exact else truth.of(self.geometry, [f])[0] for f in functions]

        return self.likelihood.divergence(self.written, true)

    def where(self, ray: Ray) -> str:
        """In the standard parameter, if there is one alone."""
        standard = self.geometry.model.standard
        limit = ray.judging(*self.written(standard.values)).limit() if len(self.symbols) == 1 else None
        if limit is not None:
            return f"the MLE has {mathematics(standard.symbols[0])} → {mathematics(limit)}"
        return (
            "the MLE has "
            f"{ray.where if self.symbols == standard.symbols else self.geometry.wording.approach(ray.where)}"
        )

    def centre(self, truth: TrueParameter) -> tuple[Cell, Vector, Vector]:
        """The truth's cell, and its place on each axis: plainly, and in the cell's logarithmic chart."""
        true = dict(zip(self.symbols, map(ball, truth.of(self.geometry, self.frame.coordinates.values)), strict=True))
        cell = next((cell for cell in self.cells if cell.beside(true)), self.cells[0])
        point = [true[axis] for axis in cell.axes]
        return (
            cell,
            point,
            [cell.interval(point[:k])._replace(stretch=(ZERO, ONE)).locate(x) for k, x in enumerate(point)],
        )

    def mean_at(self, axes: Sequence[sp.Symbol], point: Vector) -> tuple[sp.Expr, ...] | None:
        """None where it is too extreme to write down."""
        function, point = across_holes(lambdify(axes, self.eta)), [x.mid() for x in point]
        with working_bits(2 * _MEAN_BITS):
            eta = sharpen(lambda: function(*point), finite, 8 * _MEAN_BITS)
        if not finite(eta) or any(abs(log_size(value)) > _WRITABLE for value in eta if not value.contains(0)):
            return None
        with working_bits(_MEAN_BITS):
            return tuple(sp.S.Zero if value.contains(0) else to_rational(+value.mid()) for value in eta)


@lru_cache(maxsize=4)
def mle_range_of(likelihood: Likelihood) -> MleRange:
    return MleRange(likelihood.unrestricted)
