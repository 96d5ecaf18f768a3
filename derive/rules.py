"""The four estimators, as plain records of what defines them."""

from dataclasses import dataclass
from typing import ClassVar

from derive.declaration.model import Coordinates
from derive.geometry.geometry import Geometry
from derive.priors import Weight


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    geometry: Geometry
    kind: ClassVar[str] = "mle"
    title: ClassVar[str] = "maximum likelihood"
    detail: ClassVar[str] = ""


@dataclass(frozen=True, eq=False)
class BiasCorrected:
    """Equation (13)."""

    geometry: Geometry
    unbiased_in: Coordinates
    kind: ClassVar[str] = "bias_corrected"
    title: ClassVar[str] = "bias-corrected MLE"

    @property
    def detail(self) -> str:
        return f"unbiased in {', '.join(map(str, self.unbiased_in.symbols))}"


@dataclass(frozen=True, eq=False)
class _WithPrior:
    geometry: Geometry
    prior: Weight

    @property
    def detail(self) -> str:
        return f"prior {self.prior.label}"


@dataclass(frozen=True, eq=False)
class ShortestDescription(_WithPrior):
    """Section V."""

    local: bool = False
    kind: ClassVar[str] = "mdl"

    @property
    def title(self) -> str:
        return "local MDL" if self.local else "MDL"


@dataclass(frozen=True, eq=False)
class ProjectedBayes(_WithPrior):
    """Proposition 1."""

    kind: ClassVar[str] = "projected_bayes"
    title: ClassVar[str] = "projected Bayes"


@dataclass(frozen=True, eq=False)
class PosteriorAverage(ProjectedBayes):
    """The posterior mean of a function itself, rather than the function at the posterior mean of η."""

    kind: ClassVar[str] = "posterior_mean"
    title: ClassVar[str] = "posterior mean"


Rule = MaximumLikelihood | BiasCorrected | ShortestDescription | ProjectedBayes
