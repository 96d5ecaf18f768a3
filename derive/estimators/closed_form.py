"""Estimators in closed form for finite N, and the condition under which each holds."""

from dataclasses import dataclass, replace
from itertools import chain

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.certainty import Certainty
from derive.declaration.model import Coordinates
from derive.errors import NoClosedForm
from derive.estimators.mdl.uniqueness import continues_from_mle, convex_where, crosses_once, is_smooth
from derive.estimators.rule import BiasCorrected, MinimumDescriptionLength, ProjectedBayes, Rule, WithPrior
from derive.estimators.series import expand
from derive.evaluation.on_balls import ball
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.geometry.inverse import Witness, solve_system
from derive.inference.conditions import reduce_conditions
from derive.inference.posterior_forms import BayesForms, Conjugacy, conjugacy
from derive.models.exponential import Place
from derive.numerics.domains.region import SAMPLE_BITS, Region, trial_values
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import substitute, tree_size
from derive.symbolic.singularities import has_branches, must_be_positive
from derive.symbolic.symbols import N


@dataclass(frozen=True)
class ClosedForm:
    """The estimate in `coordinates`, written in N and the MLE's values in `frame`."""

    coordinates: Coordinates
    values: tuple[sp.Expr, ...]
    margins: tuple[sp.Expr, ...]  # the formula holds where all are positive
    frame: Frame
    certainty: Certainty = Certainty.PROVED


class NotProvedMinimum(NoClosedForm):
    """A stationary point has a closed form, but may not be the estimate."""


def closed_form(rule: Rule, target: Coordinates, frame: Frame, bayes: BayesForms | None) -> ClosedForm:
    try:
        form = _converted(rule.geometry, _solve(rule, target, frame, bayes), target)
        # The conditions were shortened for an MLE inside Θ, which a restriction does not grant.
        restrictions = rule.geometry.model.restrictions if isinstance(rule, WithPrior) else []
        assumed = rule.prior.assumed if isinstance(rule, WithPrior) else []
        return replace(form, margins=tuple(dict.fromkeys([*form.margins, *map(frame.express, restrictions), *assumed])))
    except TooLarge:
        raise NoClosedForm(f"the {rule.title} estimator's formula is too large to work out") from None


def _solve(rule: Rule, target: Coordinates, frame: Frame, bayes: BayesForms | None) -> ClosedForm:
    geometry = rule.geometry
    mean = tuple(map(frame.field.expression, frame.eta))
    unchanged = ClosedForm(target, tuple(map(frame.rewrite, target.values)), (), frame)
    if isinstance(rule, BiasCorrected):
        own, correction = expand(rule, frame, "estimate", rule.unbiased_in.values, 1)
        if not any(correction):
            return unchanged
        values = tuple(u + c / N for u, c in zip(own, correction, strict=True))
        return ClosedForm(
            rule.unbiased_in, values, _inside(geometry, rule.unbiased_in, geometry.model.natural, values), frame
        )
    if isinstance(rule, ProjectedBayes):
        assert bayes is not None
        if bayes.conjugacy:
            return replace(_linear(geometry, bayes.conjugacy, mean, frame) or unchanged, certainty=bayes.certainty)
        if not bayes.integrated:
            raise NoClosedForm(
                "the posterior mean of eta has no closed form that conjugacy or Gaussian, gamma and beta integrals "
                "give; use expansion() for a series or evaluate() for numbers"
            )
        data = dict(zip(geometry.mean, mean, strict=True))
        margins = substitute([condition.margin for condition in bayes.integrated.conditions], data)
        return ClosedForm(
            geometry.eta_coordinates, tuple(substitute(bayes.integrated.means, data)), tuple(margins), frame
        )
    if isinstance(rule, MinimumDescriptionLength):
        if linear := conjugacy(rule.prior.over_jeffreys):
            return _linear(geometry, linear, mean, frame) or unchanged
        return _stationary(rule, mean, frame)
    return unchanged


def _inside(
    geometry: Geometry, coordinates: Coordinates, region: Region, values: tuple[sp.Expr, ...]
) -> tuple[sp.Expr, ...]:
    """What must be positive for these values of the coordinates to be a point of the region."""
    frame = geometry.frame(coordinates)
    whole = Region(frame.symbols, (), frame.symbols, region.constants)
    binding = [  # not such as atan(η) + π/2, which says nothing
        margin
        for margin in chain(*geometry.image(frame, region))
        if not (margin.is_positive or (margin.has(sp.atan) and whole.sign(margin) > 0))
    ]
    return tuple(substitute(binding, dict(zip(frame.symbols, values, strict=True))))


def _linear(geometry: Geometry, prior: Conjugacy, mean: tuple[sp.Expr, ...], frame: Frame) -> ClosedForm | None:
    """None if the estimate is the MLE itself."""
    if not prior.strength and not any(prior.offset):
        return None
    values, margins = prior.updated(N, mean), (N + prior.strength,)
    if geometry.find_frame(geometry.eta_coordinates):
        margins += _inside(geometry, geometry.eta_coordinates, geometry.model.natural, values)
    elif prior.place(geometry) is not Place.INTERIOR:
        raise NoClosedForm(f"eta is {values} wherever that is the mean of a member, but that region has no closed form")
    return ClosedForm(geometry.eta_coordinates, values, margins, frame)


def estimating_equations(rule: MinimumDescriptionLength, frame: Frame) -> tuple[sp.Expr, ...]:
    """η − ∂ ln ρ/N, which equals the mean of the statistic at the estimate (proof of Lemma 1)."""
    write = frame.field.expression
    return tuple(
        write(eta) - write(s) / N for eta, s in zip(frame.eta, rule.prior.over_jeffreys.score(frame), strict=True)
    )


def _stationary(rule: MinimumDescriptionLength, mean: tuple[sp.Expr, ...], frame: Frame) -> ClosedForm:
    geometry, region = rule.geometry, rule.prior.region
    if geometry.model.unspecified:
        raise NoClosedForm("the estimating equation cannot be solved for an unspecified psi; equation() shows it")
    solvable = not rule.prior.given.has(AppliedUndef) and rule.prior.smooth
    for working in dict.fromkeys([geometry.best_frame("standard"), geometry.best_frame("eta", "standard")] * solvable):
        sides = estimating_equations(rule, working)
        constants = trial_values(region.constants)
        back = working.coordinates.meaning
        witness = []
        with working_bits(SAMPLE_BITS):
            for k, point in enumerate(geometry.samples[:6]):  # the branch that a large sample takes
                n = sp.Integer(10**6 + 997 * k)
                known = region.function([*working.coordinates.values, *substitute(sides, {**back, N: n})])(*point)
                witness.append([*known, ball(n), *map(ball, constants.values())])
        equations = [side - x for side, x in zip(sides, geometry.mean, strict=True)]
        symbols = [*working.symbols, *geometry.mean, N, *constants]
        if solution := solve_system(equations, working.symbols, Witness(symbols, witness)):
            values = tuple(substitute(solution, dict(zip(geometry.mean, mean, strict=True))))
            margins = (*_inside(geometry, working.coordinates, region, values), *must_be_positive(sp.Tuple(*values)))
            form = ClosedForm(working.coordinates, values, margins, frame)
            if is_smooth(rule.prior) and _solves(rule, equations, working, solution):
                if (crossing := crosses_once(rule.prior, working, sides)) is not None:
                    needed = reduce_conditions(geometry, frame, substitute(crossing, {geometry.mean[0]: mean[0]}))
                    # If it crosses for all data, the root is real and inside Θ, and never changes its branch.
                    return replace(form, margins=(*margins, *needed) if needed else ())
                if (convex := convex_where(rule.prior, working, sides)) is not None:
                    return replace(form, margins=(*margins, *convex))
                if rule.local and (local := _continued(rule, working, solution, form)):
                    return local
            raise NotProvedMinimum(
                "a stationary point has a closed form, but the description length may be lower elsewhere, or "
                "unbounded below; equation() shows the equation, and evaluate() and compile() give numbers"
            )
    raise NoClosedForm("the MDL estimator's estimating equation has no closed-form solution; equation() shows it")


def _solves(rule: MinimumDescriptionLength, equations: list[sp.Expr], frame: Frame, solution: list[sp.Expr]) -> bool:
    """Whether it is a root for all data, and not only on the branch where it was chosen."""
    if len(equations) == 1 and not has_branches(*equations):  # no step of the solver could add a root
        return True
    field = Field(_inside(rule.geometry, frame.coordinates, rule.prior.region, tuple(solution)))
    return not any(map(field, substitute(equations, dict(zip(frame.symbols, solution, strict=True)))))


def _continued(
    rule: MinimumDescriptionLength, frame: Frame, solution: list[sp.Expr], form: ClosedForm
) -> ClosedForm | None:
    """In one dimension, that is where a descent from the MLE ends. In more, a descent might pass it by."""
    geometry = rule.geometry
    values = substitute(solution, dict(zip(geometry.mean, map(frame.field.expression, frame.eta), strict=True)))
    if (margins := continues_from_mle(rule.prior, frame, values)) is None:
        return None
    margins = tuple(map(form.frame.express, frame.in_theta(margins)))
    certainty = Certainty.PROVED if geometry.size == 1 else Certainty.CHECKED
    return replace(form, margins=(*form.margins, *margins), certainty=certainty)


def _converted(geometry: Geometry, form: ClosedForm, target: Coordinates) -> ClosedForm:
    values = form.values
    if form.coordinates != target:
        meaning = geometry.between(form.coordinates, target)
        values = tuple(substitute(meaning, dict(zip(form.coordinates.symbols, values, strict=True))))
    margins = reduce_conditions(geometry, form.frame, form.margins)
    field = geometry.field_in(form.frame.coordinates, margins)
    shortest = (min(_monic_in_n(field.tidy(value)), value, key=tree_size) for value in values)
    return replace(form, coordinates=target, values=tuple(shortest), margins=margins)


def _monic_in_n(value: sp.Expr) -> sp.Expr:
    """(N*p + 1/2)/(N + 1), not (2*N*p + 1)/(2*(N + 1))."""
    constant, factors = value.as_coeff_mul()
    scaled = []
    for base, power in (factor.as_base_exp() for factor in factors):
        leading = sp.Add(*[term for term in sp.Add.make_args(base) if term.has(N)]).as_content_primitive()[0]
        scaled.append((base / leading, power, leading) if base.is_Add and power.is_Integer else (base, power, 1))
    if constant != 1 and constant * sp.Mul(*[leading**power for _, power, leading in scaled]) == 1:
        return sp.Mul(*[base**power for base, power, _ in scaled])
    return value
