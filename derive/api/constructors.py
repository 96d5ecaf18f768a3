"""The functions that make estimators."""

from derive.api.arguments import Coords, PriorLike
from derive.api.estimator import Estimator
from derive.api.family import Family, require_family
from derive.errors import InvalidInput
from derive.estimators.bias_corrected import BiasCorrected
from derive.estimators.bias_reduced import MeanReduced, MedianReduced
from derive.estimators.maximum_likelihood import MaximumLikelihood
from derive.estimators.mdl.rule import MinimumDescriptionLength
from derive.estimators.posterior_mode import PosteriorMode
from derive.estimators.projected_bayes import ProjectedBayes
from derive.models.priors import read_prior
from derive.public_calls import public


@public
def mle(family: Family) -> Estimator:
    """The maximum-likelihood estimator: η = x̄."""
    return Estimator(family, MaximumLikelihood(require_family(family).likelihood))


@public
def bias_corrected(family: Family, unbiased_in: Coords = "theta") -> Estimator:
    """The MLE with its 1/N bias removed in some coordinates, by equation (13)."""
    geometry = require_family(family).geometry
    return Estimator(family, BiasCorrected(family.likelihood, geometry.coordinates(unbiased_in)))


@public
def mdl(family: Family, prior: PriorLike | None = None, local: bool = False) -> Estimator:
    """The MDL estimator of Section V, which is Wallace and Freeman's MML87: it maximises p(x^N | θ) w/√det g.

    The prior is by default "uniform-eta", or off a full family "uniform-standard".
    With `local`, the stationary point next to the MLE; under "uniform-eta" that is Firth's estimator.
    """
    likelihood = require_family(family).likelihood
    if prior is None:
        prior = "uniform-standard" if family.model.form else "uniform-eta"
    return Estimator(family, MinimumDescriptionLength(likelihood, bool(local), prior=read_prior(likelihood, prior)))


@public
def projected_bayes(family: Family, prior: PriorLike = "jeffreys") -> Estimator:
    """The member closest to the Bayes mixture: its η is the posterior mean of η (Proposition 1)."""
    likelihood = require_family(family).likelihood
    return Estimator(family, ProjectedBayes(likelihood, prior=read_prior(likelihood, prior)))


@public
def bias_reduced(family: Family, kind: str = "mean", unbiased_in: Coords = "standard") -> Estimator:
    """The root of Firth's (1993) adjusted score, or for the "median" that of Kenne Pagui, Salvan and Sartori (2017).

    Unlike the bias-corrected MLE, it may exist where the MLE is on the boundary.

    >>> import families
    >>> bias_reduced(families.normal()).formula()[1]
    N*variance/(N - 1)
    """
    if kind not in ("mean", "median"):
        raise InvalidInput(f"kind must be 'mean' or 'median', not {kind!r}")
    coordinates = require_family(family).geometry.coordinates(unbiased_in)
    return Estimator(family, (MeanReduced if kind == "mean" else MedianReduced)(family.likelihood, coordinates))


@public
def posterior_mode(family: Family, prior: PriorLike = "jeffreys", coords: Coords = "standard") -> Estimator:
    """The maximum of the posterior density with respect to some coordinates.

    >>> import families
    >>> posterior_mode(families.bernoulli(), "uniform-standard", "theta").formula()[0]
    (N*p + 1)/(N + 2)
    """
    likelihood, coordinates = require_family(family).likelihood, family.geometry.coordinates(coords)
    return Estimator(family, PosteriorMode(likelihood, prior=read_prior(likelihood, prior), coordinates=coordinates))
