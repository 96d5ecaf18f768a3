"""The maximum of the posterior density, which depends on the coordinates that the density is taken in."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import sympy as sp

from derive.declaration.model import Coordinates
from derive.estimators.mdl.aim import POSTERIOR
from derive.estimators.mdl.rule import MinimumDescriptionLength
from derive.estimators.rule import Rule
from derive.models.priors import PriorDensity, uniform_in


@dataclass(frozen=True, eq=False)
class PosteriorMode(MinimumDescriptionLength):
    """It is the MDL estimator whose ρ is the prior's density in those coordinates."""

    coordinates: Coordinates = field(kw_only=True)
    kind, name, aim = "posterior_mode", "posterior mode", POSTERIOR

    @property
    def title(self) -> str:
        return self.name

    @property
    def detail(self) -> str:
        return f"in {self.geometry.wording.coordinates(self.coordinates)}, {super().detail}"

    @property
    def own_coordinates(self) -> Coordinates:
        return self.coordinates

    @cached_property
    def coding_prior(self) -> PriorDensity:
        prior, flat = self.prior, uniform_in(self.likelihood, self.coordinates)
        given = prior.given if flat.given == 1 else self.geometry.local_field.tidy(prior.given / flat.given)
        return replace(prior, given=given, power=prior.power - flat.power + sp.S.Half)

    def substitutes(self) -> dict[str, Rule]:
        return {}
