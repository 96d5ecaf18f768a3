"""An estimator as expressions in N and the mean, with a numerical step wherever there is no closed form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from derive.batch.inverse import Inverse
from derive.batch.posteriors import PosteriorMeans, ShortestLengths
from derive.declaration.model import Coordinates
from derive.errors import DoesNotExist, NoClosedForm
from derive.estimators.closed_form import ClosedForm
from derive.estimators.rule import BiasCorrected, MinimumDescriptionLength, ProjectedBayes
from derive.estimators.series import expand
from derive.estimators.solver import Solver
from derive.evaluation.on_arrays import Array
from derive.failures import Unresolved
from derive.geometry.frame import Frame
from derive.inference.posterior_forms import Conjugacy, conjugacy
from derive.inference.posterior_integrals import PosteriorIntegrals
from derive.models.exponential import Means
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import substitute
from derive.symbolic.symbols import N

Values = Sequence[sp.Expr]


@dataclass(frozen=True)
class NumericalStep:
    """`solve` takes the trials of `given` and returns those of the `unknowns`."""

    given: Values
    solve: Callable[[Array], Array]
    unknowns: tuple[sp.Symbol, ...]


@dataclass(frozen=True)
class Member:
    """A member of the family. Where θ has a closed form in η, coordinates are better written in η directly."""

    theta: Values
    eta: Values | None = None
    closed: bool = False


@dataclass
class Plan:
    """`values` hold where all `guards` and `conditions` are positive. Where a condition is negative, there is none."""

    means: Means
    steps: list[NumericalStep] = field(default_factory=list)
    guards: list[sp.Expr] = field(default_factory=list)
    conditions: list[sp.Expr] = field(default_factory=list)
    values: Values = ()
    assumes_existence: bool = False  # a step looks only near the peak, and would miss a tail that diverges

    @cached_property
    def inverse(self) -> Inverse:
        return Inverse(self.means)

    def at(self, member: Member, functions: Values) -> list[sp.Expr]:
        return substitute(functions, dict(zip(self.means.geometry.theta, member.theta, strict=True)))

    def unknowns(self, given: Values, solve: Callable[[Array], Array], count: int) -> tuple[sp.Symbol, ...]:
        self.steps.append(NumericalStep(given, solve, tuple(sp.Dummy(real=True) for _ in range(count))))
        return self.steps[-1].unknowns

    def require_in_range(self, frame: Frame, values: Values) -> None:
        """A formula for an inverse may have a value even where nothing maps to it."""
        geometry = self.means.geometry
        try:
            _, ranges = geometry.image(frame, geometry.model.natural)
        except NoClosedForm as error:
            raise Unresolved(str(error)) from None
        self.guards += substitute(ranges, dict(zip(frame.symbols, values, strict=True)))

    def with_mean(self, eta: Values) -> Member:
        geometry = self.means.geometry
        if (frame := geometry.find_frame(geometry.eta_coordinates)) is None:
            theta = self.unknowns(eta, self.inverse, geometry.size)
            self.guards += [1 + abs(value) for value in theta]  # NaN where no member has this mean
            return Member(theta, eta)
        meaning = dict(zip(frame.symbols, eta, strict=True))
        member = Member(substitute(frame.theta, meaning), eta, closed=True)
        self.guards += self.at(member, geometry.model.natural.positive)
        self.require_in_range(frame, eta)
        return member

    def read(self, member: Member, target: Coordinates) -> Values:
        geometry = self.means.geometry
        if member.eta is not None and target.values == geometry.eta:
            return member.eta
        if member.eta is not None and member.closed:
            source = geometry.eta_coordinates
            try:
                return substitute(geometry.between(source, target), dict(zip(source.symbols, member.eta, strict=True)))
            except (NoClosedForm, TooLarge):
                pass
        return self.at(member, target.values)


def exact_form(solver: Solver, target: Coordinates, frame: Frame) -> ClosedForm | None:
    """The estimator's formula in the MLE, if it has one that is known to be the estimate."""
    try:
        return solver.closed_form(target, frame)
    except (NoClosedForm, DoesNotExist):
        return None


def plan_series(means: Means, expressions: Values, written_in: Coordinates) -> Plan:
    plan = Plan(means)
    member = plan.with_mean(means.geometry.mean)
    plan.conditions += plan.at(member, means.geometry.model.restrictions)  # a series is for an MLE inside Θ
    mle = plan.read(member, written_in)
    plan.values = substitute(expressions, dict(zip(written_in.symbols, mle, strict=True)))
    return plan


def plan_estimator(solver: Solver, target: Coordinates, spread: float) -> Plan:
    """Raises Unresolved where only the high-precision engine will do."""
    plan, rule, geometry = Plan(solver.means), solver.rule, solver.rule.geometry
    member = mle = plan.with_mean(geometry.mean)
    data = [N, *geometry.mean, *mle.theta]
    if isinstance(rule, BiasCorrected):
        member = _corrected(plan, rule, mle)
    elif isinstance(rule, MinimumDescriptionLength):
        if linear := conjugacy(rule.prior.over_jeffreys):
            member = _updated(plan, linear, mle)
        elif form := exact_form(solver, target, geometry.best_frame("standard")):
            at_mle = dict(zip(form.frame.symbols, plan.read(mle, form.frame.coordinates), strict=True))
            plan.values = substitute(form.values, at_mle)
            plan.guards += substitute(form.margins, at_mle)  # they are only sufficient
            return plan
        else:
            member = Member(plan.unknowns(data, ShortestLengths(rule), geometry.size))
            plan.assumes_existence = not rule.local
    elif isinstance(rule, ProjectedBayes) and solver.forms:
        if solver.forms.conjugacy:
            member = _updated(plan, solver.forms.conjugacy, mle)
        elif integrated := solver.forms.integrated:
            plan.conditions += [condition.margin for condition in integrated.conditions]
            member = plan.with_mean(integrated.means)
        else:
            quadrature = PosteriorMeans(PosteriorIntegrals(rule.prior, geometry.eta, "eta"), spread)
            member = plan.with_mean(plan.unknowns(data, quadrature, geometry.size + 1)[1:])
            plan.assumes_existence = True
    plan.guards += plan.at(member, geometry.model.restrictions)  # formulas were simplified with the signs of Θ
    plan.values = plan.read(member, target)
    return plan


def _updated(plan: Plan, prior: Conjugacy, mle: Member) -> Member:
    if not prior.strength and not any(prior.offset):
        return mle
    plan.conditions.append(N + prior.strength)
    return plan.with_mean(prior.updated(N, plan.means.geometry.mean))


def _corrected(plan: Plan, rule: BiasCorrected, mle: Member) -> Member:
    """Equation (13)."""
    geometry, coordinates = rule.geometry, rule.unbiased_in
    working = geometry.best_frame("standard")
    own, terms = expand(rule, working, "estimate", coordinates.values, 1)
    if not any(terms):
        return mle
    if (frame := geometry.find_frame(coordinates)) is None:
        raise Unresolved("theta has no closed form in the corrected coordinates")
    at_mle = dict(zip(working.symbols, plan.read(mle, working.coordinates), strict=True))
    corrected = substitute([u + term / N for u, term in zip(own, terms, strict=True)], at_mle)
    member = Member(substitute(frame.theta, dict(zip(frame.symbols, corrected, strict=True))))
    plan.conditions += plan.at(member, geometry.model.natural.positive)
    plan.require_in_range(frame, corrected)
    return member
