"""ln M(s) = ln ∫ w(θ) exp(θ·s − nψ) dθ in double precision, for many s, where it has no closed form.

The sum s is given by its gaps. Near a curved boundary the sum itself has lost the digits that matter.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from scipy.special import log_ndtr, ndtr

from derive.budget import Budget
from derive.coding.smml.marginal_peaks import between_peaks
from derive.coding.smml.panels import FINE, gauss, integrate_ranges
from derive.coding.smml.problem import Problem
from derive.coding.smml.reduction import Reduced, reduced
from derive.errors import PrecisionNotReached
from derive.evaluation.on_arrays import Array, Columns, on_columns, on_rows
from derive.inference.posterior_forms import marginals
from derive.laws.laplace_inversion import SumDensity
from derive.numerics.chart import chart_of
from derive.symbolic.field import Field

_ENTRIES, _ROWS = 60_000, 2000  # in a block
_ORDERS = {1: (18, 28, 42, 64, 100, 150), 2: (24, 36, 54, 80, 120, 180)}
_SURVEY, _ZOOMS = 20, 12
_SPLITS = 60  # how often rows that no product rule serves may be halved, in all
_REACH = {0: 0.0, 1: 4.5, 2: 12.0}  # under sinh, by the number of infinite ends
_MATTERS = 30.0  # nats above the floor, from where an unsettled value would spoil the book


def log_normal_mass(low: Array, high: Array) -> Array:
    """ln(Φ(high) − Φ(low)), to full relative accuracy in both tails."""
    top, bottom = np.minimum(high, -low), np.minimum(low, -high)
    found = np.log(ndtr(top) - ndtr(bottom))
    if (far := top < -30).any():
        near = log_ndtr(top[far])
        found[far] = near + np.log(-np.expm1(log_ndtr(bottom[far]) - near))
    return found


class Mixing:
    def __init__(self, problem: Problem, law: SumDensity, budget: Budget) -> None:
        parts = [reduced(problem.geometry, part) for part, _ in marginals(problem.weight, ())]
        if problem.size == 1:
            parts = [
                part._replace(cell=cell)
                for part, term in zip(parts, problem.prior_parts, strict=True)
                for cell in (between_peaks(term, problem.reach) if part.cell.axes else [part.cell])
            ]
        self.parts = [_MixturePart(problem, law, part, budget) for part in parts]
        self.axes = max(len(part.cell.axes) for part in parts)  # left to quadrature

    def exactly(self, gaps: Columns) -> Array:
        """Where no axis is left."""
        return reduce(np.logaddexp, (part.log_density(gaps) for part in self.parts))

    def __call__(self, gaps: Array, floor: Array) -> Array:
        """Values below `floor` may be rough."""
        return reduce(np.logaddexp, (part(gaps, floor) for part in self.parts))


class _MixturePart:
    """One smooth piece of the prior."""

    def __init__(self, problem: Problem, law: SumDensity, part: Reduced, budget: Budget) -> None:
        self.cell, self.n, self.budget, axes = part.cell, problem.n, budget, part.cell.axes
        expressions = [problem.at(expression, law.totals) for expression in (part.log_density, *part.ends)]
        if law.curved:
            expressions[0] = Field().tidy(expressions[0])
        self.function, self.splits = on_columns((*law.gaps, *axes), expressions), 0
        chart = chart_of(axes, part.cell.bounds)
        self._chart = on_rows(chart.y, [chart.log_volume, *chart.axes.values()])
        # While no axis is integrated out, the sum enters the exponent through θ·s alone.
        self.linear = len(axes) == problem.size
        if self.linear:
            self.totals = on_rows(law.gaps, [law.totals[problem.geometry.theta.index(t)] for t in axes])
            self.log_weight = on_rows(axes, [problem.at(part.log_density, [0 * s for s in law.totals])])

    def log_density(self, columns: Columns) -> Array:
        """Of the gaps, then the axes that are left."""
        total, *ends = self.function(*columns)
        total = total + np.zeros(np.broadcast_shapes(*map(np.shape, columns)))
        for low, high in zip(ends[::2], ends[1::2], strict=True):
            total += log_normal_mass(low, high)
        self.budget.spend(total.size / 3)
        return np.where(total < np.inf, total, -np.inf)

    def place(self, mapped: Array, cube: bool = False) -> tuple[Array, Array]:
        """The axes at points of the whole space, or of the unit cube, and the logarithm of the Jacobian."""
        log_rate = np.zeros(mapped.shape)
        if cube:
            reach = np.array([_REACH[pair.count(None)] for pair in self.cell.bounds])
            u, endless = mapped, reach > 0
            mapped = np.where(endless, np.sinh(reach * (2 * u - 1)), np.log(u / (1 - u)))
            log_rate = np.log(np.where(endless, 2 * reach * np.cosh(reach * (2 * u - 1)), 1 / (u * (1 - u))))
        values = self._chart(mapped)
        return values[..., 1:], values[..., 0] + log_rate.sum(axis=-1)

    def __call__(self, gaps: Array, floor: Array) -> Array:
        """Product rules of rising order, until two agree. One rule serves all the rows, so the result is smooth."""
        if not self.cell.axes or not len(gaps):
            return np.zeros(0) if self.cell.axes else self.log_density(list(gaps.T))
        box = self._box(gaps)
        if gaps.shape[1] == 1 and self._spills(gaps, box):
            return self._one_by_one(gaps)
        first, *orders = _ORDERS[len(box)]
        found = self._by_rule(gaps, box, first)
        for order in orders:
            rough, found = found, self._by_rule(gaps, box, order)
            # The finer rule's error is about the change to the power 3/2. A rule that misses a peak is far too low.
            change = np.abs(found - rough)
            unsettled = ~((change < 1e-9) | (found + 10 * change < floor - 5))
            if not unsettled.any():
                return found
            if len(box) == 1 and order > 60 and not change[unsettled].max() < 0.03:
                break
        if len(box) == 1:
            return self._one_by_one(gaps)
        if (found > floor + _MATTERS)[unsettled].any():
            self.splits += 1
            if len(gaps) == 1 or self.splits > _SPLITS:
                raise PrecisionNotReached(
                    "the prior leaves both axes to quadrature, which does not settle over this marginal's range; "
                    "truncate the prior to a smaller box, or make one parameter's prior normal or gamma"
                )
            spread = np.arcsinh(gaps / np.median(np.abs(gaps), axis=0)).std(axis=0)
            for half in np.array_split(np.argsort(gaps[:, spread.argmax()]), 2):
                found[half] = self(gaps[half], floor[half])
        return found

    def _spills(self, gaps: Array, box: Array) -> bool:
        """Whether an integrand still matters where the map of an endless axis stops, and so all rules err."""
        if None not in self.cell.bounds[0]:
            return False
        ends = np.array([0, -1])[np.isclose(box[0], [0, 1])]
        return any((terms[:, ends].T > terms.max(axis=1) - _MATTERS).any() for terms in self._terms(gaps, box, _SURVEY))

    def _one_by_one(self, gaps: Array) -> Array:
        return np.concatenate([self._along_line(gaps[k : k + _ROWS]) for k in range(0, len(gaps), _ROWS)])

    def _box(self, gaps: Array) -> Array:
        """The part of the unit cube outside which the integrands are negligible."""
        marks, size = np.concatenate([[0], gauss(_SURVEY)[0], [1]]), len(self.cell.bounds)
        box = np.array([[0.0, 1.0]] * size)
        for _ in range(_ZOOMS if any(None in pair for pair in self.cell.bounds) else 0):
            matters = np.zeros(_SURVEY**size, bool)
            for terms in self._terms(gaps, box, _SURVEY):
                matters |= (terms > terms.max(axis=1, keepdims=True) - 40).any(axis=0)
            if not matters.any():
                break
            kept = np.argwhere(matters.reshape((_SURVEY,) * size))
            shares = marks[np.column_stack([kept.min(axis=0), kept.max(axis=0) + 2])]
            box = box[:, :1] + shares * np.diff(box)
            if np.diff(shares).min() > 0.7:
                break
        return box

    def _terms(self, gaps: Array, box: Array, order: int) -> Iterator[Array]:
        """The logarithms of a Gauss rule's terms on part of the unit cube, for some rows at a time."""
        (nodes, weights), size = gauss(order), len(box)
        index = np.indices((order,) * size).reshape(size, -1).T
        theta, log_weights = self.place(box[:, 0] + nodes[index] * np.diff(box).T, cube=True)
        log_weights += np.log(weights[0][index] * np.diff(box).T).sum(axis=1)
        if self.linear:
            log_weights += self.log_weight(theta)[:, 0]
            log_weights[~(log_weights < np.inf)] = -np.inf
            totals = self.totals(gaps)
            self.budget.spend(len(gaps) * len(theta) / 25)
        step = max(1, _ENTRIES // len(theta))
        for block in (slice(start, start + step) for start in range(0, len(gaps), step)):
            terms = totals[block] @ theta.T if self.linear else self.log_density([*gaps[block].T[..., None], *theta.T])
            terms += log_weights
            yield terms

    def _by_rule(self, gaps: Array, box: Array, order: int) -> Array:
        found = []
        for terms in self._terms(gaps, box, order):
            terms -= (top := terms.max(axis=1, keepdims=True))
            found.append(top[:, 0] + np.log(np.exp(np.maximum(terms, -60, out=terms), out=terms).sum(axis=1)))
        return np.concatenate(found)

    def _along_line(self, gaps: Array) -> Array:
        """Where no one rule serves: zoom in on each integrand's own peak, then integrate outwards from it."""

        def height(rows: Array, y: Array) -> Array:
            theta, log_volume = self.place(y[..., None])
            return np.fmax(self.log_density([*gaps[rows].T[..., None], theta[..., 0]]) + log_volume, -np.inf)

        count = len(gaps)
        everyone, reach = np.arange(count), 15.0 if self.cell.bounds[0] == (None, None) else 6.0
        grid = np.tile(np.sinh(np.linspace(-reach, reach, 31) + 0.01), (count, 1))
        centre, scale, top, rows = np.zeros(count), np.ones(count), np.zeros(count), everyone
        for _ in range(24):
            values = height(rows, grid)
            best = np.clip(values.argmax(axis=1), 1, grid.shape[1] - 2)[:, None] + [-1, 0, 1]
            near, values = np.take_along_axis(grid, best, 1), np.take_along_axis(values, best, 1)
            centre[rows], scale[rows], top[rows] = near[:, 1], (near[:, 2] - near[:, 0]) / 2, values.max(axis=1)
            steep = top[rows] - values.min(axis=1) > 4
            rows, grid = rows[steep], np.linspace(near[steep, 0], near[steep, 2], 9, axis=1)
            if not len(rows):
                break

        def integrand(rows: Array, t: Array) -> Array:
            values = height(rows, centre[rows, None] + scale[rows, None] * np.sinh(t)) - top[rows, None]
            return np.nan_to_num(np.exp(values) * np.cosh(t), posinf=0)[None]

        size = np.abs(self.totals(gaps) * self.place(centre[:, None])[0])[:, 0] if self.linear else 10 * self.n
        floor = np.nan_to_num((np.abs(top) + size) * 1e-15 / FINE.tolerance)  # the rounding of the exponent
        marks = np.array([-9, -4, -1.5, 0, 1.5, 4, 9])
        ranges = np.repeat(everyone, len(marks) - 1), np.tile(marks[:-1], count), np.tile(marks[1:], count)
        return top + np.log(scale * integrate_ranges(integrand, *ranges, floor, FINE)[0])
