"""The maximum-likelihood estimator."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import sympy as sp

from derive.declaration.model import Coordinates
from derive.errors import DoesNotExist
from derive.estimators.rule import Rule
from derive.expansions.calculus import Calculus
from derive.expansions.series import Expander
from derive.geometry.frame import Frame
from derive.inference.closed_form import ClosedForm, unchanged
from derive.inference.sample import Sample
from derive.inference.solution import AtMean, GivenTheta, Solution
from derive.models.likelihood import Place

if TYPE_CHECKING:
    from derive.batch.plan import Plan


class MaximumLikelihood(Rule):
    kind, name, shifts_mle = "mle", "maximum likelihood", False

    def solution(self, sample: Sample, digits: int | None, method: str) -> Solution:
        return maximum_likelihood(sample)

    def expander(self, calculus: Calculus) -> Expander:
        return Expander(calculus, self.geometry.eta, self.likelihood.sampling_moments(calculus))

    def solved(self, target: Coordinates, frame: Frame) -> ClosedForm:
        return unchanged(target, frame)

    def plan(self, plan: "Plan", target: Coordinates) -> Sequence[sp.Expr]:
        return plan.read(plan.mle, target)


def maximum_likelihood(sample: Sample) -> Solution:
    place = sample.located.place
    if place is Place.NO_PEAK:
        raise DoesNotExist(f"the likelihood has no one maximum: {sample.located.remark}")
    if not sample.likelihood.has_mean:
        return GivenTheta(sample, "newton", partial(sample.likelihood.refine, sample.mean, sample.located.theta))
    if place is Place.EDGE:
        raise DoesNotExist(f"there is no MLE: the mean {sample} lies {place.value}, as when all observations are equal")
    if place is Place.GAP:
        raise DoesNotExist(
            f"there is no interior MLE: the mean {sample} lies {place.value}, "
            "and the likelihood is largest on the boundary of the natural domain"
        )
    return AtMean(sample, "newton")
