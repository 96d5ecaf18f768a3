"""The posterior mean of a function itself, rather than the function at the posterior mean of η."""

import sympy as sp

from derive.estimators.projected_bayes import BayesSeries, ProjectedBayes
from derive.expansions.calculus import Calculus, Element
from derive.expansions.series import Expander


class PosteriorAverage(ProjectedBayes):
    kind, name = "posterior_mean", "posterior mean"

    def expander(self, calculus: Calculus) -> Expander:
        return _AverageSeries(self, calculus)


class _AverageSeries(BayesSeries):
    def estimate(self, function: sp.Expr, order: int) -> list[Element]:
        return [self.posterior().average(self.taylor(function), k) for k in range(order + 1)]
