"""MDL minima for many rows, for smooth priors. A row that is not plainly settled is NaN."""

from itertools import product

import numpy as np

from derive.batch.posteriors import ManyModes
from derive.estimators.mdl.search import DescriptionLength
from derive.estimators.mdl.starts import steps_over
from derive.estimators.mdl.uniqueness import is_smooth
from derive.evaluation.on_arrays import Array, on_arrays
from derive.evaluation.stochastic_rounding import Perturbed
from derive.failures import Unresolved
from derive.models.priors import PriorDensity
from derive.numerics.integrate.lattice import unit_scales

_RADII = np.sinh(np.linspace(0, 6, 49))[1:]  # in standard errors


class ShortestLengths(ManyModes):
    """θ at the minimum reached from the MLE, provided that the length rises from it in every direction tried."""

    def __init__(self, prior: PriorDensity, length: DescriptionLength, local: bool) -> None:
        (piece, surface, bumps, features), *others = length.pieces
        if others or bumps or features or not is_smooth(prior) or (prior.geometry.size > 3 and not local):
            raise Unresolved("only the full search handles this description length")
        super().__init__(prior.likelihood, piece.cell, -surface.length, with_volume=False)
        self.local, self.length = local, on_arrays(self.variables, [-self.height])
        self.bends = [] if local else prior.over_jeffreys.bends
        self.error = on_arrays(prior.geometry.theta, [prior.geometry.inverse_metric[k, k] for k, _, _ in self.bends])
        self.theta = Perturbed(self.chart.y, [self.chart.axes[axis] for axis in prior.geometry.theta])

    def __call__(self, given: Array) -> Array:
        parameters, start = self.split(given)
        y = self.minimiser.trials(*self.minimiser.minima(start, parameters[0]), parameters)
        sure = np.isfinite(given[0]).all(axis=0) & self._rises(y[0], start - y[0], np.arange(1, 9) / 8, parameters[0])
        mle = given[0, len(self.parameters) :]
        for (k, position, width), variance in zip(self.bends, self.error(*mle), strict=True):
            sure &= ~steps_over(width, np.abs(mle[k] - position) + np.sqrt(variance / parameters[0, 0]))
        if not self.local:
            size = len(start)
            scales = unit_scales(self.minimiser.jet(*y[0], *parameters[0])[1 + size :].reshape(size, size, -1))
            for direction in filter(any, product((-1.0, 0.0, 1.0), repeat=size)):
                sure &= self._rises(y[0], (scales @ direction).T, _RADII, parameters[0])
                sure &= self._rises(y[0], np.array(direction)[:, None], _RADII[::4] / 8, parameters[0])
        return np.where(sure, self.theta(y), np.nan)

    def _rises(self, origin: Array, direction: Array, radii: Array, parameters: Array) -> Array:
        """Far out, where rounding blurs the length, it need only stay well above its minimum."""
        lowest = previous = self.length(*origin, *parameters)[0]
        rising = np.isfinite(lowest)
        for radius in radii:
            length = self.length(*(origin + radius * direction), *parameters)[0]
            rising &= ~(length < np.minimum(previous - 1e-9 * (1 + np.abs(previous)), lowest + 50))
            previous = np.where(np.isnan(length), previous, length)
        return rising
