"""The root of η − a(θ)/N = x̄ for many rows, as the member whose mean is x̄ + a/N, over and over."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from derive.batch.inverse import Inverse
from derive.evaluation.on_arrays import Array, on_arrays
from derive.evaluation.stochastic_rounding import Perturbed
from derive.numerics.optimize.on_arrays import CONTRACTION, fixed_points


class AdjustedMeans:
    def __init__(self, inverse: Inverse, adjustment: Sequence[sp.Expr]) -> None:
        theta = inverse.geometry.theta
        self.inverse, self.size = inverse, len(theta)
        self._adjustment, self._in_trials = on_arrays(theta, adjustment), Perturbed(theta, adjustment)

    def __call__(self, given: Array) -> Array:
        """From the trials of N, the mean and the MLE to those of θ. NaN where the steps do not shrink."""
        n, mean = given[:, :1], given[:, 1 : 1 + self.size]

        def step(state: Array, rows: Array) -> tuple[Array, Array]:
            """Its length is in standard deviations of one observation's statistic."""
            theta, eta = np.split(state, 2)
            moved = mean[0][:, rows] + self._adjustment(*theta) / n[0][:, rows]
            found = self.inverse.solve(moved, theta)[0]
            return np.vstack([found, moved]), np.sqrt(np.abs(((found - theta) * (moved - eta)).sum(axis=0)))

        theta = fixed_points(step, np.vstack([given[0, 1 + self.size :], mean[0]]))[: self.size]
        means = mean + self._in_trials(np.broadcast_to(theta, mean.shape)) / n
        trials = self.inverse.minimiser.trials(*self.inverse.solve(means[0], theta), means)
        # The steps that are left out, and what they would make of the rounding, add up to this many times the last.
        trials[1:] += (trials[1:] - theta) / (1 - CONTRACTION)
        return trials
