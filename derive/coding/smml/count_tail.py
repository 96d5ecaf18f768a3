"""The values of an endless count past those that are listed. Their mass and first moment are known exactly."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import sympy as sp
from flint import arb

from derive.coding.smml.dual import UNREACHABLE
from derive.coding.smml.problem import PriorMeans, Problem
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import ONE, ZERO, Ball, Vector, log_size
from derive.evaluation.on_balls import across_holes, lambdify
from derive.failures import Diverges, Unresolved
from derive.laws.summed_statistic import Counts
from derive.numerics.cells import Cell
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.iterated import integrate
from derive.numerics.sums.gregory import GREGORY_TERMS, gregory_sum
from derive.symbolic.shared_parts import inner

_MOST_DIGITS = 30


class CountTail:
    """`carrier` and `own` enclose Σ r ln h and Σ r ln r. No book gains more than `gain` by cutting the tail.

    Let θ* be a member whose mean is short of the tail, and L = Σ r (θ* s − nψ(θ*)). As f(s | θ*) ≤ 1, Σ r ln h ≤ −L.
    By Jensen's inequality Σ r ln(r/h) is at most L plus the mean over the prior of Σ f ln(f/f*). That sum is negative
    for θ < θ*, and below D(θ ‖ θ*) + 1 elsewhere. A geometric law has the most entropy for its mean.
    """

    def __init__(self, problem: Problem, law: Counts, start: int, mass: Ball, moment: Ball, log_scale: Ball) -> None:
        """`log_scale` is ln Z."""
        self.problem, self.law, self.start = problem, law, start
        self.mass, self.moment, self.log_scale = mass, moment, log_scale
        geometry, theta = problem.geometry, problem.dual.theta(np.array([[start - 0.5]])).item()
        if not math.isfinite(theta):
            raise PrecisionNotReached(UNREACHABLE, 0)
        try:
            spread = sum(problem.prior_beyond(theta, 1, [problem.divergence_from(theta)]), ZERO) / log_scale.exp()
        except (PrecisionNotReached, Unresolved):
            # C is the prior's mean of n(θη − ψ), plus the mean entropy of the members, which is from 0 to I₀.
            conjugate = inner(geometry.theta, geometry.eta) - geometry.model.psi
            PriorMeans(problem.weight, [conjugate], "too heavy a tail")
            raise
        (psi,) = across_holes(lambdify(geometry.theta, [geometry.model.psi]))(arb(theta))
        linear, most, least = theta * moment - mass * problem.n * psi, mass.abs_upper(), mass.abs_lower()
        entropy = most * (1 - most.log() + (1 + (moment - start * mass).abs_upper() / most).log())
        self.own = (-entropy).union(least * least.log() if least > 0 else ZERO)
        self.carrier = (-entropy - spread).union(ZERO) - linear
        self.gain = float((most - 2 * most * most.log() + spread).abs_upper())

    def sharpen(self, goal: Ball, mixtures: Callable[[range], Vector]) -> None:
        """Sum by integrals and Gregory's formula. The result counts only if it gives the known mass and moment."""
        problem, law = self.problem, self.law
        if law.log_carrier is None or self.carrier.rad() < goal:
            return
        log_mixture = problem.log_mixture([law.total])
        log_r = law.log_carrier + (log_mixture or 0)
        observables = (law.total, law.log_carrier, *([] if log_mixture is None else [log_r]))
        cell = Cell((law.total,), ((sp.Integer(self.start), None),), ())
        integrands = [Integrand(cell, (), log_r, observables, uneven_density=log_mixture is not None)]
        if log_mixture is None:
            integrands = problem.by_quadrature(integrands[0], [law.total])
        digits = min(log_size(self.carrier.rad() / goal) / math.log(10) + 4, _MOST_DIGITS)
        function, totals = lambdify((law.total,), observables), range(self.start, self.start + GREGORY_TERMS)
        with suppress(Diverges, Unresolved):  # the enclosures stand
            integrals, terms = integrate(integrands, Request((), digits, problem.reach)), []
            for total, mixture in zip(totals, mixtures(totals), strict=True):
                values = function(arb(total))
                terms.append([values[1].exp() * mixture * value for value in (ONE, *values)])
            mass, moment, carrier, *own = (
                gregory_sum(integral, column) / self.log_scale.exp()
                for integral, *column in zip(integrals, *terms, strict=True)
            )
            if mass.overlaps(self.mass) and moment.overlaps(self.moment) and carrier.rad() < self.carrier.rad():
                self.carrier, self.own = carrier, own[0] - self.mass * self.log_scale if own else self.own
