"""The peaks of a likelihood that is not concave, with no start from the user and at any scale of the data.

The best ends of a survey in double precision are settled on balls.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from flint import arb

from derive.evaluation.balls import Ball, Vector, accurate, pivots, resolved, sharpen, square
from derive.failures import Unresolved
from derive.models.likelihood import Likelihood, Located, Place
from derive.models.survey import SAME, Charted, End, Summaries, survey
from derive.numerics.cells import Approach, Limit
from derive.numerics.optimize.minimise import Outcome, Status, minimise
from derive.numerics.optimize.newton import converge, refine_root
from derive.precision import current_bits, roughly, working_bits

_MOST_ESCAPES = 3  # descents that are followed out of the domain
_ROW_BITS = 96  # where each value passes over the observations
_RAN_OFF = 8  # in the chart: the distance that shows along which axis a descent left
_MOST_VALUES = 600  # of the likelihood, for one descent
_FURTHER = 16  # times the reach, for a likelihood that has no peak within it and still rises
_STEEP = 8  # nats for each observation: a smaller gain so far out may only be the flank of a peak


class _Escape(NamedTuple):
    """A descent that leaves the domain."""

    value: Ball
    y: Vector
    start: End
    unbounded: bool

    @property
    def point(self) -> list[Ball]:
        return self.start.chart.theta(self.y)


def _is_beyond(end: End, escapes: Sequence[End]) -> bool:
    """Whether it is one more false peak, out on a plateau where others turned out to be only the noise of doubles."""
    return any(abs(end.value - other.value) < 100 * SAME for other in escapes)


class PeakFinder:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.objective = likelihood, likelihood.objective

    @cached_property
    def _charts(self) -> list[Charted]:
        return [Charted(self.likelihood, cell) for cell in self.likelihood.model.natural.cells]

    def highest(self, mean: Summaries, reach: int) -> Located:
        with (
            working_bits(reach + 192 if self.likelihood.has_mean else _ROW_BITS),
            roughly(not self.likelihood.has_mean),
        ):
            peaks, escapes = self._explore(mean, reach)
            return self._verdict(peaks, escapes, mean)

    def _explore(self, mean: Summaries, reach: int) -> tuple[list[Outcome], list[_Escape]]:
        """The peaks, and the descents that leave the domain although they may be higher than every peak."""
        fallback = [(chart, np.full(len(chart.cell.axes), y)) for chart in self._charts for y in (0.1, -2.0, 2.0)]
        ends = survey(self._charts, mean) or [End(0.0, y, False, chart, y) for chart, y in fallback]
        tried, lost, peaks, escapes = list[End](), list[End](), list[Outcome](), list[_Escape]()
        for end in sorted(ends, key=lambda end: not end.settled):
            failed = [*lost, *(escape.start for escape in escapes)]
            enough = len(failed) >= _MOST_ESCAPES and (not end.settled or _is_beyond(end, failed))
            if enough or self._is_known(end, tried) or (not end.settled and self._is_beaten(end, tried)):
                continue
            try:
                found = self._settle(end, mean, reach, persists=not peaks and not self.likelihood.has_mean)
            except Unresolved:
                lost.append(end)
                continue
            if isinstance(found, _Escape):
                escapes.append(found)
            elif not any(self._is_same(found.point, peak.point, mean) for peak in peaks):
                peaks.append(found)
            tried.append(end._replace(settled=isinstance(found, Outcome)))
        peaks.sort(key=lambda peak: peak.value.mid())
        for end in lost:
            point = end.chart.theta(end.y)
            values = [*(peak.value for peak in peaks), *(escape.value for escape in escapes)]
            if not any(value < self._value(point, mean) + SAME for value in values):
                where = self.likelihood.geometry.wording.point(point)
                raise Unresolved(f"the search for the likelihood's maximum leads to {where}, and does not settle there")
        return peaks, escapes

    def _value(self, point: Vector, mean: Summaries) -> Ball:
        value = self.objective.bind(self.objective.jet[:1], mean).filled
        return sharpen(partial(value, *point), resolved(32, 32), 4096)[0]

    @staticmethod
    def _is_known(end: End, tried: Sequence[End]) -> bool:
        return any(
            abs(end.value - old.value) < SAME and np.allclose(end.y, old.y, rtol=1e-2, atol=1e-2) for old in tried
        )

    @staticmethod
    def _is_beaten(end: End, tried: Sequence[End]) -> bool:
        return any(old.settled and old.value < end.value + SAME for old in tried)

    def _is_same(self, first: Vector, second: Vector, mean: Summaries) -> bool:
        """Whether they are within a small part of one observation's standard error."""
        hessian = square(self.objective.bind(self.objective.jet[1:], mean).filled(*first)[len(first) :])
        gaps = [a - b for a, b in zip(first, second, strict=True)]
        return bool(
            sum(a * h * b for a, row in zip(gaps, hessian, strict=True) for b, h in zip(gaps, row, strict=True)) < SAME
        )

    def _settle(self, end: End, mean: Summaries, reach: int, persists: bool) -> Outcome | _Escape:
        """Newton's method alone is the cheaper way from a peak that doubles found, unless that was their noise."""
        system = self.objective.stationarity(mean)
        root = converge(system, end.chart.theta(end.y)) if end.settled else None
        if root is None or not self._is_peak(root, mean):
            if isinstance(found := self._descend(end, mean, reach, persists), _Escape):
                return found
            root = refine_root(system, found, current_bits())
        point = [x.mid() for x in root]
        return Outcome(Status.MINIMUM, point, self._value(point, mean))

    def _descend(self, end: End, mean: Summaries, reach: int, persists: bool) -> Vector | _Escape:
        """In the chart, where ridges such as a = exp(−bx) are far straighter."""
        objective, start = end.chart.objective, end.y
        if not (before := self._value(end.chart.theta(start), mean)) < end.value + 1:  # only rounding led it there
            before = self._value(end.chart.theta(start := end.origin), mean)
        status, y, value = minimise(objective, mean, list(map(arb, start)), reach, _MOST_VALUES)
        if status in (Status.SINKS, Status.PLUNGES) and persists and not value < before - _STEEP:
            status, y, value = minimise(objective, mean, y, _FURTHER * reach, _MOST_VALUES)
            if status is Status.SINKS and not value < before - _STEEP:
                raise Unresolved("the likelihood still rises, but slowly")
        if status is Status.MINIMUM:
            return end.chart.theta(y)
        return _Escape(value, y, end, status in (Status.SINKS, Status.PLUNGES))

    def _is_peak(self, root: Vector, mean: Summaries) -> bool:
        if self.likelihood.model.natural.side(root) <= 0:
            return False
        found = pivots(square(self.objective.bind(self.objective.jet[1:], mean).plain(*root)[len(root) :]))
        return found[-1] > 0 and accurate(8)(found)

    def _verdict(self, peaks: list[Outcome], escapes: list[_Escape], mean: Summaries) -> Located:
        wording, remark = self.likelihood.geometry.wording, ""
        for escape in sorted(escapes, key=lambda escape: escape.value.mid()):
            if peaks and not escape.value < peaks[0].value:
                continue
            limits = self._ways_out(escape, mean)
            where = wording.approach(Approach(limits))
            if peaks and escape.unbounded and not self.likelihood.has_mean:  # a spike on single rows (Smith 1985)
                remark = f"This is the highest peak of the likelihood, which is also unbounded as {where}."
                continue
            how = f"it {'is unbounded' if escape.unbounded else 'keeps rising'} as {where}"
            return Located(
                Place.NO_PEAK, escape.point, [peak.point for peak in peaks], how, list(_inland(escape, limits))
            )
        best, *others = peaks
        slack = (1 + abs(best.value)) * arb(2) ** (-current_bits() // 2)
        if others and not others[0].value > best.value + slack:
            places = " and at ".join(wording.point(peak.point) for peak in peaks[:2])
            return Located(Place.NO_PEAK, best.point, [peak.point for peak in peaks], f"it is equally high at {places}")
        return Located(Place.INTERIOR, best.point, [peak.point for peak in others], remark)

    def _ways_out(self, escape: _Escape, mean: Summaries) -> tuple[Limit, ...]:
        """The axes that ran off; or, if the likelihood levels out sooner, those along which it stays as high."""
        chart, y = escape.start.chart, np.array(list(map(float, escape.y)))
        moves = np.where(chart.is_logarithmic, y, np.arcsinh(y) - np.arcsinh(escape.start.y))
        least = max(np.abs(moves).max() / 2, _RAN_OFF)
        found = [(k, 1 if move > 0 else -1) for k, move in enumerate(moves) if abs(move) >= least]
        for k, side in () if found else product(range(len(y)), (-1, 1)):
            further = [x + side * (k == j) * (4 * abs(x) + _RAN_OFF) for j, x in enumerate(escape.y)]
            if self._value(chart.theta(further), mean) < escape.value + SAME:
                found.append((k, side))
        if not found:
            raise Unresolved(
                f"the likelihood is flat to second order at {self.likelihood.geometry.wording.point(escape.point)}, "
                "as where the information is singular or on a level ridge, so derive cannot tell whether it has one "
                "maximum"
            )
        return tuple(Limit(chart.cell, k, side) for k, side in found)


def _inland(escape: _Escape, limits: Sequence[Limit]) -> Iterator[list[Ball]]:
    """The end of the descent, with the axes that ran off brought back to moderate values."""
    for distance in (1, 2):
        back = {limit.level: limit.side * distance for limit in limits}
        yield escape.start.chart.theta([back.get(k, y) for k, y in enumerate(escape.y)])
