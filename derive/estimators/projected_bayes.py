"""The projected Bayes estimator: the member whose mean is the posterior mean of η (Proposition 1)."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import sympy as sp

from derive.certainty import Certainty
from derive.declaration.model import Coordinates
from derive.errors import NoClosedForm, PrecisionNotReached, as_typed, option, use_series
from derive.estimators.rule import Rule
from derive.evaluation.balls import Vector, accurate, sharpen
from derive.evaluation.on_balls import ball, lambdify
from derive.expansions.calculus import Calculus
from derive.expansions.series import Expander
from derive.failures import Unresolved
from derive.geometry.frame import Frame
from derive.inference.assumptions import Assumption, integrability
from derive.inference.closed_form import ClosedForm, conjugate_form
from derive.inference.posterior_forms import Conjugacy, Integrated, conjugacy, integrate_exactly, regularity
from derive.inference.posterior_integrals import MAX_NESTED, MOST_NODES, QUICK_NODES, PosteriorIntegrals, ratios
from derive.inference.sample import Sample
from derive.inference.solution import GivenEta, Solution, conjugate_update
from derive.models.priors import PriorDensity
from derive.precision import bits_for, working_bits
from derive.symbolic.shared_parts import substitute, symbols_in

if TYPE_CHECKING:
    from derive.batch.plan import Plan
    from derive.estimators.projection import OntoCurve, OntoDensity


_LATTICE_DIGITS = 10  # up to here, double precision is worth a try before balls


@dataclass(frozen=True, eq=False)
class ProjectedBayes(Rule):
    prior: PriorDensity = field(kw_only=True)
    kind, name, is_posterior_mean = "projected_bayes", "projected Bayes", True

    @property
    def needs_expectations(self) -> bool:
        return bool(self.prior.power)

    @cached_property
    def _conjugate(self) -> tuple[Conjugacy, Certainty] | None:
        """Diaconis and Ylvisaker (1979): in a regular family the posterior mean of η is then linear in x̄."""
        found = conjugacy(self.prior)
        return (found, regular) if found and (regular := regularity(self.geometry)) else None

    @cached_property
    def _integrated(self) -> Integrated | None:
        found = integrate_exactly(self.prior, self.geometry.eta)
        return found if found and not symbols_in(*found.means) & set(self.geometry.theta) else None

    @cached_property
    def _integrals(self) -> PosteriorIntegrals:
        return PosteriorIntegrals(self.prior, self.geometry.eta, "η")

    @cached_property
    def _projection(self) -> "OntoCurve | OntoDensity":
        from derive.estimators.projection import OntoCurve, OntoDensity

        return OntoCurve(self.prior) if self.likelihood.has_mean else OntoDensity(self)

    @property
    def integration_axes(self) -> int:
        if self.geometry.model.form:
            return self.geometry.size
        return 0 if self._conjugate or self._integrated else self._integrals.dimension

    def solution(self, sample: Sample, digits: int | None, method: str) -> Solution:
        if self.geometry.model.form:
            return self._projection.solution(sample, digits)
        integrals = self._integrals
        if method == "auto" and self._conjugate:
            prior, certainty = self._conjugate
            if solution := conjugate_update(prior, sample, certainty):
                return solution
            integrals.require_finite(sample)  # it says where the integral diverges
            of_mass = sample.n + prior.strength > 0
            raise integrals.failure(of_mass, None, sample, "", Certainty.CHECKED)
        if (method == "auto" or self.geometry.size > 1) and (exact := self._integrated):
            integrals.require_conditions(exact.conditions, sample)  # they see funnels, which no ray follows
            if method == "auto":
                return GivenEta(sample, "closed form", _in_numbers(lambdify(self.likelihood.data, exact.means), sample))
        integrals.require_finite(sample)
        integrals.require_reachable(digits or 1)
        return self._by_quadrature(sample, digits, method)

    def _by_quadrature(self, sample: Sample, digits: int | None, method: str) -> Solution:
        integrals = self._integrals
        if integrals.dimension > MAX_NESTED:
            if method == "mpmath":
                raise PrecisionNotReached(f"{option('method', 'mpmath')} handles up to {MAX_NESTED} dimensions", 0)
            return self._on_lattice(sample, digits)
        few = method != "mpmath" if digits is None else method == "auto" and digits <= _LATTICE_DIGITS
        if integrals.dimension == MAX_NESTED and few:
            with suppress(Unresolved):
                if (solution := self._on_lattice(sample, None)).quick_digits >= (digits or 0):
                    return solution

        def compute(working: float) -> Vector:
            return ratios(integrals.integrals(sample, working, method == "mpmath"), working)

        return GivenEta(sample, "mpmath" if method == "mpmath" else "quadrature", compute, integrals.quick_digits)

    def _on_lattice(self, sample: Sample, digits: int | None) -> Solution:
        nodes = MOST_NODES if digits else QUICK_NODES
        shifts = ratios(self._integrals.on_lattice(sample, (digits or 12) + 1, nodes, self.likelihood.mean), 20)
        with working_bits(128):
            eta = [ball(x) + shift for x, shift in zip(sample.mean, shifts, strict=True)]
        reporting = partial(GivenEta, sample, "quadrature (double precision)", lambda working: eta)
        return reporting(digits or _at_least_one(reporting(1).reached(12)))

    def expander(self, calculus: Calculus) -> Expander:
        return self.likelihood.bayes_series(calculus, self.prior, projected=True)

    def solved(self, target: Coordinates, frame: Frame) -> ClosedForm:
        if self._conjugate:
            prior, certainty = self._conjugate
            return replace(conjugate_form(self.likelihood, prior, target, frame), certainty=certainty)
        if not self._integrated:
            raise NoClosedForm(
                "the posterior mean of η has no closed form that conjugacy or Gaussian, gamma and beta integrals give",
                advice=f"Use {as_typed('evaluate()', 'derive exact')} for numbers, or {use_series()}.",
            )
        data = dict(zip(self.likelihood.mean, map(frame.field.expression, frame.eta), strict=True))
        margins = substitute([condition.margin for condition in self._integrated.conditions], data)
        values = substitute(self._integrated.means, data)
        return ClosedForm(self.geometry.eta_coordinates, tuple(values), tuple(margins), frame)

    def plan(self, plan: "Plan", target: Coordinates) -> Sequence[sp.Expr]:
        from derive.batch.posteriors import PosteriorMeans  # formulas never need NumPy, and start faster without

        if self._conjugate:
            return plan.read(plan.updated(self._conjugate[0]), target)
        if self._integrated:
            plan.require([condition.margin for condition in self._integrated.conditions])
            return plan.read(plan.with_mean(self._integrated.means), target)
        _, *eta = plan.near_peak(PosteriorMeans(self._integrals, plan.tolerance), self.geometry.size + 1)
        return plan.read(plan.with_mean(eta), target)

    def conditions_on_prior(self) -> Sequence[Assumption]:
        return integrability(self.prior)


def _at_least_one(digits: int) -> int:
    if digits < 1:
        raise Unresolved("the lattice does not converge", 0)
    return digits


def _in_numbers(function: Callable[..., Vector], sample: Sample) -> Callable[[float], Vector]:
    def compute(digits: float) -> Vector:
        with working_bits(bits_for(digits) + 32):
            return sharpen(
                lambda: function(*map(ball, sample.values)), accurate(bits_for(digits)), 8 * bits_for(digits)
            )

    return compute
