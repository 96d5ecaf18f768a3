"""The distribution of the mean of the statistic, as weighted points."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from derive.evaluation.on_arrays import Array

SUM, QUADRATURE, SIMULATION = "exact sum", "quadrature", "simulation"
NOT_COMPUTED = "not computed"


@dataclass(frozen=True)
class Law:
    method: str
    means: Array  # (d, points)
    weights: Array
    fringe: Array  # the last points before the tails were cut, whose share bounds what was left out
    least: float  # the weight below which points were left out
    coarse: Array | None = None  # the weights of the rule with twice the step
    mles: Array | None = None  # each point's MLE, which keeps digits that its mean loses next to the boundary

    @property
    def is_complete(self) -> bool:
        """Whether it lists every mean that can occur."""
        return self.method == SUM and not self.least

    def only(self, kept: Array) -> "Law":
        optional = [None if part is None else part[..., kept] for part in (self.coarse, self.mles)]
        return Law(self.method, self.means[:, kept], self.weights[kept], self.fringe[kept], self.least, *optional)

    def above(self, least: float) -> "Law":
        """Without the points of less weight."""
        if self.weights.min() >= least:
            return self
        law = self.only(self.weights >= least)
        return Law(law.method, law.means, law.weights, law.weights < least * 1e3, least, law.coarse, law.mles)

    def exact_mean(self, index: int, n: int) -> list[Any]:
        """Whole sums over n as fractions, since 1/3 and 2/3 lie on a boundary that their doubles miss."""
        mean = self.means[:, index]
        sums = np.round(mean * n)
        return [Fraction(int(total), n) for total in sums] if (sums / n == mean).all() else mean.tolist()

    def expect(self, values: Array) -> tuple[float, float]:
        """A mean with its error, which for a simulation is one standard error."""
        weights = self.weights / self.weights.sum()
        mean = float(weights @ values)
        if self.method == SIMULATION:
            return mean, float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.inf
        error = 10 * float(weights[self.fringe] @ np.abs(values[self.fringe]))
        return mean, error + (0 if self.coarse is None else abs(float(self.coarse @ values / self.coarse.sum()) - mean))
