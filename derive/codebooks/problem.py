"""A family, a prior and a sample size, checked to have a code book, and the marginal r that they define.

Throughout the package s is the summed statistic, and r(s) = h(s)·M(s)/Z, where Z is the prior's mass and
M(s) = ∫ w(θ) exp(θ·s − nψ) dθ.
"""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp

from derive.algebra.dag import substitute, symbols_in
from derive.algebra.symbols import N
from derive.codebooks.dual import Dual
from derive.codebooks.law import law_of_sum
from derive.errors import DoesNotExist, InvalidInput
from derive.formulas.posterior import integrate_exactly
from derive.geometry.means import Means, magnitude, reach_for
from derive.numerics.balls import Ball
from derive.numerics.iterated import Request, integrate
from derive.numerics.lambdify import ball
from derive.precision import bits_for, working_bits
from derive.priors import Weight
from derive.values.posterior import Expectations
from derive.values.sample import central_sample

MAX_DIMENSION = 3


class Problem:
    def __init__(self, weight: Weight, means: Means, n: int) -> None:
        self.weight, self.means, self.n, self.geometry = weight, means, n, weight.geometry
        self.size = self.geometry.size
        if unknown := weight.region.constants:
            raise InvalidInput(f"{unknown[0]} has no value; a code book needs one for every constant")
        if weight.given.has(sp.core.function.AppliedUndef):
            raise InvalidInput("a code book needs a definite prior")
        if self.size > MAX_DIMENSION:
            raise InvalidInput(f"code books have a limit of {MAX_DIMENSION} dimensions, and this has {self.size}")
        self.law = law_of_sum(self.geometry, n)
        self._prior = Expectations(weight, self.geometry.eta, "", likelihood=False)
        self._exact_prior = integrate_exactly(weight, self.geometry.eta, likelihood=False)
        self._require_moments()
        self.dual = Dual(means, n)
        self.reach = reach_for(max(means.scale, self._prior.scale, magnitude(sp.Integer(n))))

    def _require_moments(self) -> None:
        no_moment = "the marginal of the statistic has no first moment, so no code book has a finite length: "
        if self._exact_prior and not any(symbols_in(c.margin) for c in self._exact_prior.conditions):
            for condition in sorted(self._exact_prior.conditions, key=lambda condition: not condition.of_mass):
                if not condition.margin > 0:
                    what = "the prior is improper: its integral" if condition.of_mass else no_moment + "its mean"
                    raise DoesNotExist(f"{what} diverges as {condition.where}; restrict the domain or change the prior")
            return
        self._exact_prior, sample = None, central_sample(self.means)
        Expectations(self.weight, (), "", likelihood=False).require_finite(sample)
        try:
            self._prior.require_finite(sample)
        except DoesNotExist as error:
            raise DoesNotExist(f"{no_moment}its mean {str(error).partition('its integral ')[2]}") from None

    def prior_moments(self, digits: int) -> tuple[Ball, list[Ball]]:
        """ln Z, and the mean of s."""
        with working_bits(bits_for(digits) + 64):
            if self._exact_prior:
                return ball(self._exact_prior.log_mass), [self.n * ball(mean) for mean in self._exact_prior.means]
            mass, *moments = self._prior.totals(central_sample(self.means), digits + 1, digits)
            return mass.log(), [self.n * moment / mass for moment in moments]

    @cached_property
    def _exact_mixture(self) -> sp.Expr | None:
        found = integrate_exactly(self.weight, ())
        return found.log_mass if found and not symbols_in(found.log_mass) & set(self.geometry.theta) else None

    def at(self, expression: sp.Expr, totals: Sequence[sp.Expr]) -> sp.Expr:
        """An expression in N and the mean, in terms of the sum."""
        means = {mean: total / self.n for mean, total in zip(self.geometry.mean, totals, strict=True)}
        with sp.evaluate(False):  # sympy would turn loggamma(10001) into a number of 35,000 digits
            numbers = {call: call.xreplace({N: sp.Integer(self.n)}) for call in expression.atoms(sp.loggamma)}
        held = {call: sp.Dummy() for call in numbers if symbols_in(call) <= {N}}
        written = substitute([expression], {**held, N: sp.Integer(self.n), **means})[0]
        return written.xreplace({stand_in: numbers[call] for call, stand_in in held.items()})

    def log_mixture(self, totals: Sequence[sp.Expr]) -> sp.Expr | None:
        """ln M, where it has a closed form."""
        return None if self._exact_mixture is None else self.at(self._exact_mixture, totals)

    @cached_property
    def posterior(self) -> Expectations:
        return Expectations(self.weight, (), "")

    def mixture_by_quadrature(self, total: sp.Expr, digits: int) -> Ball:
        """M at one value of a one-dimensional sum."""
        self.posterior.require_reachable(digits)
        request = Request((sp.Integer(self.n), total / self.n), digits, self.reach)
        return integrate(self.posterior.integrands, request)[0]
