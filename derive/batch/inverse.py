"""θ from η for many rows, where there is no closed form."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import sympy as sp

from derive.evaluation.on_arrays import Array, on_arrays
from derive.models.likelihood import Likelihood
from derive.numerics.chart import chart_of
from derive.numerics.optimize.on_arrays import Minimiser
from derive.symbolic.shared_parts import symbols_in

_TABLE = np.linspace(-14, 14, 1 << 14)
_SCOUTS = 32  # one row in this many is solved first, to give its neighbours a start
_FAR = 1e140


class Inverse:
    def __init__(self, likelihood: Likelihood, evaluate: Callable[..., Array] | None = None) -> None:
        self.geometry, objective = likelihood.geometry, likelihood.objective
        theta, self.mean = self.geometry.theta, likelihood.mean
        self.minimiser = Minimiser(theta, self.mean, objective.jet, objective.margins, evaluate)
        self.centre = np.array([[float(x)] for x in likelihood.start])

    def __call__(self, means: Array) -> Array:
        """From the trials of η to those of θ."""
        return self.minimiser.trials(*self.solve(means[0]), means)

    def solve(self, means: Array, start: Array | None = None) -> tuple[Array, Array]:
        """θ, or NaN where no member has the mean, and g there."""
        if start is None:
            start = self._tabulated(means) if self._tabulated else self._scouted(means)
        theta, metric = self.minimiser.minima(start, means)
        if len(again := np.flatnonzero(np.isnan(theta[0]) & (start != self.centre).any(axis=0))):
            theta[:, again], metric[..., again] = self.minimiser.minima(self._centred(len(again)), means[:, again])
        return theta, metric

    def _centred(self, count: int) -> Array:
        return np.repeat(self.centre, count, axis=1)

    def _scouted(self, means: Array) -> Array:
        """Each row starts from the solution for the nearest of a few others."""
        if means.shape[1] < 8 * _SCOUTS:
            return self._centred(means.shape[1])
        from scipy.spatial import KDTree

        theta, _, settled = self.minimiser.descend(self._centred(len(means[0, ::_SCOUTS])), means[:, ::_SCOUTS])
        if not settled.any():
            return self._centred(means.shape[1])
        ratios = means / (np.median(np.abs(means), axis=1, keepdims=True) / 16 + 1e-300)
        places = np.arcsinh(np.nan_to_num(ratios)).T  # in this order: KDTree finds nothing at a distance that overflows
        return theta[:, settled][:, KDTree(places[::_SCOUTS][settled]).query(places, eps=1)[1]]

    @cached_property
    def _tabulated(self) -> Callable[[Array], Array] | None:
        """Eliminate the axes in which an equation is linear. If h(axis) = s(mean) is left, h can be tabulated."""
        geometry, cell = self.geometry, self.geometry.model.natural.cells[0]
        equations, solved = (
            [eta - x for eta, x in zip(geometry.eta, self.mean, strict=True)],
            dict[sp.Symbol, sp.Expr](),
        )
        free = list(reversed(cell.axes))
        while len(free) > 1:
            if (found := _linear_equation(equations, free)) is None:
                return None
            equation, axis, value = found
            equations = [other.xreplace({axis: value}) for other in equations if other != equation]
            solved = {known: old.xreplace({axis: value}) for known, old in solved.items()} | {axis: value}
            free.remove(axis)
        (axis,), bounds = free, cell.bounds[cell.axes.index(free[0])]
        rest, own = sp.expand_log(equations[0], force=True).as_independent(axis, as_Add=True)
        if symbols_in(own, *filter(None, bounds)) != {axis} or (own + rest).has(sp.I):
            return None
        chart = chart_of([axis], [bounds])
        places = on_arrays(chart.y, [chart.axes[axis]])(_TABLE)[0]
        places = np.sinh(places) if bounds == (None, None) else places
        heights = on_arrays([axis], [own])(places)[0]
        order = np.argsort(heights)[: int((~np.isnan(heights)).sum())]
        heights, places = heights[order], places[order]
        target = on_arrays(self.mean, [-rest])
        theta = on_arrays([axis, *self.mean], [solved.get(t, t) for t in geometry.theta])
        return (lambda means: theta(_looked_up(target(*means)[0], heights, places), *means)) if len(order) else None

    def outside(self, means: Array) -> Array:
        """The rows that no data can have: along the ray on which the search ran off, ψ − θ·mean falls linearly."""
        theta = self.minimiser.descend(self._centred(means.shape[1]), means)[0]
        far = theta / np.abs(theta).max(axis=0) * _FAR
        inside = (self.minimiser.margins(*far, *means) > 0).all(axis=0)
        return inside & (self.minimiser.jet(*far, *means)[0] < -1e-9 * (np.abs(far * means).sum(axis=0) + _FAR))


def _looked_up(targets: Array, heights: Array, places: Array) -> Array:
    """np.interp starts each search from the last, so it pays to sort first."""
    order, found = np.argsort(targets), np.empty_like(targets)
    found[order] = np.interp(targets[order], heights, places)
    return found


def _linear_equation(equations: list[sp.Expr], axes: list[sp.Symbol]) -> tuple[sp.Expr, sp.Symbol, sp.Expr] | None:
    for axis in axes:
        for equation in equations:
            top = equation.as_numer_denom()[0] if equation.is_rational_function(axis) else sp.S.Zero
            if top.has(axis) and (line := sp.Poly(top, axis)).degree() == 1:
                return equation, axis, -line.nth(0) / line.nth(1)
    return None
