"""The posterior mean of a function itself, rather than the function at the posterior mean of η."""

from derive.estimators.projected_bayes import ProjectedBayes
from derive.expansions.calculus import Calculus
from derive.expansions.series import Expander


class PosteriorAverage(ProjectedBayes):
    kind, name = "posterior_mean", "posterior mean"

    def expander(self, calculus: Calculus) -> Expander:
        return self.likelihood.bayes_series(calculus, self.prior, projected=False)
