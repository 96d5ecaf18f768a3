"""The peaks of a likelihood that is not concave, with no start from the user and at any scale of the data.

Many descents run at once in double precision, from a grid that the data set. Their best ends are then settled on balls.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from derive.evaluation.balls import Ball, Vector, accurate, finite, pivots, resolved, sharpen, square
from derive.evaluation.on_arrays import Array, double, on_arrays
from derive.evaluation.on_balls import ball, lambdify
from derive.failures import Unresolved
from derive.models.likelihood import Likelihood, Located, Place
from derive.numerics.averages.over_rows import Rows
from derive.numerics.cells import Approach, Cell, Limit
from derive.numerics.chart import chart_of
from derive.numerics.optimize.minimise import Outcome, Status, jet_of, minimise
from derive.numerics.optimize.newton import converge, refine_root
from derive.numerics.optimize.on_arrays import Minimiser
from derive.precision import current_bits, roughly, working_bits
from derive.symbolic.shared_parts import substitute

Summaries = Sequence[sp.Expr | Ball]
_GRID = 1_500  # points
_STEPS = 40  # of a descent; one that has not settled by then is running off
_SETTLED = 1e-9  # the decrement at which a descent in doubles ends
_SAME = 1e-6  # descents that end this near in value have found one peak, or mirror images of it
_MOST_ESCAPES = 3  # descents that are followed out of the domain
_ROW_BITS = 96  # where each value passes over the observations
_RAN_OFF = 8  # in the chart: the distance that shows along which axis a descent left


class _End(NamedTuple):
    value: float
    y: Array
    settled: bool
    chart: "_Charted"


class _Charted:
    """Minus the mean log-likelihood on one cell, in coordinates that cover it with the whole space."""

    def __init__(self, likelihood: Likelihood, cell: Cell) -> None:
        self.likelihood, self.cell, self.chart = likelihood, cell, chart_of(cell.axes, cell.bounds)
        self._jet = jet_of(substitute(likelihood.objective.jet[:1], self.chart.axes)[0], self.chart.y)
        self.theta = lambdify(self.chart.y, [self.chart.axes[axis] for axis in likelihood.theta])
        self.slopes = lambdify((*likelihood.mean, *self.chart.y), self._jet[1 : 1 + len(cell.axes)])
        self.y = lambdify(likelihood.theta, self.chart.inverse)

    def _on_arrays(self, expressions: Sequence[sp.Expr], data: Sequence[Any]) -> Any:
        return partial(on_arrays((*self.likelihood.mean, *self.chart.y), expressions), *data)

    def _candidates(self, places: Array, scales: Array) -> Iterator[Array]:
        """A parameter may be a pure number, a location, a scale or a rate, of x or of its logarithm."""
        size = len(self.cell.axes)
        plain = np.sinh(np.linspace(-3, 3, {1: 61, 2: 9}.get(size, 5))) / (1 if size == 1 else 2.5) + 0.1
        logs = np.log(scales)
        for low, high in self.cell.bounds:
            if low is None and high is None:
                spaced = places if size <= 2 else np.quantile(places, [0.1, 0.3, 0.5, 0.7, 0.9])
                yield np.unique([*plain, *spaced, *logs[:1], *-logs[:1], *(1 / scales[:1]), *(-1 / scales[:1])])
            else:
                yield np.unique([*plain, *logs, *-logs] if low is None or high is None else plain)

    def _starts(self, data: Sequence[Any], places: Array, scales: Array) -> Array:
        """For each candidate on each axis, the best point of the grid that has it."""
        axes = list(self._candidates(places, scales))
        if prod(map(len, axes)) <= _GRID:
            chosen = np.array(list(product(*(range(len(axis)) for axis in axes)))).T
        else:
            chosen = np.random.default_rng(0).integers(
                0, [[len(axis)] for axis in axes], (len(axes), _GRID * len(axes) // 2)
            )
        grid = np.array([axis[row] for axis, row in zip(axes, chosen, strict=True)])
        (values,) = self._on_arrays(self._jet[:1], data)(*grid)
        order = np.argsort(values)[: np.isfinite(values).sum() + np.isneginf(values).sum()]
        return grid[
            :, np.unique(np.concatenate([order[np.unique(row[order], return_index=True)[1]] for row in chosen]))
        ]

    def ends(self, data: Sequence[Any], places: Array, scales: Array) -> list[_End]:
        starts = self._starts(data, places, scales)
        minimiser = Minimiser(self.chart.y, (), self._jet, evaluate=self._on_arrays(self._jet, data))
        ends, _, settled = minimiser.descend(starts, np.empty((0, starts.shape[1])), _SETTLED, _STEPS)
        (values,) = self._on_arrays(self._jet[:1], data)(*ends)
        return [_End(*end, self) for end in zip(values, ends.T, settled, strict=True) if np.isfinite(end[0])]


def _is_beyond(end: _End, escapes: Sequence[_End]) -> bool:
    """Whether it is one more false peak, out on a plateau where others turned out to be only the noise of doubles."""
    return any(abs(end.value - other.value) < 100 * _SAME for other in escapes)


class PeakFinder:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.objective = likelihood, likelihood.objective

    @cached_property
    def _charts(self) -> list[_Charted]:
        return [_Charted(self.likelihood, cell) for cell in self.likelihood.model.natural.cells]

    def highest(self, mean: Summaries, reach: int) -> Located:
        with (
            working_bits(reach + 192 if self.likelihood.has_mean else _ROW_BITS),
            roughly(not self.likelihood.has_mean),
        ):
            peaks, escapes = self._explore(mean, reach)
            return self._verdict(peaks, escapes, mean)

    def _ends(self, mean: Summaries) -> list[_End]:
        data = [x.thinned() if isinstance(x, Rows) else double(x) for x in mean]
        places = np.concatenate([x.values if isinstance(x, Rows) else [x] for x in data])
        low, middle, high = np.quantile(places, [0.25, 0.5, 0.75])
        scales = np.array([abs(middle), high - low, np.abs(places).max()])
        scales = scales[(scales > 0) & np.isfinite(scales)]
        with suppress(Unresolved), np.errstate(all="ignore"):  # some functions have no version on arrays
            return sorted((e for c in self._charts for e in c.ends(data, places, scales)), key=lambda end: end.value)
        return []

    def _explore(self, mean: Summaries, reach: int) -> tuple[list[Outcome], list[tuple[Outcome, _End]]]:
        """The peaks, and the descents that leave the domain although they may be higher than every peak."""
        ends = self._ends(mean) or [
            _End(0.0, np.full(len(chart.cell.axes), y), False, chart) for chart in self._charts for y in (0.1, -2, 2)
        ]
        tried, lost = list[_End](), list[_End]()
        peaks, escapes = list[Outcome](), list[tuple[Outcome, _End]]()
        for end in sorted(ends, key=lambda end: not end.settled):
            enough = len(escapes) + len(lost) >= _MOST_ESCAPES and (
                not end.settled or _is_beyond(end, [*lost, *(e for _, e in escapes)])
            )
            if enough or self._is_known(end, tried) or (not end.settled and self._is_beaten(end, tried)):
                continue
            try:
                outcome = self._settle(end, mean, reach)
            except Unresolved:
                lost.append(end)
                continue
            tried.append(end._replace(settled=outcome.status is Status.MINIMUM and end.settled))
            if outcome.status is not Status.MINIMUM:
                escapes.append((outcome, end))
            elif not any(self._is_same(outcome.point, peak.point, mean) for peak in peaks):
                peaks.append(outcome)
        peaks.sort(key=lambda peak: peak.value.mid())
        for end in () if escapes and not peaks else lost:
            point = [x.mid() for x in end.chart.theta(*map(arb, end.y))]
            if not peaks or self._value(point, mean) < peaks[0].value:
                where = self.likelihood.geometry.wording.point(point)
                raise Unresolved(f"the search for the likelihood's maximum leads to {where}, and does not settle there")
        return peaks, escapes

    def _value(self, point: Vector, mean: Summaries) -> Ball:
        value = self.objective.bind(self.objective.jet[:1], mean).filled
        return sharpen(partial(value, *point), resolved(32, 32), 4096)[0]

    def _is_unbounded(self, escape: Outcome, end: _End, mean: Summaries) -> bool:
        """Towards a wall where the likelihood has a limit, its slope in the chart dies out."""
        if escape.status not in (Status.SINKS, Status.PLUNGES):
            return False
        y = [value.mid() for value in sharpen(partial(end.chart.y, *escape.point), finite, 4096)]
        slopes = sharpen(partial(end.chart.slopes, *map(ball, mean), *y), resolved(8, 32), 4096)
        return any(abs(slope) * (abs(at) + 1) > _SAME for slope, at in zip(slopes, y, strict=True))

    @staticmethod
    def _is_known(end: _End, tried: Sequence[_End]) -> bool:
        return any(
            abs(end.value - old.value) < _SAME and np.allclose(end.y, old.y, rtol=1e-2, atol=1e-2) for old in tried
        )

    @staticmethod
    def _is_beaten(end: _End, tried: Sequence[_End]) -> bool:
        return any(old.settled and old.value < end.value + _SAME for old in tried)

    def _is_same(self, first: Vector, second: Vector, mean: Summaries) -> bool:
        """Whether they are within a small part of one observation's standard error."""
        hessian = square(self.objective.bind(self.objective.jet[1:], mean).filled(*first)[len(first) :])
        gaps = [a - b for a, b in zip(first, second, strict=True)]
        return bool(
            sum(a * h * b for a, row in zip(gaps, hessian, strict=True) for b, h in zip(gaps, row, strict=True)) < _SAME
        )

    def _settle(self, end: _End, mean: Summaries, reach: int) -> Outcome:
        """Newton's method alone is the cheaper way from a peak that doubles found, unless that was their noise."""
        start, system = [x.mid() for x in end.chart.theta(*map(arb, end.y))], self.objective.stationarity(mean)
        root = converge(system, start) if end.settled else None
        if root is None or not self._is_peak(root, mean):
            if (outcome := minimise(self.objective, mean, start, reach)).status is not Status.MINIMUM:
                return outcome
            root = refine_root(system, outcome.point, current_bits())
        point = [x.mid() for x in root]
        return Outcome(Status.MINIMUM, point, self._value(point, mean))

    def _is_peak(self, root: Vector, mean: Summaries) -> bool:
        if self.likelihood.model.natural.side(root) <= 0:
            return False
        found = pivots(square(self.objective.bind(self.objective.jet[1:], mean).plain(*root)[len(root) :]))
        return found[-1] > 0 and accurate(8)(found)

    def _verdict(self, peaks: list[Outcome], escapes: list[tuple[Outcome, _End]], mean: Summaries) -> Located:
        wording, remark = self.likelihood.geometry.wording, ""
        for escape, end in sorted(escapes, key=lambda pair: pair[0].value.mid()):
            unbounded, where = self._is_unbounded(escape, end, mean), self._way_out(escape, end, peaks)
            if peaks and not escape.value < peaks[0].value:
                continue
            if peaks and unbounded and isinstance(mean[0], Rows):  # a spike on single observations (Smith 1985)
                remark = f"This is the highest peak of the likelihood, which is also unbounded as {where}."
                continue
            how = "is unbounded" if unbounded else "keeps rising"
            return Located(Place.NO_PEAK, escape.point, [peak.point for peak in peaks], f"it {how} as {where}")
        best, *others = peaks
        slack = (1 + abs(best.value)) * arb(2) ** (-current_bits() // 2)
        if others and not others[0].value > best.value + slack:
            places = " and at ".join(wording.point(peak.point) for peak in peaks[:2])
            return Located(Place.NO_PEAK, best.point, [peak.point for peak in peaks], f"it is equally high at {places}")
        return Located(Place.INTERIOR, best.point, [peak.point for peak in others], remark)

    def _way_out(self, escape: Outcome, end: _End, peaks: Sequence[Outcome]) -> str:
        cell, far = end.chart.cell, [float(y) for y in sharpen(partial(end.chart.y, *escape.point), finite, 4096)]
        moves = [
            np.arcsinh(y) - np.arcsinh(start) if bounds == (None, None) else y
            for y, start, bounds in zip(far, end.y, cell.bounds, strict=True)
        ]
        least = max(max(map(abs, moves)) / 2, _RAN_OFF)
        limits = tuple(Limit(cell, k, 1 if move > 0 else -1) for k, move in enumerate(moves) if abs(move) >= least)
        wording = self.likelihood.geometry.wording
        return (
            wording.approach(Approach(limits)) if limits else f"the parameters approach {wording.point(escape.point)}"
        )
