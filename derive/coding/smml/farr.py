"""Farr's dynamic programme: the best way to cut a row of atoms into runs, by equation (7)."""

import numpy as np

from derive.coding.smml.dual import Dual
from derive.errors import PrecisionNotReached
from derive.evaluation.on_arrays import Array
from derive.progress import progress


class PointMasses:
    """Masses at rising values of the sum. `alone` gives θ·s − nψ for an atom on the boundary, by its index."""

    def __init__(self, dual: Dual, totals: Array, mass: Array, alone: dict[int, float] | None = None) -> None:
        self.dual, self.totals, self.mass, self.alone = dual, totals, mass, alone or {}
        theta = dual.theta(totals[:, None])[:, 0]
        self.unreachable = [k for k in np.flatnonzero(np.isnan(theta) & (mass > 0)) if k not in self.alone]
        self._known = totals[np.isfinite(theta)], theta[np.isfinite(theta)]
        # Every partition shares Σ r·(θ·s − nψ) at the MLE. Without it the costs are small, and round off less.
        psi = dual.psi(theta[:, None])
        self._own = theta * totals - psi
        self._own[list(self.alone)] = list(self.alone.values())
        self._own = np.nan_to_num(self._own)
        self.rounding = float(np.finfo(float).eps * np.nansum(mass * (np.abs(theta * totals) + np.abs(psi))))
        self.skipped = 0.0  # the mass of the heaviest run whose cost could not be found

    def fit(self, centre: Array) -> Array:
        """θ·centre − nψ at the member with that mean."""
        start = None if self.dual.explicit or not len(self._known[0]) else np.interp(centre, *self._known)[:, None]
        theta = self.dual.theta(centre[:, None], start)
        fit: Array = theta[:, 0] * centre - self.dual.psi(theta)
        for index, value in self.alone.items():
            fit[np.abs(centre - self.totals[index]) < 1e-14 * (1 + abs(self.totals[index]))] = value
        return fit

    def costs(self, first: int) -> Array:
        """Of the runs from this atom to each later one."""
        mass, totals = self.mass[first:], self.totals[first:]
        q = np.cumsum(mass)
        centre = totals[0] + np.cumsum(mass * (totals - totals[0])) / q
        cost = np.cumsum(mass * self._own[first:]) - q * (np.log(q) + self.fit(centre))
        unknown = ~np.isfinite(cost)
        cost[unknown], self.skipped = np.inf, q[unknown].max(initial=self.skipped)
        cost[: np.searchsorted(q, 0, "right")] = 0  # runs whose mass underflows
        return cost

    def best(self, regions: int | None = None, toll: float = 0.0, rebate: float = 0.0) -> list[tuple[float, list[int]]]:
        """The least cost and the first atom of each run: for any number of runs, or for 1, …, `regions` runs.

        Each run costs `toll` more, and the last atom by itself `rebate` less. It works back from the last atom,
        so that a thin right tail is cut to its own relative accuracy.
        """
        count, layers = len(self.mass), 1 if regions is None else regions + 1
        least, following = np.full((layers, count + 1), np.inf), np.zeros((layers, count), int)
        least[0, count] = 0
        before, after = (slice(None),) * 2 if regions is None else (slice(-1), slice(1, None))
        with progress("cutting", "values") as advance:
            for first in reversed(range(count)):
                options = least[before, first + 1 :] + (self.costs(first) + (toll - rebate * (first == count - 1)))
                choice = options.argmin(axis=1)
                least[after, first], following[after, first] = (
                    options[np.arange(len(choice)), choice],
                    first + 1 + choice,
                )
                advance(1)
        found = []
        for layer in range(layers)[after]:
            if not np.isfinite(least[layer, 0]):
                raise PrecisionNotReached("the cells' code lengths cannot be found in double precision", 0)
            firsts = [0]
            while (step := int(following[max(layer + 1 - len(firsts), 0), firsts[-1]])) < count:
                firsts.append(step)
            found.append((float(least[layer, 0]), firsts))
        return found
