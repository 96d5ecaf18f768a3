"""One axis of an iterated integral, at fixed values of the axes outside it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from flint import arb

from derive.certainty import Certainty
from derive.evaluation.balls import MAX_BITS, ONE, ZERO, Ball, Vector, finite, log_size, rising_bits, short
from derive.failures import Diverges, Unresolved
from derive.numerics.interval import AxisRange
from derive.numerics.optimize.all_peaks import PeakSearch
from derive.numerics.optimize.peak import ABYSS, NoPeak, Peak, find_peak
from derive.numerics.tails.rays import SHARES, Growth, growth_at_stations
from derive.precision import current_bits, working_bits

if TYPE_CHECKING:
    from derive.numerics.integrate.iterated import Job

_PROBE_BITS = 8192  # for looking around, as opposed to summing
_ROUGH = 8  # bits
_INNER_NOISE = 2.0**-_ROUGH  # in the logarithm of an inner integral


class Line:
    """The integrand as a function of y, the coordinate that maps the whole line onto this piece of the axis."""

    def __init__(
        self, job: Job, outer: list[Ball], ends: AxisRange, extent: float = 0.0, parent: tuple[Line, Ball] | None = None
    ) -> None:
        """`ends` holds exact cuts; where one is None, the cell's own bound applies."""
        self.job, self.outer, self.ends, self.extent, self.parent = job, outer, ends, extent, parent
        self.level = len(outer)
        self.innermost = self.level == job.dimension - 1
        self.bits = job.bits
        self._stages: dict[int, tuple[AxisRange, Any, Any]] = {}
        self.linear = self.stage()[0].linear
        # Past this distance the tail has settled, whatever the data and the outer axes are.
        self.reach = max(job.reach, 8 * extent)
        if self.reach > max(job.reach * 16, _PROBE_BITS):
            raise Unresolved("the integrand falls too slowly along an outer axis to follow it with an inner one")
        self.peak = self._find_peak()

    def piece(self, ends: AxisRange) -> Line:
        return Line(self.job, self.outer, ends, self.extent)

    def cut(self, places: list[Ball]) -> list[Line]:
        if not places:
            return [self]
        return [self.piece(AxisRange(low, high)) for low, high in pairwise([self.ends.low, *places, self.ends.high])]

    def stage(self) -> tuple[AxisRange, Any, Any]:
        """The interval, and the log-density without and with the observables, at the precision in force."""
        bits = current_bits()
        if bits not in self._stages:
            low, high, _ = self.job.cell.interval(self.outer)
            cut_low, cut_high, stretch = self.ends
            interval = AxisRange(low if cut_low is None else cut_low, high if cut_high is None else cut_high, stretch)
            density, everything = self.job.functions(self.outer) if self.innermost else (None, None)
            self._stages[bits] = interval, density, everything
        return self._stages[bits]

    def place(self, y: Ball) -> tuple[Ball, Ball]:
        """An exact point, true to y even where it lies very near a bound, and the Jacobian."""
        for bits in rising_bits(max(self.bits, current_bits())):
            with working_bits(bits):
                point, slope = self.stage()[0].place(y.mid())
                if point.rad() <= slope * self.job.grain:
                    return point.mid(), slope
        raise Unresolved("the integrand has weight closer to a boundary than can be resolved")

    def inner(self, y: Ball, glance: bool = False) -> tuple[list[Line], Ball]:
        point, slope = self.place(y)
        extent = abs(log_size(abs(point) + 1)) if self.linear else abs(float(y))
        return self.job.lines([*self.outer, point], max(self.extent, extent), (self, y), glance), slope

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

        values = self._sharp(compute, lambda found: found[0].rad() < 2.0**-_ROUGH or found[0] < ABYSS, _PROBE_BITS)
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
                value.rad() <= limit or value.rel_accuracy_bits() > self.job.bits - 16
                for value, limit in zip(values, limits, strict=True)
            )

        if (values := self._sharp(compute, good, MAX_BITS // 2)) is None:
            raise Unresolved(f"the integrand cannot be evaluated at {self.where(y)}")
        return values

    def rough(self, y: Ball) -> Vector | None:
        """The sizes of the components at y, to within a modest factor."""
        if self.innermost:

            def good(values: Vector) -> bool:
                return values[0].rel_accuracy_bits() > _ROUGH and all(v.rel_accuracy_bits() > 0 for v in values)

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
        return ", ".join(f"{axis} = {short(value)}" for axis, value in zip(self.job.cell.axes, point, strict=False))

    def towards(self, side: int) -> str:
        cut, axes = self.ends[side > 0], self.job.cell.axes
        limit = self.job.cell.towards(self.level, side) if cut is None else f"{axes[self.level]} → {short(cut)}"
        return ", ".join([limit, *(f"{a} = {short(v)}" for a, v in zip(axes, self.outer, strict=False))])

    def converges(self, side: int) -> bool:
        """Whether an exact argument shows that the integrals converge at this end. Raises if it shows they do not."""
        if not self.innermost or self.ends[side > 0] is not None:
            return self.innermost
        growths = self.job.integrand.growths(self.job.request.values, self.outer, side)
        for component, growth in enumerate(growths):
            if growth in (Growth.LEVEL, Growth.RISES):
                raise Diverges(self.towards(side), component, Certainty.PROVED)
        return Growth.UNKNOWN not in growths

    def far_sizes(
        self, side: int, reach: float, precisely: bool = True, shares: Sequence[float] = SHARES
    ) -> list[list[Ball]] | None:
        """Each log-component, per unit of log-distance, at doubling distances up to the reach."""
        found = []
        for distance in (reach * share for share in shares):
            y = (side * arb(distance).exp() if self.linear else arb(side * distance)).mid()
            if (values := self.rough(y)) is None:
                return None
            if (
                precisely and not self.innermost
            ):  # Laplace's approximation is too noisy to tell a level tail from a falling one
                lines, slope = self.inner(y)
                totals = [abs(total.mid()) * slope for total in self.job.total(lines)]
                values = [size if total < size / 64 else total for total, size in zip(totals, values, strict=True)]
            found.append([value.log() + distance * self.linear for value in values])
        return found

    def _matters(self, size: Ball, component: int) -> bool:
        """Whether a far log-size would show in the digits asked for. Only such a value is a witness of divergence."""
        return bool(size > (self.estimate()[component] * self.job.tolerances[self.level]).log())

    def require_no_blow_up(self) -> None:
        """A quick look at both ends, for an integrand that rises far above its peak."""
        for side in (-1, 1):
            sizes = self.far_sizes(side, self.reach / 4, precisely=False)
            for component, column in enumerate(zip(*sizes or (), strict=True)):
                if column[-1] > column[-2] > self.estimate()[component].log():
                    self.require_decay(side)

    def require_decay(self, side: int) -> None:
        if self.converges(side):
            return
        distance = self.reach + 8 * abs(float(self.peak.centre)) * (not self.linear)
        sizes = self.far_sizes(side, distance) or self.far_sizes(side, self.reach / 4, precisely=False)
        for component, column in enumerate(zip(*sizes or (), strict=True)):
            if not column[-1].is_finite():  # it has fallen to zero
                continue
            per_log = [size + math.log(share) for size, share in zip(column, SHARES, strict=True)]
            growth = growth_at_stations(per_log, self.job.noise if self.innermost else _INNER_NOISE)
            if growth in (Growth.LEVEL, Growth.RISES) and self._matters(column[-1], component):
                raise Diverges(self.towards(side), component, Certainty.CHECKED)
            if growth is not Growth.FALLS:
                raise Unresolved(f"cannot tell whether the integral converges as {self.towards(side)}")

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

        depth, reach = 2.31 * self.job.request.digits + 25, self.limit if self.linear else arb(self.reach + self.extent)
        with working_bits(self.bits + 4 * int(self.reach)):
            cuts = []
            if self.job.integrand.uneven_density:
                (search := PeakSearch(self.height, reach, stride, depth)).explore(self.peak)
                cuts += search.cuts()
            if self.job.integrand.uneven_observable:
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
        guess, width = self.job.guess(self)
        try:
            with working_bits(self.bits + 4 * int(self.reach)):
                peak = find_peak(self.height, guess, width, self.limit)
                self.anchor = self._anchor(peak)
        except NoPeak as error:
            if self.converges(error.side):
                raise Unresolved(f"the integrand's peak lies too far out, as {self.towards(error.side)}") from None
            raise Diverges(self.towards(error.side), 0, Certainty.CHECKED) from None  # it is highest at the very end
        # The nodes, and the log-density, must be right to a small part of the width and of one nat.
        loss = max(log_size(peak.centre / peak.width), log_size(peak.height), log_size(ONE)) / math.log(2)
        self.bits += 32 * int(loss / 32 + 0.6)
        self.job.remember(self, peak)
        return peak
