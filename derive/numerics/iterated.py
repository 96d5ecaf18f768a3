"""The tuned integrator: an iterated integral whose every line is centred and scaled anew.

One pass gives the mass and every observable. Centring each inner line at each outer node is
what handles funnels and strong correlation.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import sympy as sp
from flint import arb

from derive import limits
from derive.numerics.balls import ONE, ZERO, Ball, Vector
from derive.numerics.cells import Cell
from derive.numerics.failures import Unresolved
from derive.numerics.features import Feature
from derive.numerics.interval import Interval
from derive.numerics.lambdify import ball, lambdify, staged
from derive.numerics.line import Line
from derive.numerics.peak import NoPeak, Peak, find_peak
from derive.numerics.rules import EXTRAPOLATION, Centred, by_mpmath, digits_above, trapezoid
from derive.numerics.survey import DEEP
from derive.precision import bits_for, current_bits, working_bits

_MAX_SPLITS = 40
_GOLDEN = (math.sqrt(5) - 1) / 2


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


@dataclass(frozen=True)
class Request:
    values: tuple[sp.Expr, ...]  # of the parameters
    digits: float  # relative to the integral of each component's absolute value
    reach: float
    use_mpmath: bool = False
    advance: Callable[[int], object] = lambda steps: None
    landmark: Mapping[sp.Symbol, Ball] | None = None  # a point near which there may be a peak


def integrate(integrands: Sequence[Integrand], request: Request) -> list[Ball]:
    """The sum of the integrals. Each radius covers step size, truncation and rounding."""

    def attempt(strict: bool) -> list[Ball]:
        jobs = [Job(integrand, request, strict) for integrand in integrands]
        with working_bits(jobs[0].bits):
            return _sum([line for job in jobs for line in job.lines([], 0.0, None)], None)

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
        self.swept, self.splits = 0, 0

    def functions(self, outer: Vector) -> tuple[Any, Any]:
        if (bits := current_bits()) not in self._parameters:
            self._parameters[bits] = [ball(value) for value in self.request.values]
        given = [*self._parameters[bits], *outer]
        return self._density(*given), self._everything(*given)

    def total(self, lines: list[Line]) -> list[Ball]:
        with working_bits(lines[0].bits):
            return _sum(lines, None)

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
        whole = Line(self, outer, Interval(None, None), extent, parent)
        cuts = self.narrow_places(whole, self.integrand.features)
        pieces = _cut(whole, cuts)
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
        parts = [part for line in pieces for part in _cut(line, line.separations(stride))]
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


def _cut(line: Line, cuts: list[Ball]) -> list[Line]:
    if not cuts:
        return [line]
    return [line.piece(Interval(low, high)) for low, high in pairwise([line.ends.low, *cuts, line.ends.high])]


def _sum(lines: list[Line], floor: Vector | None) -> list[Ball]:
    """`floor` is an absolute error that is good enough for each component."""
    job, level = lines[0].job, lines[0].level
    estimates = [line.estimate() for line in lines]
    tolerance = job.tolerances[level] / len(lines)
    allowed = [(sum(column, ZERO) * tolerance).mid() for column in zip(*estimates, strict=True)]
    if floor is not None:
        allowed = [max(own, (given / len(lines)).mid()) for own, given in zip(allowed, floor, strict=True)]
    wary = level == 0 or len(lines) > 1
    results = [_Sweep(line, sizes, allowed, wary).run() for line, sizes in zip(lines, estimates, strict=True)]
    return results[0] if len(results) == 1 else [sum(column, ZERO) for column in zip(*results, strict=True)]


class _Replace(Exception):
    """The line is better integrated as these others."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines


class Stalled(Exception):
    """Halving the outermost step no longer helps, which points to errors in the inner integrals."""


class _Sweep:
    """The integral along one line. A wary sweep also searches beyond the nodes for more weight."""

    def __init__(self, line: Line, sizes: Vector, allowed: list[Ball], wary: bool) -> None:
        self.line, self.job, self.allowed, self.wary = line, line.job, allowed, wary
        self.digits = digits_above(sizes, allowed)
        # A logarithmic map puts singularities at distance π, so a wider peak must not set a wider step.
        # Such a peak is a plateau, and the step stays even across it.
        scale = line.peak.width if line.linear else min(line.peak.width, ONE)
        self.breadth = max(2.0, 1.6 * max(self.digits, 1) ** 0.3) + min(float(line.peak.width / scale) - 1, 40)
        self.spread = (scale * self.breadth).mid()
        self.checked: set[int] = set()
        self.searched: dict[int, float] = {}
        self.paces: list[float] = []

    def run(self) -> list[Ball]:
        job, line = self.job, self.line
        digits = max(self.digits, 1.0)
        strict = line.level == 0 or job.strict
        self.step = step = self.first_step(digits, strict)
        try:
            with working_bits(line.bits):
                rows = (self.quick_row(), self.sharp_row) if line.innermost else (self.outer_row, self.outer_row)
                if line.level == 0:
                    rows = self.counted(rows[0]), rows[1]
                tolerance = job.tolerances[line.level] / 4
                integrand = Centred(*rows, self.allowed, tolerance, self.far, self.beyond, self.unsettled)
                if job.request.use_mpmath:
                    return by_mpmath(integrand, step, digits, line.level == 0).values
                offset = round((job.swept + 1) * _GOLDEN % 1 * 1024) / 1024
                result = trapezoid(integrand, step, offset, digits, strict)
        except _Replace as other:
            job.splits += line.level == 0
            if job.splits > _MAX_SPLITS:
                raise Unresolved("the integrand has too many separate peaks") from None
            parts = [_Sweep(piece, piece.estimate(), self.allowed, True).run() for piece in other.lines]
            return [sum(column, ZERO) for column in zip(*parts, strict=True)]
        if self.digits > 4:
            job.steps[line.level] = result.step * self.breadth, min(max(result.gained, 1), 2 * digits)
        job.swept += 1
        return result.values

    def unsettled(self, gained: list[float]) -> None:
        """A halving should double the digits. If it does not, look for the cause before trying another."""
        job, line = self.job, self.line
        if len(gained) < 2 or gained[-1] > 1.5 * gained[-2] > 3:
            return
        if cuts := job.narrow_places(line, job.integrand.reserve()):
            raise _Replace(_cut(line, cuts))
        stalled = gained[-1] > self.digits / 2 and gained[-1] < gained[-2] + 1.3
        if stalled and line.level == 0 and not line.innermost and not job.strict:
            raise Stalled

    def first_step(self, digits: float, strict: bool) -> float:
        """What a Gaussian would need, or on an inner line what its neighbour turned out to need."""
        wanted = digits if strict else max(EXTRAPOLATION * digits, 3) * 1.1 + 0.5
        spacing = (0.7 if strict else 1.2) / math.sqrt(wanted)
        if self.digits < -2 and not self.wary:  # negligible, unless the march finds otherwise
            spacing = 1.5
        elif not strict and (neighbour := self.job.steps[self.line.level]):
            spacing = min(1.2 * spacing, neighbour[0] * (neighbour[1] / wanted) ** 0.7)
        return float(arb(spacing / self.breadth * 2**20).floor()) / 2**20

    def position(self, u: Ball) -> tuple[Ball, Ball]:
        grown = u.exp()
        shrunk, half = 1 / grown, self.spread / 2
        return self.line.anchor + half * (grown - shrunk), half * (grown + shrunk)

    def quick_row(self) -> Callable[[Ball], Vector]:
        """The inner loop, with everything that does not change looked up once."""
        interval, _, function = self.line.stage()
        centre, half, place, linear = self.line.anchor, self.spread / 2, interval.place, interval.linear

        def row(u: Ball) -> Vector:
            grown = u.exp()
            grown, shrunk = half * grown, half / grown
            point, weight = centre + (grown - shrunk), grown + shrunk
            if not linear:
                point, slope = place(point)
                weight *= slope
            values = function(point)
            weight *= values[0].exp()
            return [weight, *[weight * value for value in values[1:]]]

        return row

    def sharp_row(self, u: Ball) -> Vector:
        limits = [limit / 2048 for limit in self.allowed]
        return self.line.sharp_row(lambda: self.quick_row()(u.mid()), limits, self.position(u)[0])

    def outer_row(self, u: Ball) -> Vector:
        y, weight = self.position(u)
        lines, slope = self.line.inner(y.mid())
        weight *= slope
        values = _sum(lines, [limit / (weight * 32) for limit in self.allowed])
        return [weight * value for value in values]

    def counted(self, row: Callable[[Ball], Vector]) -> Callable[[Ball], Vector]:
        """On the outermost axis, each node moves the progress bar and is timed."""

        def counting(u: Ball) -> Vector:
            self.job.request.advance(1)
            self.require_time()
            return row(u)

        return counting

    def require_time(self) -> None:
        """Refuse as soon as the pace of the outermost axis shows that the work is too long."""
        self.paces.append(time.monotonic())
        done, spent = len(self.paces) - 1, self.paces[-1] - self.paces[0]
        if spent > 3 and done >= 3 and (projected := spent * max(5 / self.step / done, 1)) > limits.QUADRATURE_SECONDS:
            share = (limits.QUADRATURE_SECONDS / projected / 2) ** (1 / (1.3 * self.job.dimension + 0.5))
            raise Unresolved(f"it would take about {projected / 60:.0f} minutes", int(self.job.request.digits * share))

    def far(self, u: float) -> None:
        line, side = self.line, 1 if u > 0 else -1
        if line.linear and abs(u) > 7:  # a power-law tail: stretch the axis once more
            stretch = line.anchor, line.peak.width
            raise _Replace([line.piece(Interval(None, None, stretch))])
        if not line.linear and side not in self.checked and float(self.spread) * math.sinh(abs(u)) > line.reach:
            self.checked.add(side)
            line.require_decay(side)

    def excess(self, y: Ball) -> Ball | None:
        """The logarithm of the largest component near y, as a multiple of its allowed error."""
        if (sizes := self.line.rough(y)) is None:
            return None
        worst = max((size / limit).mid() for size, limit in zip(sizes, self.allowed, strict=True) if limit > 0)
        return (worst * (abs(y - self.line.anchor) + self.spread)).log().mid() if worst > 0 else None

    def beyond(self, u: float) -> float:
        """Probe the rest of the line at growing distances, and climb any rise."""
        side = 1 if u > 0 else -1
        if self.wary and side not in self.searched:
            self.searched[side] = self.search(u, side)
        return self.searched.get(side, 0.0)

    def search(self, u: float, side: int) -> float:
        line, probes, needed = self.line, [], 0.0
        end = 70.0 if line.linear else math.asinh(line.reach / max(float(self.spread), 1e-300))
        distance, stride = abs(u), 0.4 if line.innermost else 0.7
        while distance < end + stride:
            y = self.position(arb(side * distance))[0].mid()
            if (value := self.excess(y)) is None:
                break
            probes.append((y, value))
            if value > -8:
                needed = distance
            if value < -DEEP:
                break
            distance += stride
            stride *= 1.25 if line.linear else 1
        for (before, low), (y, value), (_, after) in zip(probes, probes[1:], probes[2:], strict=False):
            if low < value > after and value < -8:
                try:
                    hidden = find_peak(self.excess, y, abs(y - before) / 4, abs(probes[-1][0]) * 4 + 1)
                except NoPeak:
                    continue
                if hidden.height > -8 and abs(hidden.centre - line.anchor) > abs(probes[0][0] - line.anchor):
                    raise _Replace(_cut(line, [line.place(hidden.centre)[0]]))
        if len(probes) > 1 and probes[-1][1] > probes[-2][1] and not needed:
            line.require_decay(side)
        return needed if needed > abs(u) else 0.0
