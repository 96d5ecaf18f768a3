"""Posterior means for many rows, for smooth priors. A row that is not plainly settled is NaN."""

import numpy as np
import sympy as sp

from derive.evaluation.on_arrays import Array, on_arrays
from derive.evaluation.stochastic_rounding import SPREAD
from derive.failures import Unresolved
from derive.inference.posterior_integrals import PosteriorIntegrals
from derive.models.likelihood import Likelihood
from derive.numerics.cells import Cell
from derive.numerics.chart import chart_of
from derive.numerics.integrate.grid import grid, unit_scales
from derive.numerics.optimize.minimise import jet_of
from derive.numerics.optimize.on_arrays import Minimiser
from derive.symbolic.shared_parts import substitute

_STEPS = {1: (0.25, 0.0625), 2: (0.3, 0.15, 0.075, 0.0375)}  # by the number of axes
_NODES_AT_ONCE = 1 << 15


class ManyModes:
    """The maximum of a function on a cell, in the cell's chart. The trials given are of (N, mean, MLE)."""

    def __init__(self, likelihood: Likelihood, cell: Cell, height: sp.Expr, with_volume: bool) -> None:
        self.chart, self.parameters = chart_of(cell.axes, cell.bounds), likelihood.data
        self.height = substitute([height], self.chart.axes)[0] + self.chart.log_volume * int(with_volume)
        self.variables = (*self.chart.y, *self.parameters)
        self.minimiser = Minimiser(self.chart.y, self.parameters, jet_of(-self.height, self.chart.y))
        self.locate = on_arrays(likelihood.theta, self.chart.inverse)

    def split(self, given: Array) -> tuple[Array, Array]:
        """The trials of the parameters, and the MLE's place in the chart, or its middle for one outside."""
        count = len(self.parameters)
        return given[:, :count], np.nan_to_num(self.locate(*given[0, count:]), nan=0.1, posinf=0.1, neginf=0.1)


class PosteriorMeans(ManyModes):
    """The logarithm of the posterior's mass, then the means of the observables."""

    def __init__(self, expectations: PosteriorIntegrals, spread: float = SPREAD) -> None:
        self.tolerance = spread / 200  # θ can be that much more sensitive than η
        integrand, *others = expectations.integrands
        if others or integrand.features or len(integrand.cell.axes) not in _STEPS:
            raise Unresolved("only the tuned integrator handles this posterior")
        super().__init__(expectations.weight.likelihood, integrand.cell, integrand.log_density, with_volume=True)
        expressions = [self.height, *substitute(integrand.observables, self.chart.axes)]
        self.count, self.functions = len(expressions), [on_arrays(self.variables, expressions, s) for s in (0, 1)]

    def __call__(self, given: Array) -> Array:
        parameters, start = self.split(given)
        mode, hessians, settled = self.minimiser.descend(start, parameters[0])
        scales, result = unit_scales(hessians), np.full((len(given), self.count, len(settled)), np.nan)
        rows = np.flatnonzero(settled & np.isfinite(given[0]).all(axis=0))
        for step, reach in zip(_STEPS[len(mode)], (25, 80, 80, 80), strict=False):
            if not len(rows):
                break
            rule = grid(len(mode), step, reach)
            for part in np.array_split(rows, min(len(rows) * len(rule.weights) // _NODES_AT_ONCE + 1, len(rows))):
                y = mode[:, part, None] + np.moveaxis(scales[part] @ rule.nodes, 1, 0)
                values = self.functions[0](*y, *parameters[0][:, part, None])
                noisy = self.functions[1](*y[..., rule.coarse], *parameters[1][:, part, None])
                fine, sizes, rim = _moments(values, rule.weights, rule.shell)
                rough = (rule.weights[rule.coarse] * 2 ** len(mode), rule.shell[rule.coarse])
                coarse, noise = _moments(values[..., rule.coarse], *rough)[0], _moments(noisy, *rough)[0]
                # Halving the step about squares the error; the power 3/2 leaves room.
                error = sizes * ((np.abs(coarse - fine) / sizes) ** 1.5 + 10 * rim)
                good = (error < self.tolerance * sizes).all(axis=0)
                error[1::2] *= -1
                result[..., part[good]] = np.array([fine, fine + error, fine + noise - coarse])[..., good]
            rows = rows[np.isnan(result[0, 0, rows])]
        result[:, 0] += np.log(np.abs(np.linalg.det(np.nan_to_num(scales))))
        return result


def _moments(values: Array, weights: Array, shell: Array) -> tuple[Array, Array, Array]:
    """The log-mass and the means, the scale of each, and the share of each that lies on the rim."""
    usable = np.isfinite(values).all(axis=0)
    rim = shell >= np.where(usable, shell.max(), shell - 1).min(axis=-1, keepdims=True)  # an overflow ends the rule
    values = np.where(usable, values, 0)
    top = np.where(usable, values[0], -np.inf).max(axis=-1, keepdims=True, initial=-np.inf)
    density = np.where(usable, np.exp(values[0] - top), 0) * weights
    values[0] = 1
    terms = values * density
    totals, sizes = terms.sum(axis=-1), np.abs(terms).sum(axis=-1)
    means = totals / totals[0]
    means[0] = np.log(totals[0]) + top[:, 0]
    return means, sizes / totals[0], np.abs(terms * rim).sum(axis=-1) / sizes
