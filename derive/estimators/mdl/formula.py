"""The MDL estimate in closed form, where its estimating equation has a solution that is proved to be the minimum."""

from dataclasses import replace

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.certainty import Certainty
from derive.errors import NoClosedForm
from derive.estimators.adjusted_score import (
    adjusted_sides,
    continued,
    no_formula_advice,
    root_in_closed_form,
    working_frames,
)
from derive.estimators.mdl.aim import Aim
from derive.estimators.mdl.uniqueness import convex_where, crosses_once, is_smooth
from derive.geometry.frame import Frame
from derive.inference.closed_form import ClosedForm
from derive.inference.conditions import reduce_conditions
from derive.models.priors import PriorDensity
from derive.symbolic.shared_parts import substitute


class NotProvedMinimum(NoClosedForm):
    """A stationary point has a closed form, but may not be the estimate."""


def estimating_equations(prior: PriorDensity, frame: Frame) -> tuple[sp.Expr, ...]:
    """η − ∂ ln ρ/N, which equals the mean of the statistic at the estimate (proof of Lemma 1)."""
    return adjusted_sides(frame, prior.over_jeffreys.score(frame))


def stationary_form(prior: PriorDensity, local: bool, frame: Frame, aim: Aim) -> ClosedForm:
    geometry, likelihood = prior.geometry, prior.likelihood
    if geometry.model.unspecified:
        raise NoClosedForm("the estimating equation cannot be solved for an unspecified ψ", advice=no_formula_advice())
    solvable = not prior.given.has(AppliedUndef) and prior.smooth
    for working in working_frames(geometry) * solvable:
        sides = estimating_equations(prior, working)
        if not (root := root_in_closed_form(likelihood, prior.region, working, sides, frame)):
            continue
        form = root.form
        if is_smooth(prior) and root.always:
            if (crossing := crosses_once(prior, working, sides)) is not None:
                mean = {likelihood.mean[0]: frame.field.expression(frame.eta[0])}
                needed = reduce_conditions(geometry, frame, substitute(crossing, mean))
                # If it crosses for all data, the root is real and inside Θ, and never changes its branch.
                return replace(form, margins=(*form.margins, *needed) if needed else ())
            if (convex := convex_where(prior, working, sides)) is not None:
                return replace(form, margins=(*form.margins, *convex))
            if local and (margins := continued(likelihood, prior.region, working, root)) is not None:
                # In one dimension, that is where a descent from the MLE ends. In more, a descent might pass it by.
                certainty = Certainty.PROVED if geometry.size == 1 else Certainty.CHECKED
                return replace(form, margins=(*form.margins, *margins), certainty=certainty)
        raise NotProvedMinimum(
            f"a stationary point has a closed form, but {aim.length} may be lower elsewhere, or unbounded below",
            advice=no_formula_advice(),
        )
    raise NoClosedForm("the estimating equation has no closed-form solution", advice=no_formula_advice())
