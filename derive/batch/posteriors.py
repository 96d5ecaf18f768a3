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
from derive.numerics.integrate.many_rows import STEPS, RowIntegrals
from derive.numerics.optimize.minimise import jet_of
from derive.numerics.optimize.on_arrays import Minimiser
from derive.symbolic.shared_parts import substitute

_SENSITIVITY = 200  # how much less accurate than η its θ may be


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
        integrand, *others = expectations.integrands
        if others or integrand.features or len(integrand.cell.axes) not in STEPS:
            raise Unresolved("only the tuned integrator handles this posterior")
        super().__init__(expectations.weight.likelihood, integrand.cell, integrand.log_density, with_volume=True)
        expressions = [self.height, *substitute(integrand.observables, self.chart.axes)]
        self.integrals = RowIntegrals(self.variables, expressions, spread / _SENSITIVITY)

    def __call__(self, given: Array) -> Array:
        parameters, start = self.split(given)
        mode, hessians = self.minimiser.minima(start, parameters[0])
        return self.integrals(np.where(np.isfinite(given[0]).all(axis=0), mode, np.nan), hessians, parameters)
