"""The tuned integrator: an iterated integral whose every line is centred and scaled anew.

One pass gives the mass and every observable. Centring each inner line at each outer node is
what handles funnels and strong correlation.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp
from flint import arb

from derive.evaluation.balls import ONE, ZERO, Ball, Vector, to_rational
from derive.evaluation.on_balls import ball, lambdify, staged
from derive.numerics.cells import Cell
from derive.numerics.domains.features import Feature
from derive.numerics.integrate.driver import Stalled, total_along
from derive.numerics.integrate.line import Line
from derive.numerics.interval import AxisRange
from derive.numerics.optimize.peak import Peak
from derive.numerics.tails.rays import Course, Growth, Ray, log_size_of
from derive.precision import bits_for, current_bits, working_bits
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


def integrate(integrands: Sequence[Integrand], request: Request) -> list[Ball]:
    """The sum of the integrals. Each radius covers step size, truncation and rounding."""

    def attempt(strict: bool) -> list[Ball]:
        jobs = [Job(integrand, request, strict) for integrand in integrands]
        with working_bits(jobs[0].bits):
            return total_along([line for job in jobs for line in job.lines([], 0.0, None)], None)

    try:
        return attempt(strict=False)
    except Stalled:
        return attempt(strict=True)


class Job:
    """What the lines of one integrand share."""

    def __init__(self, integrand: Integrand, request: Request, strict: bool = False) -> None:
        self.integrand, self.request, self.strict = integrand, request, strict
        self.cell, self.reach, self.dimension = integrand.cell, request.reach, len(integrand.cell.axes)
        self.bits = bits_for(request.digits) + 24 + 6 * self.dimension
        self.grain = arb(2) ** (12 - self.bits)
        self.noise = 10.0 ** -min(request.digits, 12)
        stages = (*integrand.parameters, *self.cell.axes[:-1]), self.cell.axes[-1:]
        self._density = staged(*stages, (integrand.log_density,))
        self._everything = staged(*stages, (integrand.log_density, *integrand.observables))
        self._parameters: dict[int, list[Ball]] = {}
        self._peaks: list[list[tuple[Line, Ball, Peak]]] = [[] for _ in self.cell.axes]
        self.steps: list[tuple[float, float] | None] = [None] * self.dimension
        self.tolerances = [arb(10) ** -(request.digits + level) / 2 for level in range(self.dimension)]
        self._quiet = [0] * self.dimension
        self.swept, self.splits, self.nodes = 0, 0, 0

    def functions(self, outer: Vector) -> tuple[Any, Any]:
        if (bits := current_bits()) not in self._parameters:
            self._parameters[bits] = [ball(value) for value in self.request.values]
        given = [*self._parameters[bits], *outer]
        return self._density(*given), self._everything(*given)

    def total(self, lines: list[Line]) -> list[Ball]:
        with working_bits(lines[0].bits):
            return total_along(lines, None)

    def guess(self, line: Line) -> tuple[Ball, Ball]:
        """Start from the neighbouring lines, extrapolating along their outer axis."""
        history = self._peaks[line.level]
        if line.parent is None or not history:
            return arb(0.109375), ONE
        parent, y = line.parent
        siblings = sorted((entry for entry in history if entry[0] is parent), key=lambda entry: abs(entry[1] - y).mid())
        _, near_y, near = siblings[0] if siblings else history[0]
        if len(siblings) < 2 or siblings[1][1] == near_y:
            return near.centre, near.width
        _, far_y, far = siblings[1]
        with working_bits(line.bits + 4 * int(line.reach)):
            ahead = ((y - near_y) / (near_y - far_y)).mid().max(arb(-8)).min(arb(8))
            return (near.centre + (near.centre - far.centre) * ahead).mid(), near.width

    def remember(self, line: Line, peak: Peak) -> None:
        """Keeps the first two lines under a parent, where each sweep starts, and the last few."""
        if line.parent is not None:
            history = self._peaks[line.level]
            if history and history[0][0] is not line.parent[0]:
                history.clear()
            history.append((*line.parent, peak))
            del history[2:-3]

    def lines(
        self, outer: list[Ball], extent: float, parent: tuple[Line, Ball] | None, glance: bool = False
    ) -> list[Line]:
        """The next axis, cut at every feature that the grid around its peak could step over, and between peaks.

        A `glance` is for finding one's way on an outer axis, and searches more coarsely.
        """
        whole = Line(self, outer, AxisRange(None, None), extent, parent)
        cuts = self.narrow_places(whole, self.integrand.features)
        pieces = whole.cut(cuts)
        if not (self.integrand.uneven_density or self.integrand.uneven_observable):
            return pieces
        if not outer and self.dimension > 1:  # a funnel can lead where no ray goes
            whole.require_no_blow_up()
        # A second peak comes and goes gradually along the outer axes, so a quiet stretch is only sampled.
        level = len(outer)
        self._quiet[level] += 1
        if level and not self.strict and self._quiet[level] > 4 and self._quiet[level] % 4:
            return pieces
        stride = 0.45 if glance else 0.1 * self.dimension if level else 0.12
        parts = [part for line in pieces for part in line.cut(line.separations(stride))]
        self._quiet[level] *= len(parts) == len(pieces)
        return parts

    def narrow_places(self, line: Line, features: Sequence[Feature]) -> list[Ball]:
        cuts: list[Ball] = []
        for feature in features:
            if feature.level == line.level and (cut := self._narrow(line, feature)) is not None and cut not in cuts:
                cuts.append(cut)
        return sorted(cuts)

    def _narrow(self, line: Line, feature: Feature) -> Ball | None:
        axes = self.cell.axes[: line.level + 1]
        with working_bits(2 * line.bits):
            (position,) = lambdify(axes[:-1], [feature.position])(*line.outer)
            interval = line.stage()[0]
            position = ZERO if position.contains(0) else position.mid()
            if not (y := interval.locate(position)).is_finite():
                return None
            (width,) = lambdify(axes, [feature.width])(*line.outer, position)
            spacing = (line.peak.width + abs(y - line.peak.centre) / 4) * interval.place(y)[1]
            return None if width > spacing / 2 else position
