"""The transform of the tuned integrator: one axis, at fixed values of those outside it, centred on its peak."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import sympy as sp
from flint import arb

from derive.certainty import Certainty
from derive.evaluation.balls import MAX_BITS, ONE, ZERO, Ball, Vector, finite, log_size, rising_bits, short
from derive.evaluation.on_balls import lambdify
from derive.failures import Diverges, Unresolved
from derive.numerics.cells import Approach, Limit
from derive.numerics.domains.features import Feature
from derive.numerics.integrate.evaluator import Evaluator, Parent
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.interval import AxisRange
from derive.numerics.optimize.all_peaks import PeakSearch
from derive.numerics.optimize.peak import ABYSS, NoPeak, Peak, find_peak
from derive.numerics.tails.rays import Growth
from derive.precision import current_bits, working_bits

_PROBE_BITS = 8192  # for looking around, as opposed to summing
ROUGH_BITS = 8


WHOLE = AxisRange(None, None)


class Line:
    """The integrand as a function of y, the coordinate that maps the whole line onto this piece of the axis."""

    def __init__(
        self,
        evaluator: Evaluator,
        outer: list[Ball],
        ends: AxisRange = WHOLE,
        extent: float = 0.0,
        parent: Parent | None = None,
    ) -> None:
        """`ends` holds exact cuts; where one is None, the cell's own bound applies."""
        self.evaluator, self.outer, self.ends, self.extent, self.parent = evaluator, outer, ends, extent, parent
        self.level = len(outer)
        self.innermost = self.level == evaluator.dimension - 1
        self.bits = evaluator.bits
        self._stages: dict[int, tuple[AxisRange, Any, Any]] = {}
        self.linear = self.stage()[0].linear
        # Past this distance the tail has settled, whatever the data and the outer axes are.
        self.reach = max(evaluator.reach, 8 * extent)
        if self.reach > max(evaluator.reach * 16, _PROBE_BITS):
            raise Unresolved("the integrand falls too slowly along an outer axis to follow it with an inner one")
        self.peak = self._find_peak()

    def piece(self, ends: AxisRange) -> Line:
        return Line(self.evaluator, self.outer, ends, self.extent)

    def cut(self, places: list[Ball]) -> list[Line]:
        if not places:
            return [self]
        return [self.piece(AxisRange(low, high)) for low, high in pairwise([self.ends.low, *places, self.ends.high])]

    def pieces(self, glance: bool = False) -> list[Line]:
        """Cut at every feature that the grid around the peak could step over, and between peaks.

        A `glance` is for finding one's way on an outer axis, and searches more coarsely.
        """
        evaluator, integrand = self.evaluator, self.evaluator.integrand
        pieces = self.cut(self.narrow_places(integrand.features))
        if not integrand.is_uneven or not evaluator.search_is_due(self.level):
            return pieces
        stride = 0.45 if glance else 0.1 * evaluator.dimension if self.level else 0.12
        found = [part for line in pieces for part in line.cut(line.separations(stride))]
        if len(found) > len(pieces):
            evaluator.saw_peaks(self.level)
        return found

    def narrow_places(self, features: Sequence[Feature]) -> list[Ball]:
        cuts: list[Ball] = []
        for feature in features:
            if feature.level == self.level and (cut := self._narrow(feature)) is not None and cut not in cuts:
                cuts.append(cut)
        return sorted(cuts)

    def _narrow(self, feature: Feature) -> Ball | None:
        axes = self.evaluator.cell.axes[: self.level + 1]
        with working_bits(2 * self.bits):
            (position,) = lambdify(axes[:-1], [feature.position])(*self.outer)
            interval = self.stage()[0]
            position = ZERO if position.contains(0) else position.mid()
            if not (y := interval.locate(position)).is_finite():
                return None
            (width,) = lambdify(axes, [feature.width])(*self.outer, position)
            spacing = (self.peak.width + abs(y - self.peak.centre) / 4) * interval.place(y)[1]
            return None if width > spacing / 2 else position

    def stage(self) -> tuple[AxisRange, Any, Any]:
        """The interval, and the log-density without and with the observables, at the precision in force."""
        bits = current_bits()
        if bits not in self._stages:
            low, high, _ = self.evaluator.cell.interval(self.outer)
            cut_low, cut_high, stretch = self.ends
            interval = AxisRange(low if cut_low is None else cut_low, high if cut_high is None else cut_high, stretch)
            density, everything = self.evaluator.functions(self.outer) if self.innermost else (None, None)
            self._stages[bits] = interval, density, everything
        return self._stages[bits]

    def place(self, y: Ball) -> tuple[Ball, Ball]:
        """An exact point, true to y even where it lies very near a bound, and the Jacobian."""
        for bits in rising_bits(max(self.bits, current_bits())):
            with working_bits(bits):
                point, slope = self.stage()[0].place(y.mid())
                if point.rad() <= slope * self.evaluator.grain:
                    return point.mid(), slope
        raise Unresolved("the integrand has weight closer to a boundary than can be resolved")

    def inner(self, y: Ball, glance: bool = False) -> tuple[list[Line], Ball]:
        point, slope = self.place(y)
        extent = abs(log_size(abs(point) + 1)) if self.linear else abs(float(y))
        return Line(self.evaluator, [*self.outer, point], WHOLE, max(self.extent, extent), (self, y)).pieces(
            glance
        ), slope

    def _sharp(self, compute: Callable[[], Vector], good: Callable[[Vector], bool], most: int) -> Vector | None:
        for bits in rising_bits(self.bits, max(most, 4 * self.bits)):
            with working_bits(bits):
                if good(values := compute()):
                    return values
        return None

    def height(self, y: Ball) -> Ball | None:
        """The log-density in y, with any inner axes in Laplace's approximation."""
        if not self.innermost:
            try:
                lines, slope = self.inner(y, glance=True)
            except Unresolved:
                return None
            areas = [line.peak.log_area() for line in lines]
            return (max(area.mid() for area in areas) + slope.log()).mid()

        def compute() -> Vector:
            interval, density, _ = self.stage()
            point, slope = interval.place(y)
            return [density(point)[0] + slope.log()]

        values = self._sharp(compute, lambda found: found[0].rad() < 2.0**-ROUGH_BITS or found[0] < ABYSS, _PROBE_BITS)
        return None if values is None else values[0].mid()

    def row(self, y: Ball) -> Vector:
        """On the innermost axis: the density in y, and its products with the observables."""
        interval, _, function = self.stage()
        point, slope = interval.place(y)
        log_density, *observables = function(point)
        weight = log_density.exp() * slope
        return [weight, *[weight * value for value in observables]]

    def sharp_row(self, compute: Callable[[], Vector], limits: Vector, y: Ball) -> Vector:
        def good(values: Vector) -> bool:
            return all(
                value.rad() <= limit or value.rel_accuracy_bits() > self.evaluator.bits - 16
                for value, limit in zip(values, limits, strict=True)
            )

        if (values := self._sharp(compute, good, MAX_BITS // 2)) is None:
            raise Unresolved(f"the integrand cannot be evaluated at {self.where(y)}")
        return values

    def rough(self, y: Ball) -> Vector | None:
        """The sizes of the components at y, to within a modest factor."""
        if self.innermost:

            def good(values: Vector) -> bool:
                return values[0].rel_accuracy_bits() > ROUGH_BITS and all(v.rel_accuracy_bits() > 0 for v in values)

            values = self._sharp(lambda: self.row(y), good, _PROBE_BITS)
            return None if values is None else [abs(value.mid()) for value in values]
        try:
            lines, slope = self.inner(y, glance=True)
            return [sum(column, ZERO) * slope for column in zip(*(line.estimate() for line in lines), strict=True)]
        except Unresolved:
            return None

    def estimate(self) -> Vector:
        """The sizes of the integrals of the components' absolute values."""
        centre, width, _, flanks = self.peak
        with working_bits(self.bits):
            values = self.rough((centre + (width * 0.40625).min((flanks[1] - centre) * 0.75)).mid())
            if values is None or not finite(values):
                raise Unresolved(f"the integrand cannot be evaluated at {self.where(centre)}")
            return [(value * width * 2.5).mid() for value in values]

    def where(self, y: Ball) -> str:
        point = [*self.outer, self.stage()[0].place(y)[0]]
        return ", ".join(
            f"{axis} = {short(value)}" for axis, value in zip(self.evaluator.cell.axes, point, strict=False)
        )

    def towards(self, side: int) -> Approach:
        cell = self.evaluator.cell
        if (cut := self.ends[side > 0]) is not None:
            cell = replace(cell, bounds=((sp.Float(short(cut), 4),) * 2,) * len(cell.axes))
        held = zip(cell.axes, (sp.Float(short(value), 4) for value in self.outer), strict=False)
        return Approach((Limit(cell, self.level, side),), tuple(held))

    def converges(self, side: int) -> bool:
        """Whether an exact argument shows that the integrals converge at this end. Raises if it shows they do not."""
        if not self.innermost or self.ends[side > 0] is not None:
            return self.innermost
        growths = self.evaluator.integrand.growths(self.evaluator.request.values, self.outer, side)
        for component, growth in enumerate(growths):
            if growth in (Growth.LEVEL, Growth.RISES):
                raise Diverges(self.towards(side), component, Certainty.PROVED)
        return Growth.UNKNOWN not in growths

    @property
    def limit(self) -> Ball:
        """How far out y may go. On an inner logarithmic axis a slope may be as small as an outer coordinate."""
        if self.linear or self.level:
            return arb(self.reach).exp()
        return arb(self.reach * (64 if self.innermost else 1))

    def separations(self, stride: float) -> list[Ball]:
        """Where to cut so that no piece hides a second peak, of the density or of its product with the observable."""

        def weighted(y: Ball) -> Ball | None:
            sizes = self.rough(y)
            return sizes[1].log().mid() if sizes and sizes[1] > 0 else None

        depth, reach = (
            2.31 * self.evaluator.request.digits + 25,
            self.limit if self.linear else arb(self.reach + self.extent),
        )
        with working_bits(self.bits + 4 * int(self.reach)):
            cuts = []
            if self.evaluator.integrand.uneven_density:
                (search := PeakSearch(self.height, reach, stride, depth)).explore(self.peak)
                cuts += search.cuts()
            if self.evaluator.integrand.uneven_observable:
                with suppress(NoPeak, Unresolved):  # left to the sweep, which knows how to report a divergence
                    first = find_peak(weighted, self.peak.centre, self.peak.width, reach)
                    (search := PeakSearch(weighted, reach, stride, depth)).explore(first)
                    apart = abs(first.centre - self.peak.centre) > 4 * self.peak.width.min(first.width)
                    cuts += [*search.cuts(), *[first.centre] * apart]
            places = [self.place(y)[0] for y in sorted(cuts)]
        return [place for k, place in enumerate(places) if place not in places[:k]]

    def _anchor(self, peak: Peak) -> Ball:
        """Where the nodes should be densest: the peak, or the edge of a long plateau that has only one."""
        if self.linear or peak.width < 16:
            return peak.centre
        edges = []
        for side, flank in zip((-1, 1), peak.flanks, strict=True):
            near, beyond = self.height(flank), self.height((flank + 3 * side).mid())
            if near is not None and (beyond is None or near - beyond > 1):
                edges.append(flank)
        return edges[0] if len(edges) == 1 else peak.centre

    def _find_peak(self) -> Peak:
        try:
            with working_bits(self.bits + 4 * int(self.reach)):
                peak = find_peak(self.height, *self.evaluator.guess(self.level, self.parent), self.limit)
                self.anchor = self._anchor(peak)
        except NoPeak as error:
            if self.converges(error.side):
                raise Unresolved(f"the integrand's peak lies too far out, as {self.towards(error.side)}") from None
            raise Diverges(self.towards(error.side), 0, Certainty.CHECKED) from None  # it is highest at the very end
        # The nodes, and the log-density, must be right to a small part of the width and of one nat.
        loss = max(log_size(peak.centre / peak.width), log_size(peak.height), log_size(ONE)) / math.log(2)
        self.bits += 32 * int(loss / 32 + 0.6)
        if self.parent:
            self.evaluator.remember(self.level, self.parent, peak)
        return peak


def outer_lines(integrand: Integrand, request: Request) -> list[Line]:
    return Line(Evaluator(integrand, request), []).pieces()
