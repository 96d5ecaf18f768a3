"""The driver of the tuned integrator: an iterated integral whose every line is centred and scaled anew.

One pass gives the mass and every observable. Centring each inner line at each outer node is what handles funnels and
strong correlation.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from flint import arb

from derive import limits
from derive.budget import Budget
from derive.evaluation.balls import ONE, ZERO, Ball, Vector, widen
from derive.failures import Unresolved
from derive.numerics.integrate.by_mpmath import by_mpmath
from derive.numerics.integrate.evaluator import Evaluator
from derive.numerics.integrate.far_ends import require_decay, require_no_blow_up
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.line import Line
from derive.numerics.integrate.trapezoid import Approximation, Centred, March, digits_above, halvings, loosened
from derive.numerics.interval import AxisRange
from derive.numerics.optimize.all_peaks import DEEP
from derive.numerics.optimize.peak import NoPeak, find_peak
from derive.precision import working_bits

_MAX_SPLITS, _MAX_HALVINGS, _MAX_NODES = 40, 11, 400_000  # of the outermost axis, and for any one line
_POWER_LAW, _FARTHEST = 7, 200  # in u: where an unmapped axis is stretched once more, and where any march gives up
_EXTRAPOLATION = 0.6  # halving the step doubles the digits, or nearly; an inner line counts on 1/0.6 times as many
_NEGLIGIBLE = -8  # nats below the allowed error
_PEAK_SEARCH = 40  # nodes: what it costs to centre a line
_GOLDEN = (math.sqrt(5) - 1) / 2


def integrate(integrands: Sequence[Integrand], request: Request) -> list[Ball]:
    """The sum of the integrals. Each radius covers step size, truncation and rounding."""
    driver, lines = _Driver(request), []
    evaluators = [Evaluator(integrand, request) for integrand in integrands]
    with working_bits(evaluators[0].bits):
        for evaluator in evaluators:
            whole = Line(evaluator, [])
            if evaluator.integrand.is_uneven and evaluator.dimension > 1:  # a funnel can lead where no ray goes
                require_no_blow_up(whole, inner_total)
            lines += whole.pieces()
        return driver.total(lines)


def inner_total(lines: list[Line]) -> list[Ball]:
    """The integral along the inner lines at one point of an outer one."""
    with working_bits(lines[0].bits):
        return _Driver(lines[0].evaluator.request).total(lines)


def _added(rows: Sequence[Vector]) -> list[Ball]:
    return list(rows[0]) if len(rows) == 1 else [sum(column, ZERO) for column in zip(*rows, strict=True)]


class _Driver:
    """Shares the error out among lines, replaces those that a rule cannot settle, and counts the work."""

    def __init__(self, request: Request) -> None:
        self.request, self.lines_done = request, 0
        self.steps: dict[tuple[Evaluator, int], tuple[float, float]] = {}  # the last spacing on an axis, and its digits
        self.budget = Budget(limits.QUADRATURE_WORK, Unresolved("the quadrature is past the limit on work"))
        self._nodes = defaultdict[Evaluator, Budget](
            lambda: Budget(request.most_nodes, Unresolved("the quadrature needs too many nodes"))
        )
        self._splits = defaultdict[Evaluator, Budget](
            lambda: Budget(_MAX_SPLITS, Unresolved("the integrand has too many separate peaks"))
        )

    def total(self, lines: list[Line], floor: Vector | None = None) -> list[Ball]:
        """`floor` is an absolute error that is good enough for each component."""
        level, estimates = lines[0].level, [line.estimate() for line in lines]
        tolerance = lines[0].evaluator.tolerances[level] / len(lines)
        allowed = [(size * tolerance).mid() for size in _added(estimates)]
        if floor is not None:
            allowed = [max(own, (given / len(lines)).mid()) for own, given in zip(allowed, floor, strict=True)]
        search = level == 0 or len(lines) > 1
        return _added([self._along(*pair, allowed, search) for pair in zip(lines, estimates, strict=True)])

    def _along(self, line: Line, sizes: Vector, allowed: list[Ball], search: bool) -> list[Ball]:
        with working_bits(line.bits):
            outcome = _LineIntegral(self, line, sizes, allowed, search).run()
        if outcome.instead:
            self._splits[line.evaluator].spend(line.level == 0)
            return _added([self._along(piece, piece.estimate(), allowed, True) for piece in outcome.instead])
        if outcome.spacing:
            self.steps[line.evaluator, line.level] = outcome.spacing
        if line.innermost and line.level:
            self.budget.spend((outcome.nodes + _PEAK_SEARCH) * line.evaluator.cost)
        self.lines_done += 1
        return outcome.values

    def counted(self, row: Callable[[Ball], Vector], line: Line, expected: float) -> Callable[[Ball], Vector]:
        """On the outermost axis, each node moves the progress bar, and the first few show if the work is too much."""
        nodes, evaluator, before = self._nodes[line.evaluator], line.evaluator, self.budget.spent
        first, own_cost, most = nodes.spent, evaluator.cost * line.innermost, limits.QUADRATURE_WORK

        def counting(u: Ball) -> Vector:
            done, spent = nodes.spent - first, self.budget.spent - before
            if done >= 3 and spent > most / 300 and (projected := spent * expected / done) > most:
                share = (most / projected / 2) ** (1 / (1.3 * evaluator.dimension + 0.5))
                reason = f"the quadrature would need {projected / most:.2g} times the limit on work"
                raise Unresolved(reason, int(self.request.digits * share))
            nodes.spend(1)
            self.budget.spend(own_cost)
            self.request.advance(1)
            return row(u)

        return counting


class _LineOutcome(NamedTuple):
    """The integrals, or other lines to integrate instead."""

    values: list[Ball]
    nodes: int = 0
    spacing: tuple[float, float] | None = None
    instead: Sequence[Line] = ()


class _LineIntegral:
    def __init__(self, driver: _Driver, line: Line, sizes: Vector, allowed: list[Ball], search: bool) -> None:
        """With `search`, it also looks for more weight beyond its last nodes."""
        self.driver, self.line, self.allowed, self.search = driver, line, allowed, search
        self.digits = digits_above(sizes, allowed)
        self.strict = line.level == 0 or line.evaluator.strict
        # A logarithmic map puts singularities at distance π, so a wider peak must not set a wider step.
        # Such a peak is a plateau, and the step stays even across it.
        scale = line.peak.width if line.linear else min(line.peak.width, ONE)
        self.breadth = max(2.0, 1.6 * max(self.digits, 1) ** 0.3) + min(float(line.peak.width / scale) - 1, 40)
        self.spread = (scale * self.breadth).mid()

    def run(self) -> _LineOutcome:
        line, driver, digits = self.line, self.driver, max(self.digits, 1.0)
        step = self._first_step(digits)
        row, sharp_row = (self.quick_row(), self.sharp_row) if line.innermost else (self.outer_row, self.outer_row)
        integrand = Centred(row if line.level else driver.counted(row, line, 5 / step), sharp_row, self.allowed)
        # The offset varies, so that a wrong extrapolation on the inner lines shows as noise on the outermost.
        offset = round((driver.lines_done + 1) * _GOLDEN % 1 * 1024) / 1024
        step, offset = (2 * step, 0.25) if driver.request.use_mpmath else (step, offset)
        right, left = marches = [March(integrand, step, offset, side) for side in (1, -1)]
        for march in marches:
            if instead := self._reach_end(march):
                return _LineOutcome([], instead=instead)
        integrand = loosened(integrand, marches, line.evaluator.tolerances[line.level] / 4)
        self.allowed[:] = integrand.allowed  # the other lines of the same total may be as loose
        if driver.request.use_mpmath:
            return _LineOutcome(by_mpmath(integrand, -left.reached, right.reached, digits, line.level == 0))
        return self._settled(halvings(integrand, left, right), digits)

    def _settled(self, rules: Iterator[Approximation], digits: float) -> _LineOutcome:
        """A strict rule must agree with the last to all the digits. Otherwise its error is extrapolated."""
        line, allowed, gained = self.line, self.allowed, list[float]()
        enough = digits if self.strict else max(_EXTRAPOLATION * digits, min(digits, 3))
        for rule in rules:
            gained.append(digits - digits_above(rule.gaps, allowed))
            if gained[-1] >= enough:
                errors = rule.gaps if gained[-1] >= digits else [limit / 2 for limit in allowed]
                values = [widen(v, e + a / 128) for v, e, a in zip(rule.values, errors, allowed, strict=True)]
                spacing = rule.step * self.breadth, min(max(gained[-1], 1), 2 * digits)
                return _LineOutcome(values, rule.nodes, spacing if self.digits > 4 else None)
            if len(gained) > 1 and not gained[-1] > 1.5 * gained[-2] > 3:  # a halving should double the digits
                evaluator = line.evaluator
                if cuts := line.narrow_places(evaluator.integrand.reserve()):
                    return _LineOutcome([], instead=line.cut(cuts))
                stalled = self.digits / 2 < gained[-1] < gained[-2] + 1.3  # which points to the inner integrals
                if stalled and line.level == 0 and not line.innermost and not evaluator.strict:
                    strict = Evaluator(evaluator.integrand, evaluator.request, strict=True)
                    return _LineOutcome([], instead=[Line(strict, [], line.ends)])
            if rule.nodes > _MAX_NODES or len(gained) > _MAX_HALVINGS:
                break
        reason = "the quadrature does not converge; the integrand may oscillate or be rough"
        raise Unresolved(reason, max(int(gained[-1]) - 2, 0))

    def _first_step(self, digits: float) -> float:
        """What a Gaussian would need, or on an inner line what its neighbour turned out to need."""
        wanted = digits if self.strict else max(_EXTRAPOLATION * digits, 3) * 1.1 + 0.5
        spacing = (0.7 if self.strict else 1.2) / math.sqrt(wanted)
        if self.digits < -2 and not self.search:  # negligible, unless the march finds otherwise
            spacing = 1.5
        elif not self.strict and (neighbour := self.driver.steps.get((self.line.evaluator, self.line.level))):
            spacing = min(1.2 * spacing, neighbour[0] * (neighbour[1] / wanted) ** 0.7)
        return math.floor(spacing / self.breadth * 2**20) / 2**20

    def _reach_end(self, march: March) -> list[Line]:
        """Returns the lines to take instead, if the march meets a power law or there is a peak beyond it."""
        line, least, searched = self.line, 1.0, not self.search
        most = _POWER_LAW if line.linear else min(max(2.0, self._distance_to(line.reach)), _FARTHEST)
        while True:
            if not march.run(least, most):
                if line.linear:
                    return [line.piece(AxisRange(None, None, (line.anchor, line.peak.width)))]
                if most == _FARTHEST:
                    raise Unresolved("the integrand's tail decays too slowly")
                require_decay(line, march.side, inner_total)
                most = _FARTHEST
            elif searched:
                return []
            else:
                (least, hidden), searched = self._beyond(march.reached, march.side), True
                if hidden is not None:
                    return line.cut([hidden])

    def _distance_to(self, y: float) -> float:
        return math.asinh(y / max(float(self.spread), 1e-300))

    def _beyond(self, distance: float, side: int) -> tuple[float, Ball | None]:
        """Probe the rest of the line: how far the march must go on, and the place of any peak between the probes."""
        line, probes, needed = self.line, [], 0.0
        end, stride = 70.0 if line.linear else self._distance_to(line.reach), 0.4 if line.innermost else 0.7
        while distance < end + stride:
            y = self.position(arb(side * distance))[0].mid()
            if (value := self.excess(y)) is None:
                break
            probes.append((y, value))
            needed = distance if value > _NEGLIGIBLE else needed
            if value < -DEEP:
                break
            distance, stride = distance + stride, stride * (1.25 if line.linear else 1)
        for (before, low), (y, value), (_, after) in zip(probes, probes[1:], probes[2:], strict=False):
            if low < value > after and value < _NEGLIGIBLE:
                with suppress(NoPeak):
                    hidden = find_peak(self.excess, y, abs(y - before) / 4, abs(probes[-1][0]) * 4 + 1)
                    if hidden.height > _NEGLIGIBLE and abs(hidden.centre - line.anchor) > abs(
                        probes[0][0] - line.anchor
                    ):
                        return needed, line.place(hidden.centre)[0]
        if len(probes) > 1 and probes[-1][1] > probes[-2][1] and not needed:
            require_decay(line, side, inner_total)
        return needed, None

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

    def excess(self, y: Ball) -> Ball | None:
        """The logarithm of the largest component near y, as a multiple of its allowed error."""
        if (sizes := self.line.rough(y)) is None:
            return None
        worst = max((size / limit).mid() for size, limit in zip(sizes, self.allowed, strict=True) if limit > 0)
        return (worst * (abs(y - self.line.anchor) + self.spread)).log().mid() if worst > 0 else None

    def outer_row(self, u: Ball) -> Vector:
        y, weight = self.position(u)
        lines, slope = self.line.inner(y.mid())
        weight *= slope
        return [weight * value for value in self.driver.total(lines, [limit / (weight * 32) for limit in self.allowed])]
