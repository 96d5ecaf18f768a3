"""Newton's method on the cut points of a one-dimensional book, to any number of digits.

The unknowns are the cuts; (5) and (6) give each cell's λ, and (11) asks that neighbours agree at their cut.
The cells are integrated once. After that a cut only moves across a sliver, which a few Gauss nodes cover.
"""

import math
from itertools import pairwise

import numpy as np
import sympy as sp
from flint import arb, arb_mat

from derive.coding.smml.assertions import CellAssertion, Enclosed, member
from derive.coding.smml.marginal import MarginalDensity
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import ONE, ZERO, Ball, Vector, log_size, to_rational, widen
from derive.evaluation.on_balls import ball, lambdify
from derive.numerics.cells import Bounds, Cell
from derive.numerics.domains.features import Feature
from derive.numerics.integrate.integrand import Integrand, Request
from derive.numerics.integrate.iterated import integrate
from derive.precision import bits_for, working_bits
from derive.progress import progress

_GUARD_DIGITS, _STEPS = 5, 40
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

    @property
    def _gaussian(self) -> bool:
        gap = self.axis.gap
        polynomial = self.formula is not None and all(e.is_polynomial(gap) for e in self.observables)
        return polynomial and sp.degree(self.formula, gap) == 2

    def require_feasible(self, digits: int) -> None:
        """The work is about the number of cells times digits^2.5."""
        if self._gaussian:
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
        if self._gaussian:
            return _gaussian_integrals(sp.Poly(self.formula, gap), [sp.Poly(e, gap) for e in self.observables], ends)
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
        sums = []
        for count in (nodes := math.ceil(digits / thinness / 2), nodes + 1):
            rule = [arb.legendre_p_root(count, k, weight=True) for k in range(count)]
            rows = [
                [w * value for value in self._densities(start + (end - start) * (x + 1) / 2, digits)] for x, w in rule
            ]
            sums.append([sum(column, ZERO) * (end - start) / 2 for column in zip(*rows, strict=True)])
        return [widen(fine, fine - coarse) for coarse, fine in zip(*sums, strict=True)]

    def _correction(self, members: list[CellAssertion], densities: Vector) -> list[Ball]:
        count = len(self.cuts)
        jacobian, residual = arb_mat(count, count), arb_mat(count, 1)
        for k, cut in enumerate(self.cuts):
            for i, sign in ((k, 1), (k + 1, -1)):
                cell = members[i]
                residual[k, 0] += sign * (cell.q.log() + cell.fit + cell.theta * (cut - cell.centre))
                jacobian[k, k] += sign * cell.theta
                for j, end in ((i - 1, -1), (i, 1)):
                    if 0 <= j < count:
                        pull = 1 + (cut - cell.centre) * (self.cuts[j] - cell.centre) / cell.variance
                        jacobian[k, j] += sign * end * densities[j] / cell.q * pull
        return list(jacobian.solve(residual, nonstop=True).entries()) if count else []

    def __call__(self, working: float) -> Enclosed:
        digits, side = math.ceil(working) + _GUARD_DIGITS, self.axis.side or 1
        with working_bits(bits_for(digits) + 64), progress("refining the cuts", "cells") as advance:
            log_mass = self.problem.prior_moments(digits)[0]
            scale, rows = (-log_mass).exp(), []
            inner = [self._gap(cut) for cut in self.cuts][::side]
            for ends in list(pairwise([self.axis.gap_range[0], *inner, self.axis.width]))[::side]:
                rows.append([value * scale for value in self._integrals(ends, digits)])
                advance(1)
            for _ in range(_STEPS):
                members = [member(self.problem, row[0], row[1] / row[0]) for row in rows]
                densities = [self._densities(cut, digits)[0] * scale for cut in self.cuts]
                steps = self._correction(members, densities)
                errors = [min(a.variance, b.variance, key=float).sqrt() for a, b in pairwise(members)]
                if not all(abs(step) < error / 100 for step, error in zip(steps, errors, strict=True)):
                    break
                if all(abs(step.mid()) <= 4 * step.rad() for step in steps):
                    return self._enclosed(rows, densities, steps, log_mass)
                for k, (cut, step) in enumerate(zip(self.cuts, steps, strict=True)):
                    self.cuts[k] = (cut - step).mid()
                    for j, value in enumerate(self._sliver(cut, self.cuts[k], errors[k], digits)):
                        rows[k][j] += value * scale
                        rows[k + 1][j] -= value * scale
        raise PrecisionNotReached(_FLAT)

    def _enclosed(self, rows: list[list[Ball]], densities: Vector, steps: Vector, log_mass: Ball) -> Enclosed:
        """Each cut is within twice its next Newton step of the solution, and the cells inherit that doubt."""
        cuts = [widen(cut, 2 * step) for cut, step in zip(self.cuts, steps, strict=True)]
        members = []
        for i, (q, moment, *_) in enumerate(rows):
            centre = moment / q
            for j in range(max(i - 1, 0), min(i + 1, len(cuts))):
                moved = 2 * densities[j] * steps[j]
                q, centre = widen(q, moved), widen(centre, moved * (cuts[j] - centre) / q)
            members.append(member(self.problem, q, centre))
        totals = [sum(column, ZERO) for column in zip(*rows, strict=True)]
        if not widen(totals[0] - 1, 8 * totals[0].rad()).contains(0):
            raise PrecisionNotReached("the cells' masses do not sum to one", 0)
        return Enclosed(members, -totals[2], None if self.formula is None else log_mass - totals[3], cuts)


def _gaussian_integrals(exponent: sp.Poly, observables: list[sp.Poly], ends: Bounds) -> list[Ball]:
    """The moments of exp(a z² + b z + c) over an interval: the first by erfc, and the others by parts."""
    a, b, c = map(ball, exponent.all_coeffs())
    centre, root = -b / (2 * a), (-a).sqrt()
    points = [None if end is None else ball(end) for end in ends]
    flip = -1 if points[0] is None or points[0] < centre else 1  # so that erfc is small in a tail cell
    tails = [
        arb(1 - flip * side) if z is None else (flip * root * (z - centre)).erfc()
        for side, z in zip((-1, 1), points, strict=True)
    ]
    moments = [flip * (tails[0] - tails[1]) * (c - a * centre * centre).exp() * arb.pi().sqrt() / (2 * root)]
    heights = [
        (z, side * ((a * z + b) * z + c).exp()) for side, z in zip((-1, 1), points, strict=True) if z is not None
    ]
    for k in range(max(observable.degree() for observable in observables)):
        boundary = sum((height * (z**k if k else ONE) for z, height in heights), ZERO)
        moments.append((boundary - b * moments[k] - k * moments[k - 1]) / (2 * a))
    return [moments[0], *(sum((ball(v) * moments[k] for (k,), v in e.terms()), ZERO) for e in observables)]
