"""The four estimators, as plain records of what defines them."""

from dataclasses import dataclass
from typing import ClassVar

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.declaration.model import Coordinates
from derive.geometry.geometry import Geometry
from derive.models.priors import PriorDensity


@dataclass(frozen=True, eq=False)
class Rule:
    geometry: Geometry
    kind: ClassVar[str]
    name: ClassVar[str]

    @property
    def title(self) -> str:
        return self.name

    @property
    def detail(self) -> str:
        return ""

    @property
    def constants(self) -> tuple[sp.Symbol, ...]:
        """Those that are still symbolic."""
        return self.geometry.model.domain.constants

    @property
    def symbolic(self) -> tuple[sp.Expr, ...]:
        """What stands in the way of numbers."""
        return self.constants


@dataclass(frozen=True, eq=False)
class MaximumLikelihood(Rule):
    kind = "mle"
    name = "maximum likelihood"


@dataclass(frozen=True, eq=False)
class BiasCorrected(Rule):
    """Equation (13)."""

    unbiased_in: Coordinates
    kind = "bias_corrected"
    name = "bias-corrected MLE"

    @property
    def detail(self) -> str:
        return f"unbiased in {', '.join(map(str, self.unbiased_in.symbols))}"


@dataclass(frozen=True, eq=False)
class WithPrior(Rule):
    prior: PriorDensity

    @property
    def detail(self) -> str:
        return f"prior {self.prior.label}"

    @property
    def constants(self) -> tuple[sp.Symbol, ...]:
        return self.prior.region.constants

    @property
    def symbolic(self) -> tuple[sp.Expr, ...]:
        return *self.constants, *self.prior.given.atoms(AppliedUndef)


@dataclass(frozen=True, eq=False)
class MinimumDescriptionLength(WithPrior):
    """Section V."""

    local: bool = False
    kind = "mdl"
    name = "MDL"

    @property
    def title(self) -> str:
        return f"local {self.name}" if self.local else self.name


@dataclass(frozen=True, eq=False)
class ProjectedBayes(WithPrior):
    """Proposition 1."""

    kind = "projected_bayes"
    name = "projected Bayes"


@dataclass(frozen=True, eq=False)
class PosteriorAverage(ProjectedBayes):
    """The posterior mean of a function itself, rather than the function at the posterior mean of η."""

    kind = "posterior_mean"
    name = "posterior mean"
