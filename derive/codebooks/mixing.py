"""ln M(s) = ln ∫ w(θ) exp(θ·s − nψ) dθ in double precision, for many s, where it has no closed form."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
import sympy as sp
from scipy.special import expit, log_ndtr, ndtr

from derive.algebra.dag import substitute
from derive.algebra.symbols import N
from derive.codebooks.budget import Budget
from derive.codebooks.dual import Array, Columns, on_columns, on_rows
from derive.codebooks.panels import FINE, gauss, integrate_ranges
from derive.codebooks.reduction import Reduced, reduced
from derive.formulas.posterior import marginals
from derive.geometry.geometry import Geometry
from derive.numerics.failures import Unresolved
from derive.priors import Weight

_ENTRIES = 60_000
_ORDERS = {1: (18, 28, 42, 64), 2: (24, 36, 54, 80, 120), 3: (16, 24, 36)}
_SURVEY, _ZOOMS, _SPLITS = 20, 12, 0
_REACH = {1: 4.5, 2: 12.0}  # of a half line and of the whole line, under sinh
_MATTERS = 30.0  # nats above the floor, from where an unsettled value would spoil the book


def log_normal_mass(low: Array, high: Array) -> Array:
    """ln(Φ(high) − Φ(low)), to full relative accuracy in both tails."""
    top = np.minimum(high, -low)
    share = ndtr(top) - ndtr(bottom := np.minimum(low, -high))
    found = np.log(share)
    if (far := top < -30).any():
        near = log_ndtr(top[far])
        found[far] = near + np.log(-np.expm1(log_ndtr(bottom[far]) - near))
    return found


class Mixing:
    def __init__(self, weight: Weight, n: int, budget: Budget) -> None:
        self.n, geometry = n, weight.geometry
        self.parts = [_Part(geometry, reduced(geometry, part), n, budget) for part, _ in marginals(weight, ())]
        self.axes = max(len(part.cell.axes) for part in self.parts)  # left to quadrature

    def exactly(self, totals: Columns) -> Array:
        """Where no axis is left."""
        return reduce(np.logaddexp, (part.log_density([s / self.n for s in totals]) for part in self.parts))

    def __call__(self, totals: Array, floor: Array) -> Array:
        """Values below `floor` may be rough."""
        return reduce(np.logaddexp, (part(totals / self.n, floor) for part in self.parts))


class _Part:
    """One smooth piece of the prior."""

    def __init__(self, geometry: Geometry, part: Reduced, n: int, budget: Budget) -> None:
        self.cell, self.n, self.budget = part.cell, n, budget
        expressions = substitute([part.log_density, *part.ends], {N: sp.Integer(n)})
        self.function = on_columns((*geometry.mean, *self.cell.axes), expressions)
        # While no axis is integrated out, the mean enters the exponent through n·θ·mean alone.
        self.linear = [geometry.theta.index(t) for t in self.cell.axes] * (len(self.cell.axes) == geometry.size)
        self.bounds = [
            [None if end is None else on_rows(self.cell.axes[:k], [end]) for end in pair]
            for k, pair in enumerate(self.cell.bounds)
        ]

    def log_density(self, columns: Columns) -> Array:
        """Of the mean, then the axes that are left."""
        total, *ends = self.function(*columns)
        total = total + np.zeros(np.broadcast_shapes(*map(np.shape, columns)))
        for low, high in zip(ends[::2], ends[1::2], strict=True):
            total += log_normal_mass(low, high)
        self.budget.spend(total.size / 2)
        return np.where(total < np.inf, total, -np.inf)

    def place(self, mapped: Array, linear: bool = False) -> tuple[Array, Array]:
        """θ for points of the whole space, and the logarithm of the Jacobian. `linear` reads them on (0, 1)."""
        theta, log_volume = np.empty(mapped.shape), np.zeros(mapped.shape[:-1])
        for k, pair in enumerate(self.bounds):
            low, high = (None if end is None else end(theta[..., :k])[..., 0] for end in pair)
            y = mapped[..., k]
            if low is not None and high is not None:
                share, rest = (y, 1 - y) if linear else (expit(y), expit(-y))
                theta[..., k] = low * rest + high * share
                log_volume += np.log((high - low) * (1 if linear else share * rest))
                continue
            if linear:
                reach = _REACH[pair.count(None)]
                y, log_volume = (
                    np.sinh(reach * (2 * y - 1)),
                    log_volume + np.log(2 * reach * np.cosh(reach * (2 * y - 1))),
                )
            if low is None and high is None:
                theta[..., k] = y
            else:
                theta[..., k] = high - np.exp(-y) if low is None else low + np.exp(y)
                log_volume += -y if low is None else y
        return theta, log_volume

    def __call__(self, means: Array, floor: Array) -> Array:
        if not self.cell.axes:
            return self.log_density(list(means.T))
        size = len(self.cell.axes)
        return self._shared(means, floor, np.array([[0.0, 1.0]] * size), _SPLITS)

    def _shared(self, means: Array, floor: Array, box: Array, splits: int) -> Array:
        """Product rules of rising order, until two agree. One rule serves all the rows, so the result is smooth."""
        if not len(means):
            return np.zeros(0)
        if any(None in pair for pair in self.bounds):
            box = self._zoomed(means, box)
        first, *orders = _ORDERS[len(box)]
        found = self._by_rule(means, box, first)
        for order in orders:
            rough, found = found, self._by_rule(means, box, order)
            # The finer rule's error is about the change to the power 3/2. A rule that misses a peak is far too low.
            change = np.abs(found - rough)
            if not (unsettled := ~((change < 1e-9) | (found + 10 * change < floor - 5))).any():
                break
        if unsettled.any() and len(box) == 1:
            return _in_blocks(self._along_line, means, 2000)
        if unsettled.any() and splits and len(means) > 1:
            spread = means.std(axis=0) / (np.abs(means).mean(axis=0) + 1e-300)
            for half in np.array_split(np.argsort(means[:, spread.argmax()]), 2):
                found[half] = self._shared(means[half], floor[half], box, splits - 1)
        elif (found + 10 * change > floor + _MATTERS)[unsettled].any() and np.isfinite(floor).all():
            raise Unresolved("the marginal's quadrature does not settle for this prior; try truncating it to a box")
        return found

    def _zoomed(self, means: Array, box: Array) -> Array:
        """The part of the box outside which the integrands are negligible."""
        marks, size = np.concatenate([[0], gauss(_SURVEY)[0], [1]]), len(box)
        for _ in range(_ZOOMS):
            matters = np.zeros(_SURVEY**size, bool)
            for terms in self._terms(means, box, _SURVEY):
                matters |= (terms > terms.max(axis=1, keepdims=True) - 40).any(axis=0)
            if not matters.any():
                break
            kept = np.argwhere(matters.reshape((_SURVEY,) * size))
            shares = marks[np.column_stack([kept.min(axis=0), kept.max(axis=0) + 2])]
            box = box[:, :1] + shares * np.diff(box)
            if np.diff(shares).min() > 0.7:
                break
        return box

    def _terms(self, means: Array, box: Array, order: int) -> Iterator[Array]:
        """The logarithms of a Gauss rule's terms on part of the unit cube, for some rows at a time."""
        (nodes, weights), size = gauss(order), len(box)
        index = np.indices((order,) * size).reshape(size, -1).T
        theta, log_weights = self.place(box[:, 0] + nodes[index] * np.diff(box).T, linear=True)
        log_weights += np.log(weights[0][index] * np.diff(box).T).sum(axis=1)
        if self.linear:
            log_weights += self.log_density([*np.zeros(size), *theta.T])
        for start in range(0, len(means), step := max(1, _ENTRIES // len(theta))):
            block = means[start : start + step]
            if self.linear:
                terms = self.n * block[:, self.linear] @ theta.T
                self.budget.spend(terms.size / 25)
            else:
                terms = self.log_density([*block.T[..., None], *theta.T])
            terms += log_weights
            yield terms

    def _by_rule(self, means: Array, box: Array, order: int) -> Array:
        found = []
        for terms in self._terms(means, box, order):
            terms -= (top := terms.max(axis=1, keepdims=True))
            found.append(top[:, 0] + np.log(np.exp(terms.clip(-60, out=terms), out=terms).sum(axis=1)))
        return np.concatenate(found)

    def _along_line(self, means: Array) -> Array:
        """Zoom in on each integrand's peak, then integrate outwards from it."""

        def height(rows: Array, y: Array) -> Array:
            theta, log_volume = self.place(y[..., None])
            return np.fmax(self.log_density([*means[rows].T[..., None], theta[..., 0]]) + log_volume, -np.inf)

        count = len(means)
        everyone, reach = np.arange(count), 15.0 if self.cell.bounds[0] == (None, None) else 6.0
        grid = np.tile(np.sinh(np.linspace(-reach, reach, 31) + 0.01), (count, 1))
        centre, scale, top, rows = np.zeros(count), np.ones(count), np.zeros(count), everyone
        for _ in range(24):
            values = height(rows, grid)
            at = (
                np.arange(len(rows))[:, None],
                np.clip(values.argmax(axis=1), 1, grid.shape[1] - 2)[:, None] + [-1, 0, 1],
            )
            near, values = grid[at], values[at]
            centre[rows], scale[rows], top[rows] = near[:, 1], (near[:, 2] - near[:, 0]) / 2, values.max(axis=1)
            steep = top[rows] - values.min(axis=1) > 4
            rows, grid = rows[steep], np.linspace(near[steep, 0], near[steep, 2], 9, axis=1)
            if not len(rows):
                break

        def integrand(rows: Array, t: Array) -> Array:
            value = np.exp(
                height(rows, centre[rows, None] + scale[rows, None] * np.sinh(t)) - top[rows, None]
            ) * np.cosh(t)
            return np.nan_to_num(value, posinf=0)[None]

        size = np.abs(top) + self.n * np.abs(means * self.place(centre[:, None])[0]).max(axis=1)
        floor = np.nan_to_num(size * 1e-15 / FINE.tolerance)  # the rounding of the exponent
        marks = np.array([-9, -4, -1.5, 0, 1.5, 4, 9])
        ranges = np.repeat(everyone, len(marks) - 1), np.tile(marks[:-1], count), np.tile(marks[1:], count)
        return top + np.log(scale * integrate_ranges(integrand, *ranges, floor, FINE)[0])


def _in_blocks(function: Callable[[Array], Array], rows: Array, size: int) -> Array:
    return np.concatenate([np.zeros(0), *(function(rows[k : k + size]) for k in range(0, len(rows), size))])
