"""The logarithm of one integral over one or two axes, for many values of its parameters, by Gauss product rules.

It is the fast path for a table of values: all rows share the nodes, so the result is smooth in the parameters.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from derive.budget import Budget
from derive.evaluation.on_arrays import Array, Columns, on_columns, on_rows
from derive.failures import Unresolved
from derive.numerics.cells import Cell
from derive.numerics.chart import chart_of
from derive.numerics.integrate.panels import FINE, gauss, integrate_ranges
from derive.numerics.optimize.zoom import zoom_to_peaks

_ENTRIES, _ROWS = 60_000, 2000  # in a block
_ORDERS = {1: (18, 28, 42, 64, 100, 150), 2: (24, 36, 54, 80, 120, 180)}
_SURVEY, _ZOOMS = 20, 12
_SPLITS = 60  # how often rows that no product rule serves may be halved, in all
_REACH = {0: 0.0, 1: 4.5, 2: 12.0}  # under sinh, by the number of infinite ends
_MATTERS = 30.0  # nats above the floor, from where an unsettled value would spoil the result
_PEAK_DROP = 4  # nats: a peak is resolved once its neighbours on the grid are no further below it


class LogIntegrals:
    def __init__(
        self,
        cell: Cell,
        parameters: Sequence[sp.Symbol],
        log_density: sp.Expr,
        budget: Budget,
        linear: tuple[Sequence[sp.Expr], sp.Expr] | None = None,
        magnitude: float = 0.0,
    ) -> None:
        """If the log-density is slopes·axes + rest, with the parameters in the slopes alone, `linear` is that pair.

        Otherwise `magnitude` says how large its terms are, for their rounding.
        """
        self.cell, self.budget, self.linear, self.magnitude = cell, budget, linear is not None, magnitude
        self.function, chart = on_columns((*parameters, *cell.axes), [log_density]), chart_of(cell.axes, cell.bounds)
        self._chart = on_rows(chart.y, [chart.log_volume, *chart.axes.values()])
        self._splits = Budget(_SPLITS, Unresolved("no product rule settles"))
        if linear:
            self.slopes, self.rest = on_rows(parameters, linear[0]), on_rows(cell.axes, linear[1:])

    def log_density(self, columns: Columns) -> Array:
        """Of the parameters, then the axes."""
        total = self.function(*columns)[0] + np.zeros(np.broadcast_shapes(*map(np.shape, columns)))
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

    def __call__(self, given: Array, floor: Array) -> Array:
        """Rules of rising order, until two agree. Values below `floor` may be rough."""
        if not self.cell.axes or not len(given):
            return np.zeros(0) if self.cell.axes else self.log_density(list(given.T))
        box = self._box(given)
        if given.shape[1] == 1 and self._spills(given, box):
            return self._one_by_one(given)
        first, *orders = _ORDERS[len(box)]
        found = self._by_rule(given, box, first)
        for order in orders:
            rough, found = found, self._by_rule(given, box, order)
            # The finer rule's error is about the change to the power 3/2. A rule that misses a peak is far too low.
            change = np.abs(found - rough)
            unsettled = ~((change < 1e-9) | (found + 10 * change < floor - 5))
            if not unsettled.any():
                return found
            if len(box) == 1 and order > 60 and not change[unsettled].max() < 0.03:
                break
        if len(box) == 1:
            return self._one_by_one(given)
        if (found > floor + _MATTERS)[unsettled].any():
            self._splits.spend(1 if len(given) > 1 else np.inf)
            spread = np.arcsinh(given / np.median(np.abs(given), axis=0)).std(axis=0)
            for half in np.array_split(np.argsort(given[:, spread.argmax()]), 2):
                found[half] = self(given[half], floor[half])
        return found

    def _spills(self, given: Array, box: Array) -> bool:
        """Whether an integrand still matters where the map of an endless axis stops, and so all rules err."""
        if None not in self.cell.bounds[0]:
            return False
        ends = np.array([0, -1])[np.isclose(box[0], [0, 1])]
        return any(
            (terms[:, ends].T > terms.max(axis=1) - _MATTERS).any() for terms in self._terms(given, box, _SURVEY)
        )

    def _one_by_one(self, given: Array) -> Array:
        return np.concatenate([self._along_line(given[k : k + _ROWS]) for k in range(0, len(given), _ROWS)])

    def _box(self, given: Array) -> Array:
        """The part of the unit cube outside which the integrands are negligible."""
        marks, size = np.concatenate([[0], gauss(_SURVEY)[0], [1]]), len(self.cell.bounds)
        box = np.array([[0.0, 1.0]] * size)
        for _ in range(_ZOOMS if any(None in pair for pair in self.cell.bounds) else 0):
            matters = np.zeros(_SURVEY**size, bool)
            for terms in self._terms(given, box, _SURVEY):
                matters |= (terms > terms.max(axis=1, keepdims=True) - 40).any(axis=0)
            if not matters.any():
                break
            kept = np.argwhere(matters.reshape((_SURVEY,) * size))
            shares = marks[np.column_stack([kept.min(axis=0), kept.max(axis=0) + 2])]
            box = box[:, :1] + shares * np.diff(box)
            if np.diff(shares).min() > 0.7:
                break
        return box

    def _terms(self, given: Array, box: Array, order: int) -> Iterator[Array]:
        """The logarithms of a Gauss rule's terms on part of the unit cube, for some rows at a time."""
        (nodes, weights), size = gauss(order), len(box)
        index = np.indices((order,) * size).reshape(size, -1).T
        axes, log_weights = self.place(box[:, 0] + nodes[index] * np.diff(box).T, cube=True)
        log_weights += np.log(weights[0][index] * np.diff(box).T).sum(axis=1)
        if self.linear:
            log_weights += self.rest(axes)[:, 0]
            log_weights[~(log_weights < np.inf)] = -np.inf
            slopes = self.slopes(given)
            self.budget.spend(len(given) * len(axes) / 25)
        step = max(1, _ENTRIES // len(axes))
        for block in (slice(start, start + step) for start in range(0, len(given), step)):
            terms = slopes[block] @ axes.T if self.linear else self.log_density([*given[block].T[..., None], *axes.T])
            terms += log_weights
            yield terms

    def _by_rule(self, given: Array, box: Array, order: int) -> Array:
        found = []
        for terms in self._terms(given, box, order):
            terms -= (top := terms.max(axis=1, keepdims=True))
            found.append(top[:, 0] + np.log(np.exp(np.maximum(terms, -60, out=terms), out=terms).sum(axis=1)))
        return np.concatenate(found)

    def _along_line(self, given: Array) -> Array:
        """Where no one rule serves: zoom in on each integrand's own peak, then integrate outwards from it."""

        def height(rows: Array, y: Array) -> Array:
            axes, log_volume = self.place(y[..., None])
            return np.fmax(self.log_density([*given[rows].T[..., None], axes[..., 0]]) + log_volume, -np.inf)

        count = len(given)
        everyone, reach = np.arange(count), 15.0 if self.cell.bounds[0] == (None, None) else 6.0
        grid = np.tile(np.sinh(np.linspace(-reach, reach, 31) + 0.01), (count, 1))
        centre, scale, top = zoom_to_peaks(height, grid, _PEAK_DROP, 24)

        def integrand(rows: Array, t: Array) -> Array:
            values = height(rows, centre[rows, None] + scale[rows, None] * np.sinh(t)) - top[rows, None]
            return np.nan_to_num(np.exp(values) * np.cosh(t), posinf=0)[None]

        size = np.abs(self.slopes(given) * self.place(centre[:, None])[0])[:, 0] if self.linear else self.magnitude
        floor = np.nan_to_num((np.abs(top) + size) * 1e-15 / FINE.tolerance)  # the rounding of the exponent
        marks = np.array([-9, -4, -1.5, 0, 1.5, 4, 9])
        ranges = np.repeat(everyone, len(marks) - 1), np.tile(marks[:-1], count), np.tile(marks[1:], count)
        return top + np.log(scale * integrate_ranges(integrand, *ranges, floor, FINE)[0])
