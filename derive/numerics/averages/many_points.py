"""Expectations at many points at once, in double precision. A point that is not plainly settled is NaN."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from flint import arb

from derive.evaluation.on_arrays import Array, on_arrays
from derive.numerics.averages.counts import ends_at, whole_numbers
from derive.numerics.chart import chart_of
from derive.numerics.integrate.integrand import Integrand
from derive.numerics.integrate.many_rows import RowIntegrals
from derive.numerics.optimize.minimise import jet_of
from derive.numerics.optimize.on_arrays import Minimiser
from derive.symbolic.averages import Law
from derive.symbolic.shared_parts import substitute

_TOLERANCE = 1e-10  # of the rule's estimate, which its true error is far below
_WORST = 1e-4  # for a point far out in a posterior, whose weight is as small. A single one has its error in its ball
_FIRST_TERMS, _MOST_TERMS, _AT_ONCE = 64, 1 << 13, 1 << 16


class ManyPoints:
    def __init__(self, law: Law, integrands: Sequence[Integrand]) -> None:
        self.law, self._parts = law, [(_Integral if law.counts is None else _Sum)(law, each) for each in integrands]

    def __call__(self, *point: Any) -> Array:
        """The expectations, their errors, and their scales."""
        shape = np.broadcast_shapes(*map(np.shape, point))
        flat = np.array([np.broadcast_to(x, shape).ravel() for x in point], float)
        with np.errstate(all="ignore"):
            found: Array = sum(part(flat) for part in self._parts)  # type: ignore[assignment]
            if self.law.whole:
                found[..., ~(np.abs(found[0, 0] - 1) < 100 * _TOLERANCE + found[1, 0])] = np.nan
        return found[:, 1:].reshape(3, -1, *shape)


class _Integral:
    def __init__(self, law: Law, integrand: Integrand) -> None:
        chart = chart_of(integrand.cell.axes, integrand.cell.bounds)
        height, *observables = substitute([integrand.log_density, *integrand.observables], chart.axes)
        height += chart.log_volume
        self.minimiser = Minimiser(chart.y, law.arguments, jet_of(-height, chart.y))
        self.height = on_arrays((*chart.y, *law.arguments), [height])
        self.integrals = RowIntegrals((*chart.y, *law.arguments), [height, *observables], _TOLERANCE, _WORST)

    def __call__(self, points: Array) -> Array:
        grid = np.sinh(np.linspace(-4, 4, 33)) + 0.1
        start = grid[np.nan_to_num(self.height(grid[:, None], *points)[0], nan=-np.inf).argmax(axis=0)]
        mode, hessians, _ = self.minimiser.descend(start[None], points, settled=1e-4)
        plain, by_rule, by_rounding, sizes = self.integrals.with_sizes(mode, hessians, np.array([points, points]))
        mass, errors = np.exp(plain[0]), np.abs(by_rule - plain) + np.abs(by_rounding - plain)
        plain[0] = 1
        return np.array([plain, errors + sizes * (errors[0] + 1e-15), sizes]) * mass


class _Sum:
    def __init__(self, law: Law, integrand: Integrand) -> None:
        expressions = [integrand.log_density, *integrand.observables]
        self.law, self.count = law, len(expressions)
        self.plain, self.noisy = (on_arrays((law.x, *law.arguments), expressions, seed) for seed in (0, 1))

    def __call__(self, points: Array) -> Array:
        found = np.full((3, self.count, points.shape[1]), np.nan)
        moving = [
            k for k, symbol in enumerate(self.law.arguments) if any(e and e.has(symbol) for e in self.law.counts or ())
        ]
        groups = (
            np.unique(points[moving], axis=1, return_inverse=True)[1].ravel() if moving else np.zeros(len(points.T))
        )
        for group in np.unique(groups):
            rows = np.flatnonzero((groups == group) & np.isfinite(points).all(axis=0))
            if len(rows):
                found[..., rows] = self._between(ends_at(self.law, list(map(arb, points[:, rows[0]]))), points[:, rows])
        return found

    def _between(self, ends: Sequence[int | None], points: Array) -> Array:
        """In blocks of doubling length, until a whole block adds nothing."""
        numbers, length = whole_numbers(*ends), _FIRST_TERMS
        totals, rows = np.zeros((3, self.count, points.shape[1])), np.arange(points.shape[1])
        while len(rows) and len(x := np.array(list(islice(numbers, length)), float)):
            if length > _MOST_TERMS or length * len(rows) > 1024 * _MOST_TERMS:
                totals[..., rows] = np.nan
                break
            parts = np.array_split(rows, len(rows) * length // _AT_ONCE + 1)
            added = np.concatenate([self._block(x, points[:, part]) for part in parts], axis=-1)
            totals[..., rows] += added
            going = (added[2] > 1e-14 * totals[2][:, rows]).any(axis=0) | (totals[0, 0, rows] == 0)
            rows, length = rows[going], 2 * length
        totals[1] = np.abs(totals[1]) + 1e-14 * totals[2]
        return totals

    def _block(self, x: Array, points: Array) -> Array:
        plain, noisy = (function(x, *points[..., None]) for function in (self.plain, self.noisy))
        for terms in (plain, noisy):
            terms[0] = np.exp(terms[0])
            terms[1:] *= terms[0]
        return np.array([plain.sum(axis=-1), (noisy - plain).sum(axis=-1), np.abs(plain).sum(axis=-1)])
