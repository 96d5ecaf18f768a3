"""One entry point from a rule to its formula or its value, keeping what does not depend on the data."""

from contextlib import suppress
from functools import cached_property

from derive import limits
from derive.declaration.model import Coordinates
from derive.errors import PrecisionNotReached, require_numbers
from derive.estimators.assumptions import attained_minimum
from derive.estimators.bias_corrected import Correction, maximum_likelihood
from derive.estimators.closed_form import ClosedForm, NotProvedMinimum, closed_form
from derive.estimators.mdl.search import DescriptionLength, no_minimum
from derive.estimators.projected_bayes import Projection
from derive.estimators.rule import BiasCorrected, MinimumDescriptionLength, ProjectedBayes, Rule
from derive.geometry.frame import Frame
from derive.inference.posterior_forms import BayesForms
from derive.inference.sample import Sample
from derive.inference.solution import Solution
from derive.models.exponential import Means

METHODS = ["auto", "quadrature", "mpmath"]


class Solver:
    def __init__(self, rule: Rule, means: Means) -> None:
        self.rule, self.means = rule, means
        self.forms = BayesForms(rule.prior) if isinstance(rule, ProjectedBayes) else None

    @cached_property
    def _engine(self) -> Projection | DescriptionLength | Correction | None:
        if self.forms:
            return Projection(self.forms)
        if isinstance(self.rule, MinimumDescriptionLength):
            return DescriptionLength(self.rule)
        return Correction(self.rule, self.rule.unbiased_in) if isinstance(self.rule, BiasCorrected) else None

    @property
    def integrates(self) -> bool:
        """Whether an estimate costs a quadrature."""
        return self.forms is not None and not self.forms.conjugacy and not self.forms.integrated

    def closed_form(self, target: Coordinates, frame: Frame) -> ClosedForm:
        try:
            return closed_form(self.rule, target, frame, self.forms)
        except NotProvedMinimum:
            if isinstance(self.rule, MinimumDescriptionLength) and not self.rule.local and not self.rule.symbolic:
                with suppress(PrecisionNotReached):
                    if not (attained := attained_minimum(self.rule.prior, self.means)).holds:
                        raise no_minimum(
                            f"is unbounded below for every N, as {attained.where}", attained.certainty
                        ) from None
            raise

    def solve(self, sample: Sample, digits: int | None, method: str) -> tuple[Solution, int]:
        """The solution, and the digits to report."""
        require_numbers(self.rule.symbolic)
        if isinstance(self._engine, Projection):
            return self._engine.solve(sample, digits, method)
        solution = self._engine.solve(sample) if self._engine else maximum_likelihood(sample)
        return solution, digits or limits.DEFAULT_DIGITS
