"""Newton's method on the cut points of a one-dimensional book, to any number of digits.

The unknowns are the cuts; (5) and (6) give each cell's λ, and (11) asks that neighbours agree at their cut.
The cells are integrated once. After that a cut only moves across a sliver, which a few Gauss nodes cover.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
import sympy as sp
from flint import arb

from derive.coding.smml.assertions import CellAssertion, Enclosed, member
from derive.coding.smml.marginal import MarginalDensity
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import ONE, ZERO, Ball, Vector, log_size, to_rational, widen
from derive.evaluation.on_balls import ball, lambdify
from derive.numerics.cells import Bounds, Cell
from derive.numerics.domains.features import Feature
from derive.numerics.integrate.closed_form import Marginal, integrate_innermost
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.iterated import integrate
from derive.numerics.integrate.panels import one_panel
from derive.numerics.optimize.newton import converge
from derive.precision import bits_for, working_bits
from derive.progress import progress

_GUARD_DIGITS = 5
_THIN = 0.01  # in standard errors: the longest move of a cut that counts as a sliver
_ONE_CELL_DIGITS = {False: 2000, True: 85}  # by whether the marginal itself needs quadrature
_FLAT = "Newton's method on the cut points does not converge: the minimum is too flat to place them"


class Cuts:
    def __init__(self, marginal: MarginalDensity, start: list[float]) -> None:
        law, formula = marginal.law, marginal.formula
        self.problem, self.law, self.formula, (self.axis,) = marginal.problem, law, formula, law.axes
        self.features = tuple(
            Feature(0, self._gap(arb(total)), to_rational(arb(width)))
            for total, width in np.hstack(marginal.narrow_peaks(0))
        )
        self.cuts: list[Ball] = list(map(arb, start))
        self.observables = (*law.totals, law.log_carrier, *([] if formula is None else [formula]))
        self._point = lambdify(law.gaps, self.observables)
        self._gaussian = cache(self._truncated_gaussian)

    def _truncated_gaussian(self, *bounded: bool) -> Callable[..., Vector] | None:
        """The log-mass and the means as a function of a cell's finite ends, if the marginal is Gaussian."""
        if self.formula is None or not self.formula.is_polynomial(self.axis.gap):
            return None
        low, high = (sp.Dummy(real=True) if finite else None for finite in bounded)
        part = Marginal(Cell(self.law.gaps, ((low, high),), ()), self.formula, self.observables)
        found = integrate_innermost(part, (), gaussian_only=True, finite=True)
        return lambdify([*filter(None, (low, high))], [found.log_density, *found.observables]) if found else None

    def require_feasible(self, digits: int) -> None:
        """The work is about the number of cells times digits^2.5."""
        if self._gaussian(True, True):
            return
        regions = len(self.cuts) + 1
        most = int(_ONE_CELL_DIGITS[self.formula is None] / regions**0.4)
        if digits > most:
            route = "by quadrature" if self.formula is None else "that is not Gaussian"
            raise PrecisionNotReached(f"with {regions} regions, a marginal {route} reaches at most {most} digits", most)

    def _gap(self, total: Ball) -> sp.Expr:
        return (self.axis.side or 1) * (to_rational(total) - self.axis.edge)

    def _integrals(self, ends: Bounds, digits: int) -> list[Ball]:
        """Z times the integrals of r, and of r times each observable."""
        law, problem, gap = self.law, self.problem, self.axis.gap
        if gaussian := self._gaussian(*(end is not None for end in ends)):
            log_mass, *means = gaussian(*(ball(end) for end in ends if end is not None))
            return [log_mass.exp() * mean for mean in (ONE, *means)]
        log_density = law.log_carrier if self.formula is None else self.formula
        integrands = [
            Integrand(
                Cell((gap,), (ends,), ()),
                (),
                log_density,
                self.observables,
                self.features,
                uneven_density=bool(self.features),
            )
        ]
        if self.formula is None:
            problem.posterior.require_reachable(digits)
            integrands = problem.by_quadrature(integrands[0], law.totals)
        return integrate(integrands, Request((), digits, problem.reach))

    def _densities(self, total: Ball, digits: int) -> list[Ball]:
        """The same integrands at a point."""
        values = self._point(ball(self._gap(total)))
        if self.formula is None:
            density = values[1].exp() * self.problem.mixture_by_quadrature(to_rational(total), digits)
        else:
            density = values[2].exp()
        return [density * value for value in (ONE, *values)]

    def _sliver(self, start: Ball, end: Ball, scale: Ball, digits: int) -> list[Ball]:
        thinness = max(1.0, min(-log_size((end - start) / scale) / math.log(10) - 2, digits))
        return one_panel(lambda total: self._densities(total, digits), start, end, math.ceil(digits / thinness / 2))

    def _equations(self, members: list[CellAssertion], densities: Vector) -> tuple[Vector, list[Vector]]:
        """λ_k − λ_(k+1) at each cut, and the Jacobian."""
        count = len(self.cuts)
        residual, jacobian = [ZERO] * count, [[ZERO] * count for _ in range(count)]
        for k, cut in enumerate(self.cuts):
            for i, sign in ((k, 1), (k + 1, -1)):
                cell = members[i]
                residual[k] += sign * (cell.q.log() + cell.fit + cell.theta * (cut - cell.centre))
                jacobian[k][k] += sign * cell.theta
                for j, end in ((i - 1, -1), (i, 1)):
                    if 0 <= j < count:
                        pull = 1 + (cut - cell.centre) * (self.cuts[j] - cell.centre) / cell.variance
                        jacobian[k][j] += sign * end * densities[j] / cell.q * pull
        return residual, list(jacobian)

    def __call__(self, working: float) -> Enclosed:
        digits, side = math.ceil(working) + _GUARD_DIGITS, self.axis.side or 1
        with working_bits(bits_for(digits) + 64), progress("refining the cuts", "cells") as advance:
            log_mass = self.problem.prior_moments(digits)[0]
            scale, rows = (-log_mass).exp(), []
            inner = [self._gap(cut) for cut in self.cuts][::side]
            for ends in list(pairwise([self.axis.gap_range[0], *inner, self.axis.width]))[::side]:
                rows.append([value * scale for value in self._integrals(ends, digits)])
                advance(1)
            densities, errors = list[Ball](), list[Ball]()

            def system(cuts: Vector) -> tuple[Vector, list[Vector]]:
                for k, (old, new, error) in enumerate(zip(self.cuts, cuts, errors, strict=False)):
                    if not abs(new - old) < error * _THIN:
                        raise PrecisionNotReached(_FLAT)
                    for j, value in enumerate(self._sliver(old, new, error, digits)):
                        rows[k][j] += value * scale
                        rows[k + 1][j] -= value * scale
                self.cuts, members = list(cuts), [member(self.problem, row[0], row[1] / row[0]) for row in rows]
                densities[:] = [self._densities(cut, digits)[0] * scale for cut in cuts]
                errors[:] = [min(a.variance, b.variance, key=float).sqrt() for a, b in pairwise(members)]
                return self._equations(members, densities)

            found = converge(system, self.cuts) if self.cuts else []
            if found is None or not all(cut.rad() < error * _THIN for cut, error in zip(found, errors, strict=True)):
                raise PrecisionNotReached(_FLAT)
            return self._enclosed(rows, densities, found, log_mass)

    def _enclosed(self, rows: list[list[Ball]], densities: Vector, cuts: Vector, log_mass: Ball) -> Enclosed:
        """The cells inherit the doubt about the cuts."""
        members = []
        for i, (q, moment, *_) in enumerate(rows):
            centre = moment / q
            for j in range(max(i - 1, 0), min(i + 1, len(cuts))):
                moved = densities[j] * (cuts[j] - self.cuts[j])
                q, centre = widen(q, moved), widen(centre, moved * (cuts[j] - centre) / q)
            members.append(member(self.problem, q, centre))
        totals = [sum(column, ZERO) for column in zip(*rows, strict=True)]
        if not widen(totals[0] - 1, 8 * totals[0].rad()).contains(0):
            raise PrecisionNotReached("the cells' masses do not sum to one", 0)
        return Enclosed(members, -totals[2], None if self.formula is None else log_mass - totals[3], cuts)
