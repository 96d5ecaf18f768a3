"""One entry point from a rule to its formula or its value, keeping what does not depend on the data."""

from functools import cached_property

from derive import limits
from derive.declaration.model import Coordinates
from derive.errors import require_numbers
from derive.formulas.exact import ClosedForm, closed_form
from derive.formulas.posterior import BayesForms, conjugacy
from derive.geometry.frame import Frame
from derive.geometry.means import Means
from derive.rules import BiasCorrected, ProjectedBayes, Rule, ShortestDescription
from derive.values.audit import audit
from derive.values.bayes import Projection
from derive.values.description import Descriptions
from derive.values.likelihood import Correction, maximum_likelihood
from derive.values.sample import Sample
from derive.values.solution import Solution

METHODS = ["auto", "quadrature", "mpmath"]


class Solver:
    def __init__(self, rule: Rule, means: Means) -> None:
        self.rule, self.means = rule, means
        self.forms = BayesForms(rule.prior) if isinstance(rule, ProjectedBayes) else None

    @cached_property
    def _engine(self) -> Projection | Descriptions | Correction | None:
        if self.forms:
            return Projection(self.forms)
        if isinstance(self.rule, ShortestDescription):
            return Descriptions(self.rule)
        return Correction(self.rule, self.rule.unbiased_in) if isinstance(self.rule, BiasCorrected) else None

    @property
    def integrates(self) -> bool:
        """Whether an estimate costs a quadrature."""
        return self.forms is not None and not self.forms.conjugacy and not self.forms.integrated

    def closed_form(self, target: Coordinates, frame: Frame) -> ClosedForm:
        """One that rests on a stationary point is first compared with the numerical minimum."""
        form = closed_form(self.rule, target, frame, self.forms)
        if isinstance(self.rule, ShortestDescription) and not conjugacy(self.rule.prior.over_jeffreys):
            audit(self.rule, form, self.means, lambda sample: self.solve(sample, None, "auto")[0])
        return form

    def solve(self, sample: Sample, digits: int | None, method: str) -> tuple[Solution, int]:
        """The solution, and the digits to report."""
        require_numbers(self.rule.symbolic)
        if isinstance(self._engine, Projection):
            return self._engine.solve(sample, digits, method)
        solution = self._engine.solve(sample) if self._engine else maximum_likelihood(sample)
        return solution, digits or limits.DEFAULT_DIGITS
