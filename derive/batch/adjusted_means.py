"""The root of η − a(θ)/N = x̄ for many rows, as the member whose mean is x̄ + a/N, over and over."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from derive.batch.inverse import Inverse
from derive.evaluation.on_arrays import Array, on_arrays
from derive.evaluation.stochastic_rounding import Perturbed

_SHRINKS = 0.7  # each step must be at most this share of the one before, or the root may not be the one next to the MLE
_SETTLED = 1e-14  # a step, in standard deviations of one observation's statistic
_NOISE = 1e-9  # below this, rounding may keep a step from shrinking
_MAX_STEPS = 100


class AdjustedMeans:
    def __init__(self, inverse: Inverse, adjustment: Sequence[sp.Expr]) -> None:
        theta = inverse.geometry.theta
        self.inverse, self.size = inverse, len(theta)
        self._adjustment, self._in_trials = on_arrays(theta, adjustment), Perturbed(theta, adjustment)

    def __call__(self, given: Array) -> Array:
        """From the trials of N, the mean and the MLE to those of θ. NaN where the steps do not shrink."""
        n, mean = given[:, :1], given[:, 1 : 1 + self.size]
        theta, eta = given[0, 1 + self.size :].copy(), mean[0].copy()
        last, rows = np.full(theta.shape[1], np.inf), np.arange(theta.shape[1])
        for _ in range(_MAX_STEPS):
            moved = mean[0][:, rows] + self._adjustment(*theta[:, rows]) / n[0][:, rows]
            found = self.inverse.solve(moved, theta[:, rows])[0]
            step = np.sqrt(np.abs(((found - theta[:, rows]) * (moved - eta[:, rows])).sum(axis=0)))
            shrinks = step <= _SHRINKS * last[rows]
            theta[:, rows], eta[:, rows], last[rows] = np.where(shrinks | (step < _NOISE), found, np.nan), moved, step
            if not len(rows := rows[shrinks & (step > _SETTLED)]):
                break
        means = mean + self._in_trials(np.broadcast_to(theta, mean.shape)) / n
        trials = self.inverse.minimiser.trials(*self.inverse.solve(means[0], theta), means)
        # The steps that are left out, and what they would make of the rounding, add up to this many times the last.
        trials[1:] += (trials[1:] - theta) / (1 - _SHRINKS)
        return trials
