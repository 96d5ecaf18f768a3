"""The posterior for given data."""

from __future__ import annotations

from collections.abc import Callable

import mpmath
import sympy as sp

from derive.api.arguments import Expression, Numbers, Observations, PriorLike
from derive.api.family import Family, require_family
from derive.api.observations import data_of
from derive.certainty import Certainty
from derive.errors import require_numbers
from derive.inference.digits import read_digits
from derive.inference.mixture import Mixture
from derive.inference.sample import Sample
from derive.models.priors import PriorDensity, read_prior
from derive.public_calls import public
from derive.symbolic.arguments import parse, parse_numbers


class Posterior:
    """The posterior for given data. Every number has `digits` right digits."""

    certainty = Certainty.CHECKED  # as is every quadrature

    def __init__(self, mixture: Mixture) -> None:
        self._mixture, self.digits = mixture, mixture.digits

    def __reduce__(self) -> tuple[Callable[..., Posterior], tuple]:
        sample = self._mixture.sample
        return _posterior, (self._mixture.weight, sample.n, sample.mean, self.digits)

    @public
    def expectation(self, of: Expression) -> mpmath.mpf:
        """The posterior mean of an expression in θ, η or the standard parameters."""
        return self._mixture.expectation(parse(of, self._mixture.weight.geometry.scope, "of"), str(of))

    @public
    def predictive(self, x: Numbers) -> mpmath.mpf:
        """The Bayes predictive density f_w of Section III at a new observation, carrier included."""
        return self._mixture.predictive(parse_numbers(x, "x"))

    @public
    def log_evidence(self, normalise: bool = True) -> mpmath.mpf:
        """ln ∫ exp(N (θ·x̄ − ψ)) w dθ with w scaled to integrate to 1. Add Σ ln carrier(x_t) for the data's density."""
        return self._mixture.log_evidence(normalise)


@public
def _posterior(weight: PriorDensity, n: sp.Expr, mean: tuple[sp.Expr, ...], digits: int) -> Posterior:
    return Posterior(Mixture(weight, Sample(weight.likelihood, n, mean), digits))


@public
def posterior(
    family: Family,
    prior: PriorLike,
    data: Observations,
    digits: int | None = None,
    *,
    weights: Observations | None = None,
    unit: str | None = None,
    exposure: Observations | None = None,
    censored: Observations | None = None,
) -> Posterior:
    """The posterior for some observations, with the options of `fit`. No estimate need exist.

    >>> import families
    >>> float(posterior(families.poisson(), "jeffreys", [0, 0, 3, 1]).expectation("rate"))
    1.125
    """
    read = data_of(require_family(family), data, weights, unit, exposure, censored)
    weight, digits = read_prior(family.likelihood, prior).on(read.likelihood), read_digits(digits)
    require_numbers(weight.region.constants)
    if weight.power:
        read.likelihood.require_expectations("Jeffreys' prior")
    return Posterior(Mixture(weight, read.sample(digits), digits))
