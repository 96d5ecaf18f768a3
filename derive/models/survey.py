"""Where a likelihood may peak: many descents at once in double precision, from a grid that the data set."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from derive.evaluation.balls import Ball, finite, sharpen
from derive.evaluation.on_arrays import Array, double, on_arrays
from derive.evaluation.on_balls import lambdify
from derive.failures import Unresolved
from derive.models.likelihood import Likelihood
from derive.numerics.averages.over_rows import FEW_ROWS, Rows
from derive.numerics.cells import Cell
from derive.numerics.chart import chart_of
from derive.numerics.optimize.minimise import Objective, jet_of
from derive.numerics.optimize.on_arrays import Minimiser
from derive.symbolic.shared_parts import substitute

Summaries = Sequence[sp.Expr | Ball]
SAME = 1e-6  # descents that end this near in value have found one peak, or mirror images of it
_GRID = 1_500  # points
_STEPS = 40  # of a descent; one that has not settled by then is running off
_SETTLED = 1e-9  # the decrement at which a descent in doubles ends
_FINER = (8, 64)  # times the rows, where the likelihood has several peaks
_CURVE_FINENESS = 8  # a grid is as much finer again for a likelihood that does not pass over rows
_MOST_STARTS = 64  # from a finer grid


class End(NamedTuple):
    value: float
    y: Array
    settled: bool
    chart: "Charted"
    origin: Array


class Charted:
    """Minus the mean log-likelihood on one cell, in coordinates that cover it with the whole space."""

    def __init__(self, likelihood: Likelihood, cell: Cell) -> None:
        self.likelihood, self.cell, self.chart = likelihood, cell, chart_of(cell.axes, cell.bounds)
        self._jet = jet_of(substitute(likelihood.objective.jet[:1], self.chart.axes)[0], self.chart.y)
        self._theta = lambdify(self.chart.y, [self.chart.axes[axis] for axis in likelihood.theta])
        self.is_logarithmic = np.array([bounds != (None, None) for bounds in cell.bounds])
        gaps = [
            sp.exp(side * y)
            for y, log in zip(self.chart.y, self.is_logarithmic, strict=True)
            for side in (-1, 1)
            if log
        ]
        self.objective = Objective(tuple(self.chart.y), likelihood.mean, self._jet, tuple(gaps))

    def theta(self, y: Sequence[Any] | Array) -> list[Ball]:
        def sharp(theta: Sequence[Ball]) -> bool:
            return finite(theta) and self.likelihood.model.natural.side(theta) > 0

        return [x.mid() for x in sharpen(partial(self._theta, *map(arb, y)), sharp, 1 << 14)]

    def _on_arrays(self, expressions: Sequence[sp.Expr], data: Sequence[Any]) -> Any:
        return partial(on_arrays((*self.likelihood.mean, *self.chart.y), expressions), *data)

    def _candidates(self, places: Array, fineness: int) -> Iterator[Array]:
        """A parameter may be a pure number, a location, a scale or a rate, of x or of its logarithm."""
        size, (low, middle, high) = len(self.cell.axes), np.quantile(places, [0.25, 0.5, 0.75])
        scales = np.array([abs(middle), high - low, np.abs(places).max()])
        logs = np.log(scales := scales[(scales > 0) & np.isfinite(scales)])
        finer = (_CURVE_FINENESS * fineness) ** (1 / size) if self.likelihood.has_mean and fineness > 1 else 1
        plain = np.sinh(np.linspace(-3, 3, int({1: 61, 2: 9}.get(size, 5) * finer))) / (1 if size == 1 else 2.5) + 0.1
        for bounds in self.cell.bounds:
            if bounds == (None, None):
                spaced = places if size <= 2 else np.quantile(places, [0.1, 0.3, 0.5, 0.7, 0.9])
                if fineness > 1:  # with the valleys between rows, which show each peak as one of its own
                    spaced = np.concatenate([places, (places[1:] + places[:-1]) / 2])
                yield np.unique([*plain, *spaced, *logs[:1], *-logs[:1], *(1 / scales[:1]), *(-1 / scales[:1])])
            else:
                yield np.unique([*plain, *logs, *-logs] if None in bounds else plain)

    def _starts(self, data: Sequence[Any], fineness: int) -> Array:
        """For each candidate on each axis, the best point of the grid that has it."""
        places = np.concatenate([x.values if isinstance(x, Rows) else [x] for x in data])
        axes = list(self._candidates(places, fineness))
        most = _GRID * (_CURVE_FINENESS * fineness if self.likelihood.has_mean else int(fineness**0.5))
        if prod(map(len, axes)) <= most:
            chosen = np.array(list(product(*(range(len(axis)) for axis in axes)))).T
        else:
            counts = [[len(axis)] for axis in axes]
            chosen = np.random.default_rng(0).integers(0, counts, (len(axes), most * len(axes) // 2))
        grid = np.array([axis[row] for axis, row in zip(axes, chosen, strict=True)])
        (values,) = self._on_arrays(self._jet[:1], data)(*grid)
        order = np.argsort(values)[: np.isfinite(values).sum() + np.isneginf(values).sum()]
        profiles = [order[np.unique(row[order], return_index=True)[1]] for row in chosen]
        if fineness == 1:
            return grid[:, np.unique(np.concatenate(profiles))]
        dips = np.unique(np.concatenate([profile[_dips(values[profile])] for profile in profiles]))
        return grid[:, dips[np.argsort(values[dips])[:_MOST_STARTS]]]

    def ends(self, data: Sequence[Any], fineness: int) -> list[End]:
        starts = self._starts(data, fineness)
        minimiser = Minimiser(self.chart.y, (), self._jet, evaluate=self._on_arrays(self._jet, data))
        ends, _, settled = minimiser.descend(starts, np.empty((0, starts.shape[1])), _SETTLED, _STEPS)
        (values,) = self._on_arrays(self._jet[:1], data)(*ends)
        found = zip(values, ends.T, settled, starts.T, strict=True)
        return [End(value, y, done, self, start) for value, y, done, start in found if np.isfinite(value)]


def _dips(values: Array) -> Array:
    padded = np.array([np.inf, *values, np.inf])
    return (values <= padded[:-2]) & (values <= padded[2:])


def _ends(charts: Sequence[Charted], mean: Summaries, fineness: int) -> list[End]:
    data = [x.thinned(FEW_ROWS * fineness) if isinstance(x, Rows) else double(x) for x in mean]
    with suppress(Unresolved), np.errstate(all="ignore"):  # some functions have no version on arrays
        return sorted((end for chart in charts for end in chart.ends(data, fineness)), key=lambda end: end.value)
    return []


def _peak_count(ends: Sequence[End]) -> int:
    return 1 + int((np.diff([end.value for end in ends if end.settled]) > SAME).sum())


def survey(charts: Sequence[Charted], mean: Summaries) -> list[End]:
    """The best first. Where there are several peaks, it is made finer until that shows nothing new."""
    ends, rows = _ends(charts, mean, 1), max((len(x.values) for x in mean if isinstance(x, Rows)), default=0)
    if _peak_count(ends) == 1 or 0 < rows <= FEW_ROWS:
        return ends
    for fineness in _FINER:
        coarse, ends = ends, _ends(charts, mean, fineness)
        if not rows:
            ends = sorted([*coarse, *ends], key=lambda end: end.value)
        if (
            rows <= FEW_ROWS * fineness or _peak_count(ends) <= min(_peak_count(coarse), _MOST_STARTS // 4)
            if rows
            else ends[0].value > coarse[0].value - SAME
        ):
            return ends
    raise Unresolved("the likelihood has too many peaks to tell which is the highest")
