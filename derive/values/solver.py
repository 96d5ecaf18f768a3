"""One entry point from a rule and data to a solution, keeping what does not depend on the data."""

from functools import cached_property

from sympy.core.function import AppliedUndef

from derive import limits
from derive.errors import InvalidInput
from derive.formulas.posterior import BayesForms, conjugacy
from derive.rules import BiasCorrected, ProjectedBayes, Rule, ShortestDescription
from derive.values.bayes import Projection
from derive.values.description import Descriptions
from derive.values.likelihood import Correction, maximum_likelihood
from derive.values.sample import Sample
from derive.values.solution import Solution

METHODS = ["auto", "quadrature", "mpmath"]


class Solver:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.forms = BayesForms(rule.prior) if isinstance(rule, ProjectedBayes) else None
        region = (
            rule.prior.region if isinstance(rule, ProjectedBayes | ShortestDescription) else rule.geometry.model.domain
        )
        self.unknown = [*map(str, region.constants)]
        if isinstance(rule, ProjectedBayes | ShortestDescription):
            self.unknown += map(str, rule.prior.given.atoms(AppliedUndef))

    @cached_property
    def _engine(self) -> Projection | Descriptions | Correction | None:
        if self.forms:
            return Projection(self.forms)
        if isinstance(self.rule, ShortestDescription):
            return Descriptions(self.rule)
        return Correction(self.rule) if isinstance(self.rule, BiasCorrected) else None

    @property
    def needs_audit(self) -> bool:
        """Whether a closed form rests on a stationary point that is not known to be the minimum."""
        if not isinstance(self.rule, ShortestDescription) or self.rule.geometry.model.unspecified:
            return False
        return conjugacy(self.rule.prior.over_jeffreys) is None

    def solve(self, sample: Sample, digits: int | None, method: str) -> tuple[Solution, int]:
        """The solution, and the digits to report."""
        if self.unknown:
            raise InvalidInput(f"{self.unknown[0]} is symbolic; numbers need a value for it")
        if isinstance(self._engine, Projection):
            return self._engine.solve(sample, digits, method)
        solution = self._engine.solve(sample) if self._engine else maximum_likelihood(sample)
        return solution, digits or limits.DEFAULT_DIGITS
