"""The integral along one line of the tuned integrator: its nodes, its tails, and when to cut it anew."""

import math
import time
from collections.abc import Callable

from flint import arb

from derive import limits
from derive.evaluation.balls import ONE, ZERO, Ball, Vector
from derive.failures import Unresolved
from derive.numerics.integrate.line import Line
from derive.numerics.integrate.trapezoid import EXTRAPOLATION, Centred, by_mpmath, digits_above, trapezoid
from derive.numerics.interval import AxisRange
from derive.numerics.optimize.all_peaks import DEEP
from derive.numerics.optimize.peak import NoPeak, find_peak
from derive.precision import working_bits

_MAX_SPLITS = 40
_GOLDEN = (math.sqrt(5) - 1) / 2


def total_along(lines: list[Line], floor: Vector | None) -> list[Ball]:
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
            raise _Replace(line.cut(cuts))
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
        values = total_along(lines, [limit / (weight * 32) for limit in self.allowed])
        return [weight * value for value in values]

    def counted(self, row: Callable[[Ball], Vector]) -> Callable[[Ball], Vector]:
        """On the outermost axis, each node moves the progress bar and is timed."""

        def counting(u: Ball) -> Vector:
            self.job.nodes += 1
            if self.job.nodes > self.job.request.most_nodes:
                raise Unresolved("the quadrature needs too many nodes")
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
            raise _Replace([line.piece(AxisRange(None, None, stretch))])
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
                    raise _Replace(line.cut([line.place(hidden.centre)[0]]))
        if len(probes) > 1 and probes[-1][1] > probes[-2][1] and not needed:
            line.require_decay(side)
        return needed if needed > abs(u) else 0.0
