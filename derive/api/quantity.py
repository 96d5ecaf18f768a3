"""Estimating one quantity: the prior that removes its bias, and its posterior mean."""

from __future__ import annotations

import mpmath
import sympy as sp

from derive.api.arguments import Coords, Expression, Number, Numbers, PriorLike
from derive.api.estimator import Estimator, series_of
from derive.api.family import Family, require_family
from derive.api.results import Series
from derive.errors import InvalidInput, NoClosedForm, as_typed
from derive.estimators.posterior_mean import PosteriorAverage
from derive.estimators.unbiasing_prior import Unbiasing
from derive.models.priors import Prior, read_prior
from derive.public_calls import public
from derive.reports.display import Displayed
from derive.reports.document import Document
from derive.symbolic.arguments import parse
from derive.symbolic.printing import mathematics

_TITLES = {"projected_bayes": "projected Bayes", "mdl": "MDL"}


class UnbiasingEquation(Displayed):
    """What a prior w(θ) dθ must satisfy for the estimate of a quantity to have no bias of order 1/N.

    >>> import families
    >>> problem = UnbiasingEquation(families.normal(), of="sqrt(variance)")
    >>> problem.bias("jeffreys"), problem.bias(problem.prior())
    (3*sqrt(variance)/4, 0)
    """

    @public
    def __init__(self, family: Family, of: Expression, estimator: str = "projected_bayes") -> None:
        if (kind := str(estimator).replace("-", "_")) not in _TITLES:
            raise InvalidInput(f"estimator must be 'projected_bayes' or 'mdl', not {estimator!r}")
        geometry = require_family(family).geometry
        family.model.require_full("an unbiasing prior")
        self.family, self.title = family, f"the {_TITLES[kind]} estimate of {of}"
        self._problem = Unbiasing(
            family.likelihood, geometry.best_frame("standard"), parse(of, geometry.scope, "of"), kind == "mdl"
        )

    @property
    @public
    def equation(self) -> sp.Eq:
        return self.family.present(self._problem.equation)

    @public
    def bias(self, prior: PriorLike) -> sp.Expr:
        """The coefficient of 1/N in the bias under a candidate prior: zero if the candidate solves the equation."""
        return self.family.present(self._problem.bias(read_prior(self.family.likelihood, prior)))

    @public
    def prior(self) -> Prior:
        """A solution, whose density is written in θ and is with respect to dθ."""
        if (solution := self._problem.solution) is None:
            equation = self.equation
            raise NoClosedForm(
                f"no closed-form solution was found to {mathematics(equation)}",
                advice=as_typed("UnbiasingEquation(...).bias(prior)", "--prior") + " tests a candidate.",
            )
        (in_theta,) = self._problem.frame.in_theta([solution])
        return Prior(self.family.present(self.family.geometry.local_field.tidy(in_theta)))

    @public
    def document(self) -> Document:
        from derive.reports.unbiasing import unbiasing_document

        return unbiasing_document(self._problem, self.title)


def unbiasing_prior(family: Family, of: Expression, estimator: str = "projected_bayes") -> Prior:
    """The prior under which the projected Bayes or MDL estimate of a quantity is unbiased to order 1/N.

    >>> import families
    >>> unbiasing_prior(families.poisson(), of="exp(-rate)").density
    exp(exp(t)/2)
    """
    return UnbiasingEquation(family, of, estimator).prior()


class PosteriorMean:
    """The posterior mean of a quantity, which is not that quantity at the projected Bayes estimate."""

    @public
    def __init__(self, family: Family, prior: PriorLike, of: Expression) -> None:
        geometry = require_family(family).geometry
        self._average, self.of = (
            Estimator(family, PosteriorAverage(family.likelihood, prior=read_prior(family.likelihood, prior))),
            of,
        )
        parse(of, geometry.scope, "of")

    def __repr__(self) -> str:
        return f"<posterior mean of {self.of}, {self._average.rule.detail}, for {self._average.family.name}>"

    def expansion(self, order: int = 1, written_in: Coords | None = None) -> Series:
        """As a formal series in 1/N about the quantity's MLE."""
        return series_of(self._average, "posterior mean", self.of, order, written_in)

    def bias(self, order: int = 1, written_in: Coords | None = None) -> Series:
        return self._average.bias(self.of, order, written_in)

    def mse(self, order: int = 1, written_in: Coords | None = None) -> Series:
        return self._average.mse(self.of, order, written_in)

    def evaluate(self, n: Number, mean: Numbers, digits: int | None = None) -> mpmath.mpf:
        return self._average.posterior(n, mean, digits).expectation(self.of)


def posterior_mean(family: Family, prior: PriorLike = "jeffreys", *, of: Expression) -> PosteriorMean:
    """The estimator E[of | data].

    >>> import families
    >>> posterior_mean(families.poisson(), "jeffreys", of="exp(-rate)").bias().terms[1]
    ((2*rate - 1)*exp(-rate)/2,)
    """
    return PosteriorMean(family, prior, of)
