"""A family, a prior and a sample size, checked to have a code book, and the marginal r that they define.

Throughout the package s is the summed statistic, and r(s) = h(s)·M(s)/Z, where Z is the prior's mass and
M(s) = ∫ w(θ) exp(θ·s − nψ) dθ.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import sympy as sp
from flint import arb

from derive.certainty import Certainty
from derive.coding.smml.dual import Dual
from derive.errors import DoesNotExist, InvalidInput, PrecisionNotReached, change_the_prior
from derive.evaluation.balls import ZERO, Ball, to_rational
from derive.evaluation.on_balls import ball
from derive.failures import Diverges
from derive.inference.posterior_forms import integrate_exactly, marginals
from derive.inference.posterior_integrals import PosteriorIntegrals
from derive.inference.sample import central_sample
from derive.laws.summed_statistic import law_of_sum
from derive.models.likelihood import magnitude, reach_for
from derive.models.priors import PriorDensity
from derive.numerics.cells import Cell
from derive.numerics.domains.features import find_features, is_log_concave
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.iterated import integrate
from derive.precision import bits_for, working_bits
from derive.symbolic.shared_parts import substitute, symbols_in
from derive.symbolic.symbols import N

MAX_DIMENSION = 3


class PriorMeans:
    """Of functions of θ. Raises `DoesNotExist` if one is infinite, which means that the marginal has that `fault`."""

    def __init__(self, weight: PriorDensity, observables: Sequence[sp.Expr], fault: str) -> None:
        self.likelihood = weight.likelihood
        self.expectations = PosteriorIntegrals(weight, observables, "", likelihood=False, analytic=True)
        self._exact = integrate_exactly(weight, tuple(observables), likelihood=False)
        no_moment = f"the marginal of the statistic has {fault}, so no code book has a finite length: the integral"
        if self._exact and not any(symbols_in(c.margin) for c in self._exact.conditions):
            for condition in sorted(self._exact.conditions, key=lambda condition: not condition.of_mass):
                if not condition.margin > 0:
                    what = "the prior is improper: its integral" if condition.of_mass else no_moment
                    raise DoesNotExist(
                        f"{what} diverges as {weight.geometry.wording.approach(condition.where)}",
                        Certainty.PROVED,
                        advice=change_the_prior(),
                    )
            return
        self._exact, sample = None, central_sample(self.likelihood)
        PosteriorIntegrals(weight, (), "", likelihood=False).require_finite(sample)
        try:
            self.expectations.require_finite(sample)
        except DoesNotExist as error:
            raise DoesNotExist(f"{no_moment} diverges as {error.where}", error.certainty) from None

    def __call__(self, digits: int) -> tuple[Ball, list[Ball]]:
        """ln Z, and the means."""
        with working_bits(bits_for(digits) + 64):
            if self._exact:
                return ball(self._exact.log_mass), list(map(ball, self._exact.means))
            mass, *moments = self.expectations.totals(central_sample(self.likelihood), digits + 1, digits)
            return mass.log(), [moment / mass for moment in moments]


class Problem:
    def __init__(self, weight: PriorDensity, n: int) -> None:
        self.weight, self.likelihood, self.n, self.geometry = weight, weight.likelihood, n, weight.geometry
        self.size = self.geometry.size
        if unknown := weight.region.constants:
            raise InvalidInput(f"{unknown[0]} has no value; a code book needs one for every constant")
        if weight.given.has(sp.core.function.AppliedUndef):
            raise InvalidInput("a code book needs a definite prior")
        if self.size > MAX_DIMENSION:
            raise InvalidInput(f"code books have a limit of {MAX_DIMENSION} dimensions, and this has {self.size}")
        self.law = law_of_sum(self.geometry, n)
        self._prior = PriorMeans(weight, self.geometry.eta, "no first moment")
        self.dual = Dual(self.likelihood, n)
        self.reach = reach_for(max(self.likelihood.scale, self._prior.expectations.scale, magnitude(sp.Integer(n))))

    def prior_moments(self, digits: int) -> tuple[Ball, list[Ball]]:
        """ln Z, and the mean of s."""
        log_mass, means = self._prior(digits)
        with working_bits(bits_for(digits) + 64):
            return log_mass, [self.n * mean for mean in means]

    @cached_property
    def prior_parts(self) -> list[Integrand]:
        """The terms of w, with the places where each may have a narrow peak."""
        return [
            Integrand(
                part.cell,
                (),
                part.log_density,
                (),
                find_features(component, part.cell.axes),
                uneven_density=not is_log_concave(component, self.geometry.theta),
            )
            for part, component in marginals(self.weight, (), likelihood=False)
        ]

    def divergence_from(self, theta: float) -> sp.Expr:
        """D(θ ‖ theta) for n observations, in one dimension."""
        other = {self.geometry.theta[0]: to_rational(arb(theta))}
        return self.n * self.likelihood.divergence(list, lambda functions: substitute(functions, other))

    def prior_beyond(self, theta: float, side: int, observables: Sequence[sp.Expr]) -> list[Ball]:
        """In one dimension: Z times the prior's mass, and its integral of each observable, on one side of a member."""
        edge, parts = to_rational(arb(theta)), []
        for part in self.prior_parts:
            near, far = part.cell.bounds[0][::side]
            if far is None or side * (far - edge) > 0:
                near = edge if near is None or side * (edge - near) > 0 else near
                bounds = (near, far) if side > 0 else (far, near)
                parts.append(replace(part, cell=replace(part.cell, bounds=(bounds,)), observables=tuple(observables)))
        try:
            return integrate(parts, Request((), 4, self.reach)) if parts else [ZERO] * (1 + len(observables))
        except Diverges as error:
            raise PrecisionNotReached(f"the prior falls too slowly as {error.where} to find the length", 0) from None

    def by_quadrature(self, over: Integrand, totals: Sequence[sp.Expr]) -> list[Integrand]:
        """The terms of M times an integrand on one axis, in which the sum is `totals`."""
        return [
            replace(
                over,
                cell=Cell((*over.cell.axes, *part.cell.axes), (*over.cell.bounds, *part.cell.bounds), ()),
                log_density=over.log_density + self.at(part.log_density, totals),
            )
            for part, _ in marginals(self.weight, ())
        ]

    @cached_property
    def _exact_mixture(self) -> sp.Expr | None:
        found = integrate_exactly(self.weight, ())
        return found.log_mass if found and not symbols_in(found.log_mass) & set(self.geometry.theta) else None

    def at(self, expression: sp.Expr, totals: Sequence[sp.Expr]) -> sp.Expr:
        """An expression in N and the mean, in terms of the sum."""
        means = {mean: total / self.n for mean, total in zip(self.likelihood.mean, totals, strict=True)}
        with sp.evaluate(False):  # sympy would turn loggamma(10001) into a number of 35,000 digits
            numbers = {call: call.xreplace({N: sp.Integer(self.n)}) for call in expression.atoms(sp.loggamma)}
        held = {call: sp.Dummy() for call in numbers if symbols_in(call) <= {N}}
        written = substitute([expression], {**held, N: sp.Integer(self.n), **means})[0]
        return written.xreplace({stand_in: numbers[call] for call, stand_in in held.items()})

    def log_mixture(self, totals: Sequence[sp.Expr]) -> sp.Expr | None:
        """ln M, where it has a closed form."""
        return None if self._exact_mixture is None else self.at(self._exact_mixture, totals)

    @cached_property
    def posterior(self) -> PosteriorIntegrals:
        return PosteriorIntegrals(self.weight, (), "")

    def mixture_by_quadrature(self, total: sp.Expr, digits: int) -> Ball:
        """M at one value of a one-dimensional sum."""
        self.posterior.require_reachable(digits)
        request = Request((sp.Integer(self.n), total / self.n), digits, self.reach)
        return integrate(self.posterior.integrands, request)[0]
