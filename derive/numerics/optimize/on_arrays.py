"""Damped Newton minimisation of one function for many values of its parameters. Rows are the last axis."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from derive.evaluation.on_arrays import Array, on_arrays
from derive.evaluation.stochastic_rounding import SEEDS

_MAX_STEPS = 150
_LAST_STEP = 1e-6  # relative; the error after it is about its square
CONTRACTION = 0.7  # the most that a step towards a fixed point may be of the one before
_SETTLED, _NOISE = 1e-14, 1e-9  # such a step is nothing, and below the second rounding may keep it from shrinking


def fixed_points(step: Callable[[Array, Array], tuple[Array, Array]], start: Array) -> Array:
    """`step` takes the states of some rows and their numbers, and gives the next states and how far they moved.

    NaN where the steps do not shrink, since the point reached may then not be the one next to the start.
    """
    state, last, rows = start.copy(), np.full(start.shape[1], np.inf), np.arange(start.shape[1])
    for _ in range(_MAX_STEPS):
        found, length = step(state[:, rows], rows)
        shrinks = length <= CONTRACTION * last[rows]
        state[:, rows], last[rows] = np.where(shrinks | (length < _NOISE), found, np.nan), length
        if not len(rows := rows[shrinks & (length > _SETTLED)]):
            break
    return state


def solve_definite(matrix: Array, right: Array) -> tuple[Array, Array]:
    """Gaussian elimination with each pivot made positive, so that a step always descends; and whether all were."""
    size, rows, right = len(right), [list(row) for row in matrix], right.copy()
    definite = np.ones(right.shape[1:], bool)
    for k in range(size):
        definite &= rows[k][k] > 0
        rows[k][k] = np.abs(rows[k][k])
        for i in range(k + 1, size):
            factor = rows[k][i] / rows[k][k]
            rows[i][i:] = [rows[i][j] - factor * rows[k][j] for j in range(i, size)]
            right[i] -= factor * right[k]
    for k in reversed(range(size)):
        for j in range(k + 1, size):
            right[k] -= rows[k][j] * right[j]
        right[k] /= rows[k][k]
    return right, definite


class Minimiser:
    def __init__(
        self,
        axes: Sequence[sp.Symbol],
        parameters: Sequence[sp.Symbol],
        jet: Sequence[sp.Expr],
        margins: Sequence[sp.Expr] = (),
        evaluate: Callable[..., Array] | None = None,
    ) -> None:
        """`jet` is the value, the gradient and the Hessian in one flat sequence; `margins` must stay positive.

        `evaluate` stands in for the jet's own function on arrays, for a caller that has a more careful one.
        """
        self.size, self._variables, self._gradient = len(axes), (*axes, *parameters), jet[1 : 1 + len(axes)]
        self.jet, self.margins = evaluate or on_arrays(self._variables, jet), on_arrays(self._variables, margins)

    @cached_property
    def gradients(self) -> list[Callable[..., Array]]:
        return [on_arrays(self._variables, self._gradient, seed) for seed in SEEDS[1:]]

    def descend(
        self, start: Array, parameters: Array, settled: float = 0.0, most_steps: int = _MAX_STEPS
    ) -> tuple[Array, Array, Array]:
        """The last points, their Hessians, and which of them are minima.

        For a rough search, a decrement below `settled` is enough.
        """
        size, count = start.shape
        found, hessians, minima = start.copy(), np.full((size, size, count), np.nan), np.zeros(count, bool)
        active, point, step, height = np.arange(count), start, np.zeros_like(start), np.full(count, np.inf)
        for _ in range(most_steps):
            trial = self._inside(point, step, parameters)
            jet = self.jet(*trial, *parameters)
            gradient, hessian = jet[1 : 1 + size], jet[1 + size :].reshape(size, size, -1)
            newton, definite = solve_definite(hessian, gradient)
            decrement = (newton * gradient).sum(axis=0)
            better = np.isfinite(decrement) & (jet[0] <= height + 1e-9 * (1 + np.abs(jet[0])))
            point, step = np.where(better, trial, point), np.where(better, newton, step / 4)
            height = np.where(better, jet[0], height)
            small = (np.abs(newton) <= _LAST_STEP * np.abs(trial) + 1e-15 * np.abs(trial).max(axis=0) + 1e-17).all(0)
            done = better & definite & ((small & (decrement < _LAST_STEP**2)) | (decrement < settled))
            ended = done | ~np.isfinite(height) | (height < -1e40) | (point - step == point).all(axis=0)
            if ended.any():
                rows = active[ended]
                found[:, rows] = (point - step * done)[:, ended]
                hessians[..., rows], minima[rows] = hessian[..., ended], done[ended]
                going = np.flatnonzero(~ended)
                active, point, step, height = active[going], point[:, going], step[:, going], height[going]
                parameters = parameters[:, going]
                if not len(going):
                    break
        found[:, active] = point
        return found, hessians, minima

    def _inside(self, point: Array, step: Array, parameters: Array) -> Array:
        """Shortens `step` in place until it stays in the domain, which costs less than to evaluate the function."""
        trial = point - step
        rows = np.flatnonzero((self.margins(*trial, *parameters) <= 0).any(axis=0))
        for _ in range(64):
            if not len(rows):
                return trial
            step[:, rows] /= 2
            trial[:, rows] = point[:, rows] - step[:, rows]
            rows = rows[(self.margins(*trial[:, rows], *parameters[:, rows]) <= 0).any(axis=0)]
        trial[:, rows] = np.nan
        return trial

    def minima(self, start: Array, parameters: Array) -> tuple[Array, Array]:
        """NaN where there is none, and their Hessians."""
        point, hessian, settled = self.descend(start, parameters)
        return np.where(settled, point, np.nan), hessian

    def trials(self, point: Array, hessian: Array, parameters: Array) -> Array:
        """The minima, and the later trials, which take one more step from their own gradients."""
        slopes = [gradient(*point, *given) for gradient, given in zip(self.gradients, parameters[1:], strict=True)]
        return np.array([point, *(point - solve_definite(hessian, slope)[0] for slope in slopes)])
