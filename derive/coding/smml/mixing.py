"""M(s) = ∫ w(θ) exp(θ·s − nψ) dθ for many s, where it has no closed form.

A continuous sum s is given by its gaps. Near a curved boundary the sum itself has lost the digits that matter.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from derive.budget import Budget
from derive.coding.smml.marginal_peaks import between_peaks
from derive.coding.smml.problem import Problem
from derive.coding.smml.reduction import reduced
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import ZERO, Ball
from derive.evaluation.on_arrays import Array, Columns
from derive.failures import Unresolved
from derive.inference.posterior_forms import marginals
from derive.laws.summed_statistic import SumDensity
from derive.numerics.integrate.closed_form import Marginal
from derive.numerics.integrate.power_sums import PowerSums
from derive.numerics.integrate.product_rule import LogIntegrals
from derive.symbolic.field import Field

_FIRST_BLOCK = 50  # values; later blocks double


class Mixing:
    """ln M in double precision."""

    def __init__(self, problem: Problem, law: SumDensity, budget: Budget) -> None:
        parts = [reduced(problem.geometry, part) for part, _ in marginals(problem.weight, ())]
        if problem.size == 1:
            parts = [
                replace(part, cell=cell)
                for part, term in zip(parts, problem.prior_parts, strict=True)
                for cell in (between_peaks(term, problem.reach) if part.cell.axes else [part.cell])
            ]
        self.parts = [_integrals(problem, law, part, budget) for part in parts]
        self.axes = max(len(part.cell.axes) for part in parts)  # left to quadrature

    def exactly(self, gaps: Columns) -> Array:
        """Where no axis is left."""
        return reduce(np.logaddexp, (part.log_density(gaps) for part in self.parts))

    def __call__(self, gaps: Array, floor: Array) -> Array:
        """Values below `floor` may be rough."""
        try:
            return reduce(np.logaddexp, (part(gaps, floor) for part in self.parts))
        except Unresolved:
            raise PrecisionNotReached(
                "the prior leaves both axes to quadrature, which does not settle over this marginal's range; "
                "truncate the prior to a smaller box, or make one parameter's prior normal or gamma"
            ) from None


def _integrals(problem: Problem, law: SumDensity, part: Marginal, budget: Budget) -> LogIntegrals:
    log_density, linear = problem.at(part.log_density, law.totals), None
    if len(part.cell.axes) == problem.size:  # while no axis is integrated out, the sum enters through θ·s alone
        totals = [law.totals[problem.geometry.theta.index(t)] for t in part.cell.axes]
        linear = totals, problem.at(part.log_density, [0 * s for s in totals])
    log_density = Field().tidy(log_density) if law.curved else log_density
    return LogIntegrals(part.cell, law.gaps, log_density, budget, linear, 10 * problem.n)


class SharedRule:
    """M at whole numbers, to the precision in force. Raises `Unresolved` for a prior that it does not suit."""

    def __init__(self, problem: Problem, log_mass: Ball, digits: int) -> None:
        self.n = problem.n
        self.pieces = [
            PowerSums(cell, part.log_density, problem.geometry.model.psi, digits)
            for part in problem.prior_parts
            for cell in between_peaks(part, problem.reach)
        ]
        # The prior's mass is known by another route. Steps that reproduce it cannot pass over a spike.
        if not sum((piece.resolve_weight() for piece in self.pieces), ZERO).overlaps(log_mass.exp()):
            raise Unresolved("the rule misses part of the prior")

    def __call__(self, totals: range) -> list[Ball]:
        found: list[Ball] = []
        while block := totals[len(found) : len(found) + max(_FIRST_BLOCK, abs(totals.start + len(found)))]:
            columns = zip(*(piece.sums(self.n, block)[0] for piece in self.pieces), strict=True)
            found += [sum(column, ZERO) for column in columns]
        return found
