"""One integral over up to six axes, in double precision, on a lattice around the mode.

Two interleaved lattices at each of a falling sequence of steps give the error estimate.
"""

from collections.abc import Sequence

import numpy as np
from flint import arb

from derive.evaluation.balls import ZERO, Ball, Vector, square
from derive.evaluation.on_arrays import Array, double, vectorised
from derive.evaluation.on_balls import Bound
from derive.failures import Unresolved
from derive.numerics.chart import chart_of
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.lattice import in_blocks
from derive.numerics.optimize.all_peaks import PeakSearch
from derive.numerics.optimize.minimise import Objective, Status, jet_of, minimise
from derive.numerics.optimize.peak import Peak
from derive.precision import working_bits
from derive.symbolic.averages import Expectation
from derive.symbolic.shared_parts import holds, substitute

_BITS = 256
_FAINT = 20  # nats below the digits asked for: there an observable that has no value is left out
_AVERAGED_REACH = 30  # in the chart, past the mode: further out, an expectation in the density is dear at every point
_AVERAGED_VALUES = 60  # of such a density, for one climb
_BULK = 0.75  # of the lattice's radius


def integrate_on_lattice(integrands: Sequence[Integrand], request: Request, budget: int) -> list[Ball]:
    """As accurate as asked, or as `budget` nodes allow: the radii say which."""
    with working_bits(_BITS), np.errstate(all="ignore"):
        parts = [_Integral(integrand, request).integrate(budget // len(integrands)) for integrand in integrands]
        return [sum(column, ZERO) for column in zip(*parts, strict=True)]


class _Integral:
    def __init__(self, integrand: Integrand, request: Request) -> None:
        self.request, self.size = request, len(integrand.cell.axes)
        self.chart = chart_of(integrand.cell.axes, integrand.cell.bounds)
        ys, axes, volume = self.chart.y, self.chart.axes, self.chart.log_volume
        density, *observables = substitute([integrand.log_density, *integrand.observables], axes)
        expressions = (density + volume, *observables)
        objective = Objective(ys, integrand.parameters, jet_of(-expressions[0], ys), ())
        descent = minimise(objective, request.values, [arb(0.125 + k / 64) for k in range(self.size)], request.reach)
        if descent.status is not Status.MINIMUM:
            raise Unresolved("the posterior has no mode to centre a lattice on")
        height, *jet = objective.bind(objective.jet, request.values).filled(*descent.point)
        self.height, self.mode = -height.mid(), np.array([float(y) for y in descent.point])
        try:
            self.axes = np.linalg.cholesky(np.linalg.inv(np.array(square([float(v) for v in jet[self.size :]]))))
        except np.linalg.LinAlgError:
            raise Unresolved("the posterior is too ill-conditioned for double precision") from None
        self.function = vectorised(integrand.parameters, ys, expressions)(*map(double, request.values))
        self.rounding = self._rounding(Bound(expressions, ys, integrand.parameters, request.values))
        self._require_smooth(integrand, Bound([*axes.values()], ys))
        if integrand.is_uneven:
            self._require_one_peak(integrand, objective)

    def _require_one_peak(self, integrand: Integrand, objective: Objective) -> None:
        """Survey each axis through the mode, and climb from far out and from the landmark."""
        several = Unresolved("the posterior has several peaks, and the lattice for more than three axes follows one")
        value, mode = objective.bind(objective.jet[:1], self.request.values).plain, list(map(arb, self.mode))
        averaged, starts = holds(Expectation, integrand.log_density), []
        spreads = np.sqrt((self.axes**2).sum(axis=1))
        reaches, most = np.full(self.size, 1e30), np.inf
        if averaged:  # an axis with no bounds is in the data's units, and not on a logarithmic scale
            free = np.array([bounds == (None, None) for bounds in integrand.cell.bounds])
            reaches, most = np.abs(self.mode) + _AVERAGED_REACH * (1 + free * spreads), _AVERAGED_VALUES
        for k, spread in enumerate(spreads):

            def height(y: Ball, k: int = k) -> Ball | None:
                (found,) = value(*mode[:k], y, *mode[k + 1 :])
                return -found.mid() if found.rad() < 0.01 else None

            search = PeakSearch(height, arb(reaches[k]), 0.2, 60)
            search.explore(Peak(mode[k], arb(spread), self.height, (mode[k], mode[k])))
            if search.cuts():
                raise several
            starts += [
                [*mode[:k], mode[k] + far * spread, *mode[k + 1 :]] for far in (-6, 6, *(-40, 40) * (not averaged))
            ]
        if (landmark := self.request.landmark) is not None:
            there = Bound(self.chart.inverse, list(landmark)).plain(*landmark.values())
            starts.append([y.mid() for y in there])
        for start in (start for start in starts if (np.abs(list(map(float, start))) < reaches).all()):
            try:
                end, there, lowest = minimise(objective, self.request.values, start, self.request.reach, most)
            except Unresolved:
                continue
            distance = np.abs(np.linalg.solve(self.axes, np.array([float(y) for y in there]) - self.mode)).max()
            if end is Status.MINIMUM and distance > 2 and -lowest > self.height - 60:
                raise several

    def _rounding(self, exact: Bound) -> Array:
        """The errors of the log-density and of each observable, measured against Arb at a few points."""
        points = self.mode + np.random.default_rng(0).normal(size=(12, self.size)) @ self.axes.T * 1.5
        true = np.array(
            [[float(v - self.height * (k == 0)) for k, v in enumerate(exact.filled(*map(arb, y)))] for y in points]
        )
        found = np.array(np.broadcast_arrays(*self.function(*points.T))).T
        found[:, 0] -= float(self.height)
        errors = 4 * np.abs(found - true).max(axis=0)
        errors[0] += 1e-14 + np.abs(np.linalg.solve(self.axes, np.diag(np.spacing(self.mode)))).sum()
        if not errors[0] < 0.1 or not np.isfinite(errors).all():
            raise Unresolved("double precision is too coarse for this posterior")
        return errors

    def _require_smooth(self, integrand: Integrand, chart: Bound) -> None:
        def at(y: Array) -> Vector:
            return chart.plain(*map(arb, y))

        centre, spread = at(self.mode), np.sqrt((self.axes**2).sum(axis=1))
        for level, position, width in integrand.features:
            place, length = Bound(
                [position, width.xreplace({integrand.cell.axes[level]: position})], integrand.cell.axes
            ).plain(*centre)
            scale = abs(at(self.mode + spread * (np.arange(self.size) == level))[level] - centre[level])
            if place.is_finite() and not length > scale / 2:
                raise Unresolved("the prior has a feature too narrow for the lattice that more than three axes need")

    def sums(self, radius: float, step: float, shift: Array) -> tuple[Array, Array, Array, int]:
        """Those of `Lattice.sums`, and the nodes used."""
        totals, count = np.zeros((3, len(self.rounding))), 0
        for block in in_blocks(radius, step, shift):
            values = np.array(np.broadcast_arrays(*self.function(*(self.mode[:, None] + self.axes @ block.nodes))))
            faint = values[0] < float(self.height) - 2.31 * self.request.digits - _FAINT
            values[1:, faint] = np.where(np.isnan(values[1:, faint]), 0, values[1:, faint])
            broken = ~(values[0] < np.inf) | ~np.isfinite(values[1:]).all(axis=0)
            if (block.radii[broken] < _BULK * radius).any():
                raise Unresolved("double precision overflows inside the posterior's bulk")
            values[0] = np.maximum(values[0], float(self.height) - 1000)  # a density of 0 is no overflow
            totals += block.sums(values, float(self.height))
            count += len(block.weights)
            self.request.advance(len(block.weights))
        return totals[0], totals[1], totals[2], count

    def integrate(self, budget: int) -> list[Ball]:
        tolerance, radius, step = 10.0**-self.request.digits, 5.0, 1.6
        shift = np.random.default_rng(1).uniform(size=self.size)
        previous, errors, values = None, None, np.zeros(0)
        while True:
            (first, sizes, rim, count), (second, *_) = (self.sums(radius, step, shift + half) for half in (0, 0.5))
            values = (first + second) / 2
            noise = self.rounding[0] * sizes + self.rounding * sizes[0]
            step_error = (
                np.abs(first - second)
                if previous is None
                else np.maximum(np.abs(first - second), np.abs(values - previous))
            )
            errors = step_error + 4 * rim + noise if previous is not None else None
            budget, previous = budget - 2 * count, values
            if errors is not None and (errors <= np.maximum(tolerance * sizes, 2 * noise)).all():
                break
            wider = radius + (0.75 if (16 * rim / sizes).max() > (step_error / sizes).max() ** 1.4 else 0)
            finer = step * (0.8 if self.size > 4 else 0.75)
            if errors is not None and 2 * count * (wider / radius * step / finer) ** self.size > budget:
                break
            radius, step = wider, finer
        if not (rim < 0.01 * sizes).all():
            raise Unresolved("the posterior's tails are too heavy for the lattice that more than three axes need")
        unit = self.height.exp() * float(np.prod(np.diag(self.axes)))
        return [arb(float(value), float(error)) * unit for value, error in zip(values, errors, strict=True)]
