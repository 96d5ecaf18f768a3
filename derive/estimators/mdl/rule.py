"""The MDL estimator of Section V, which maximises the likelihood times ρ = w/√det g."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import sympy as sp

from derive.declaration.model import Coordinates
from derive.errors import PrecisionNotReached
from derive.estimators.maximum_likelihood import maximum_likelihood
from derive.estimators.mdl.aim import DESCRIPTION, Aim
from derive.estimators.mdl.formula import NotProvedMinimum, estimating_equations, stationary_form
from derive.estimators.mdl.search import DescriptionLength
from derive.estimators.rule import Rule
from derive.expansions.calculus import Calculus
from derive.expansions.series import Expander
from derive.geometry.frame import Frame
from derive.inference.assumptions import PULLS_OUTSIDE, Assumption, from_tails
from derive.inference.closed_form import ClosedForm, conjugate_form
from derive.inference.existence import PosteriorTails
from derive.inference.posterior_forms import Conjugacy, conjugacy
from derive.inference.sample import Sample, central_sample
from derive.inference.solution import Solution, conjugate_update
from derive.models.likelihood import Place
from derive.models.priors import PriorDensity

if TYPE_CHECKING:
    from derive.batch.plan import Plan


_REACH = 256  # of the rays: far beyond any scale of a central mean


@dataclass(frozen=True, eq=False)
class MinimumDescriptionLength(Rule):
    prior: PriorDensity = field(kw_only=True)
    local: bool = False
    kind, name, formula_is_complete = "mdl", "MDL", False
    aim: ClassVar[Aim] = DESCRIPTION

    @property
    def title(self) -> str:
        return f"local {self.name}" if self.local else self.name

    @property
    def coding_prior(self) -> PriorDensity:
        """The w of the description length."""
        return self.prior

    @property
    def needs_expectations(self) -> bool:
        return bool(self.coding_prior.over_jeffreys.power)

    @cached_property
    def _conjugate(self) -> Conjugacy | None:
        return conjugacy(self.coding_prior.over_jeffreys)

    @cached_property
    def _length(self) -> DescriptionLength:
        return DescriptionLength(self.coding_prior, self.aim)

    def solution(self, sample: Sample, digits: int | None, method: str) -> Solution:
        if self._conjugate and self._conjugate.is_flat:
            return maximum_likelihood(sample)  # the remark after Lemma 1
        updated = self._conjugate and conjugate_update(self._conjugate, sample)
        return updated or self._length.minimum(sample, self.local)

    def substitutes(self) -> dict[str, Rule]:
        return {} if self.local else {"local solution": replace(self, local=True)}

    def expander(self, calculus: Calculus) -> Expander:
        return self.likelihood.adjusted_series(calculus, lambda: calculus.score(self.coding_prior.over_jeffreys))

    def solved(self, target: Coordinates, frame: Frame) -> ClosedForm:
        if self._conjugate:
            return conjugate_form(self.likelihood, self._conjugate, target, frame)
        try:
            return stationary_form(self.coding_prior, self.local, frame, self.aim)
        except NotProvedMinimum:
            with suppress(PrecisionNotReached):
                if (
                    not self.local
                    and not self.symbolic
                    and not (attained := attained_minimum(self.coding_prior, self.aim)).holds
                ):
                    how = f"is unbounded below for every N, as {attained.where}"
                    raise self.aim.no_minimum(how, attained.certainty) from None
            raise

    def estimating_equations(self, frame: Frame) -> tuple[sp.Expr, ...]:
        return () if self.geometry.model.form else estimating_equations(self.coding_prior, frame)

    def plan(self, plan: "Plan", target: Coordinates) -> Sequence[sp.Expr]:
        from derive.estimators.mdl.batch import ShortestLengths  # formulas never need NumPy, and start faster without

        if self._conjugate:
            return plan.read(plan.updated(self._conjugate), target)
        if form := self.find_closed_form(target, self.geometry.best_frame("standard")):
            plan.guard(plan.at_mle(form.margins, form.frame.coordinates))
            return plan.at_mle(form.values, form.frame.coordinates)
        minima = ShortestLengths(self.coding_prior, self._length, self.local)
        return plan.read(plan.with_theta(plan.near_peak(minima, self.geometry.size, not self.local)), target)

    def conditions_on_prior(self) -> Sequence[Assumption]:
        return [attained_minimum(self.coding_prior, self.aim)]


def attained_minimum(weight: PriorDensity, aim: Aim) -> Assumption:
    ends, sample = PosteriorTails(weight.over_jeffreys, (), of_integral=False), central_sample(weight.likelihood)
    name, statement = aim.assumption, f"{aim.length} has its minimum inside Θ"
    # A level tail is harmless here: for large N the likelihood lifts it above the minimum.
    found = from_tails(name, statement, ends.tails(sample, _REACH), weight.geometry)
    linear = conjugacy(weight.over_jeffreys)
    if found.holds and linear and linear.place(weight.likelihood) is Place.OUTSIDE:
        return Assumption(name, statement, True, None, PULLS_OUTSIDE, depends_on_mean=True)
    if found.holds and weight.geometry.model.restricted and not found.depends_on_mean:
        return Assumption(name, statement, True, None, "the MLE must be far enough inside Θ", depends_on_mean=True)
    return found
