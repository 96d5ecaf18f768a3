"""The MDL estimate in closed form, where its estimating equation has a solution that is proved to be the minimum."""

from dataclasses import replace

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.certainty import Certainty
from derive.errors import NoClosedForm, as_typed
from derive.estimators.mdl.uniqueness import continues_from_mle, convex_where, crosses_once, is_smooth
from derive.evaluation.on_balls import ball
from derive.geometry.frame import Frame
from derive.geometry.inverse import Witness, solve_system
from derive.inference.closed_form import ClosedForm, inside
from derive.inference.conditions import reduce_conditions
from derive.models.priors import PriorDensity
from derive.numerics.domains.region import SAMPLE_BITS, trial_values
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import substitute
from derive.symbolic.singularities import has_branches, must_be_positive
from derive.symbolic.symbols import N


class NotProvedMinimum(NoClosedForm):
    """A stationary point has a closed form, but may not be the estimate."""


def estimating_equations(prior: PriorDensity, frame: Frame) -> tuple[sp.Expr, ...]:
    """η − ∂ ln ρ/N, which equals the mean of the statistic at the estimate (proof of Lemma 1)."""
    write = frame.field.expression
    return tuple(write(eta) - write(s) / N for eta, s in zip(frame.eta, prior.over_jeffreys.score(frame), strict=True))


def stationary_form(prior: PriorDensity, local: bool, frame: Frame) -> ClosedForm:
    geometry, region, summaries = prior.geometry, prior.region, prior.likelihood.mean
    mean = tuple(map(frame.field.expression, frame.eta))
    if geometry.model.unspecified:
        raise NoClosedForm("the estimating equation cannot be solved for an unspecified ψ", advice=_advice())
    solvable = not prior.given.has(AppliedUndef) and prior.smooth
    for working in dict.fromkeys([geometry.best_frame("standard"), geometry.best_frame("eta", "standard")] * solvable):
        sides = estimating_equations(prior, working)
        constants = trial_values(region.constants)
        back = working.coordinates.meaning
        witness = []
        with working_bits(SAMPLE_BITS):
            for k, point in enumerate(geometry.samples[:6]):  # the branch that a large sample takes
                n = sp.Integer(10**6 + 997 * k)
                known = region.function([*working.coordinates.values, *substitute(sides, {**back, N: n})])(*point)
                witness.append([*known, ball(n), *map(ball, constants.values())])
        equations = [side - x for side, x in zip(sides, summaries, strict=True)]
        symbols = [*working.symbols, *summaries, N, *constants]
        if solution := solve_system(equations, working.symbols, Witness(symbols, witness)):
            values = tuple(substitute(solution, dict(zip(summaries, mean, strict=True))))
            margins = (*inside(geometry, working.coordinates, region, values), *must_be_positive(sp.Tuple(*values)))
            form = ClosedForm(working.coordinates, values, margins, frame)
            if is_smooth(prior) and _solves(prior, equations, working, solution):
                if (crossing := crosses_once(prior, working, sides)) is not None:
                    needed = reduce_conditions(geometry, frame, substitute(crossing, {summaries[0]: mean[0]}))
                    # If it crosses for all data, the root is real and inside Θ, and never changes its branch.
                    return replace(form, margins=(*margins, *needed) if needed else ())
                if (convex := convex_where(prior, working, sides)) is not None:
                    return replace(form, margins=(*margins, *convex))
                if local and (continued := _continued(prior, working, solution, form)):
                    return continued
            raise NotProvedMinimum(
                "a stationary point has a closed form, but the description length may be lower elsewhere, or "
                "unbounded below",
                advice=_advice(),
            )
    raise NoClosedForm("the MDL estimator's estimating equation has no closed-form solution", advice=_advice())


def _advice() -> str:
    return as_typed(
        "equation() shows the equation, and evaluate() and compile() give numbers.",
        "derive formula shows the equation, and derive exact gives numbers.",
    )


def _solves(prior: PriorDensity, equations: list[sp.Expr], frame: Frame, solution: list[sp.Expr]) -> bool:
    """Whether it is a root for all data, and not only on the branch where it was chosen."""
    if len(equations) == 1 and not has_branches(*equations):  # no step of the solver could add a root
        return True
    field = Field(inside(prior.geometry, frame.coordinates, prior.region, tuple(solution)))
    return not any(map(field, substitute(equations, dict(zip(frame.symbols, solution, strict=True)))))


def _continued(prior: PriorDensity, frame: Frame, solution: list[sp.Expr], form: ClosedForm) -> ClosedForm | None:
    """In one dimension, that is where a descent from the MLE ends. In more, a descent might pass it by."""
    geometry = prior.geometry
    values = substitute(solution, dict(zip(prior.likelihood.mean, map(frame.field.expression, frame.eta), strict=True)))
    if (margins := continues_from_mle(prior, frame, values)) is None:
        return None
    margins = tuple(map(form.frame.express, frame.in_theta(margins)))
    certainty = Certainty.PROVED if geometry.size == 1 else Certainty.CHECKED
    return replace(form, margins=(*form.margins, *margins), certainty=certainty)
