"""Equations (6) and (7) in ball arithmetic, for books in one dimension."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from derive.coding.smml.problem import Problem
from derive.coding.smml.record import stored
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import NAN, ONE, ZERO, Ball, Vector, finite
from derive.evaluation.on_balls import across_holes, ball, lambdify
from derive.inference.digits import certain_digits, certify, rounded
from derive.precision import bits_for, current_bits, working_bits

DOUBLE_DIGITS = 15


class CellAssertion(NamedTuple):
    """A cell's assertion. `fit` is θ·centre − nψ; `scales` are the standard errors of θ, η and `standard`."""

    q: Ball
    centre: Ball
    theta: Ball
    standard: Ball
    fit: Ball
    variance: Ball
    scales: Vector
    proved: bool = True  # whether every radius is a bound, given those of q and the centre


def member(problem: Problem, q: Ball, centre: Ball) -> CellAssertion:
    geometry, n = problem.geometry, problem.n
    (t,), (value,) = geometry.theta, geometry.model.standard.values
    start = problem.dual.theta(np.array([[float(centre)]]))[0, 0]
    if not (q > 0 and np.isfinite(start)):
        return CellAssertion(q, centre, NAN, NAN, NAN, NAN, [NAN] * 3)
    expressions = [geometry.model.psi, geometry.eta[0], value, geometry.metric[0, 0], sp.diff(value, t)]
    function = across_holes(lambdify((t,), expressions))
    theta = problem.likelihood.refine([(centre / n).mid()], [arb(start)], current_bits() - 24)[0].mid()
    psi, eta, standard, metric, slope = function(theta)
    error, gap = 1 / (n * metric).sqrt(), centre - n * eta
    doubt = arb(0, 2 * (gap * error**2).abs_upper())
    # The root lies within the doubt if the metric keeps half its size there. Near a hole in ψ no ball can show that.
    *_, metrics, slopes = function(theta + doubt)
    proved = bool(2 * metrics > metric) and slopes.is_finite()
    standard += (slopes if proved else slope) * doubt
    scales = [error, metric * error, abs(slope) * error]
    return CellAssertion(
        q, centre, theta + doubt, standard, theta * centre - n * psi + doubt * gap, n * metric, scales, proved
    )


def boundary_member(problem: Problem, q: Ball, total: int, log_carrier: Ball, side: int) -> CellAssertion:
    """A cell that holds only the first or the last count asserts the limit in which that count is certain."""
    model = problem.geometry.model
    try:
        limit = sp.limit(model.standard.values[0], model.theta[0], side * sp.oo)
    except (NotImplementedError, ValueError):
        limit = sp.nan
    standard = {sp.oo: arb.pos_inf(), -sp.oo: arb.neg_inf()}.get(limit, ball(limit) if limit.is_finite else NAN)
    return CellAssertion(q, arb(total), arb.pos_inf() * side, standard, -log_carrier, ZERO, [ONE] * 3)


@dataclass(frozen=True)
class Enclosed:
    """`constant` is C and `entropy` I₀. `cuts` are totals."""

    members: list[CellAssertion]
    constant: Ball
    entropy: Ball | None
    cuts: Vector = ()

    @property
    def length(self) -> Ball:
        return self.constant - sum((m.q * (m.q.log() + m.fit) for m in self.members), ZERO)

    def columns(self, n: int) -> tuple[list[Ball], list[Ball]]:
        """Everything that is reported, and the scale against which each is zero."""
        values = [x for m in self.members for x in (m.q, m.theta, m.centre / n, m.standard)]
        scales = [x for m in self.members for x in (m.q, *m.scales)]
        values += [*(cut / n for cut in self.cuts), self.length]
        scales += [*(m.scales[1] for m in self.members[: len(self.cuts)]), ONE]
        return (values, scales) if self.entropy is None else ([*values, self.length - self.entropy], [*scales, ONE])


def reported(compute: Callable[[float], Enclosed], n: int, digits: int | None) -> dict[str, Any]:
    """The fields of a record: doubles, or mpmath's numbers with the digits asked for."""
    last: list[tuple[Enclosed, list[Ball], list[Ball]]] = []

    def values(working: float) -> Vector:
        with working_bits(bits_for(working) + 64):
            found = compute(working)
            last[:] = [(found, *found.columns(n))]
        return last[0][1]

    if digits is None:
        balls = values(DOUBLE_DIGITS + 6)
        if not last[0][0].length.is_finite():
            raise PrecisionNotReached("the length of the book cannot be found: a cell's assertion is out of reach", 0)
        reached = int(max(0, min(DOUBLE_DIGITS, certain_digits(balls, lambda: last[0][2]))))
        numbers = np.array([float(rounded(value, 20)) for value in balls])
    else:
        numbers, reached = stored(certify(values, digits, lambda: last[0][2], cheap=False), digits), digits
    found, balls, _ = last[0]
    count = 4 * len(found.members)
    table, at = numbers[:count].reshape(-1, 4), count + len(found.cuts)
    errors = [float(b.rad()) + abs(float(b)) * 10.0 ** -(digits or 16) if finite([b]) else np.inf for b in balls[at:]]
    fields: dict[str, Any] = {"q": table[:, 0], "theta": table[:, 1:2], "eta": table[:, 2:3], "standard": table[:, 3:]}
    fields |= dict(zip(("length", "excess"), numbers[at:].tolist(), strict=False))
    fields |= dict(zip(("length_error", "excess_error"), errors, strict=False))
    fields |= {"cuts": numbers[count:at]} if found.cuts else {}
    return {**fields, "digits": reached, "precise": digits is not None}
