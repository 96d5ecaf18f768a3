"""That ψ is finite, real and strictly convex: by proof where one is found, or by a search for a witness."""

from collections.abc import Callable, Sequence
from functools import cached_property

import sympy as sp
from flint import arb

from derive.errors import InvalidInput
from derive.evaluation.balls import Ball, Vector, ball_sign, dot, finite, pivots, scale_of, sharpen, solve, square
from derive.evaluation.on_balls import across_holes, ball
from derive.numerics.domains.region import SAMPLE_BITS, Region, trial_values
from derive.numerics.sums.summation import require_summable
from derive.precision import working_bits
from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.field import Field
from derive.symbolic.matrices import eliminate
from derive.symbolic.rational_functions import DivisionByZero, TooLarge
from derive.symbolic.roots import Unsolved, roots
from derive.symbolic.shared_parts import Differentiator, holds, substitute

CONVEX, NOT_REAL, NOT_CONVEX, FLAT, UNSURE = "convex", "not real", "not convex", "flat", "too near flat to tell"


class Convexity:
    def __init__(self, psi: sp.Expr, space: Region) -> None:
        self.psi, self.space = psi, space
        # Such a function is strictly convex everywhere if it is anywhere.
        self._is_cumulant = isinstance(psi, Cumulant) and psi.args[1:] == space.theta
        differentiate, theta = Differentiator(), space.theta
        self.gradient = [differentiate(psi, t) for t in theta]
        size = range(len(theta))
        self.hessian = [differentiate(self.gradient[min(i, j)], theta[max(i, j)]) for i in size for j in size]

    @cached_property
    def jet(self) -> Callable[..., Vector]:
        """ψ, its gradient and its Hessian, in one flat list."""
        return across_holes(self.space.function([self.psi, *self.gradient, *self.hessian]))

    @cached_property
    def value(self) -> Callable[..., Vector]:
        """ψ alone, which is far cheaper than the jet where it turns out not to be real."""
        return self.space.function([self.psi])

    def metric(self, point: Vector) -> list[list[Ball]]:
        return square(self.jet(*point)[1 + len(point) :])

    def verdict(self, point: Vector) -> str:
        def tests() -> list[Ball]:
            values = self.jet(*point)
            return [values[0], *pivots(square(values[1 + len(point) :]))]

        with working_bits(128):
            if not finite(across_holes(self.value)(*point)):
                return NOT_REAL
            values = sharpen(tests, lambda found: finite(found) and bool(ball_sign(found[-1])), most=1024)
        if not finite(values):
            return NOT_REAL
        if values[-1].contains(0) and self._is_cumulant:  # at 0 no end is favoured
            origin = [arb(0)] * len(point)
            if not all(x.is_zero() for x in point) and self.verdict(origin) == CONVEX:
                return CONVEX
        return {1: CONVEX, -1: NOT_CONVEX, 0: FLAT if values[-1].is_zero() else UNSURE}[ball_sign(values[-1])]

    def complaint(self, point: Vector, verdict: str) -> InvalidInput:
        where = self.space.describe(point)
        if verdict == NOT_REAL:
            with working_bits(128):
                self.jet(*point)
            require_summable(self.psi, where)
            return InvalidInput(f"psi is not finite and real at {where}")
        if verdict == NOT_CONVEX:
            return InvalidInput(f"psi is not convex at {where}: its Hessian has a negative eigenvalue")
        if direction := self._flat_direction(point):
            return InvalidInput(
                f"the family is not minimal: psi is linear along ({', '.join(map(str, self.space.theta))}) = "
                f"({direction}), so it is not strictly convex; drop or fix a redundant parameter"
            )
        return InvalidInput(f"psi is not strictly convex at {where}: its Hessian is singular")

    def _flat_direction(self, point: Vector) -> str:
        """A null vector of the Hessian that is still one at a point nearby."""
        with working_bits(SAMPLE_BITS):
            metric = self.metric(point)
            last = len(pivots(metric)) - 1
            head = solve([row[:last] for row in metric[:last]], [-row[last] for row in metric[:last]]) if last else []
            direction = [*head, arb(1), *[arb(0)] * (len(point) - last - 1)]
            nearby = self.metric([(x + scale_of(x) * (k + 1) / 4096).mid() for k, x in enumerate(point)])
            if not all(dot(row, direction).contains(0) for row in nearby):
                return ""
            return ", ".join("0" if v.contains(0) else f"{float(v):.4g}" for v in direction)

    def require_convex(self, region: Region) -> None:
        count = 40 if len(region.theta) == 1 else 16 if len(region.theta) < 4 else 6
        if self._is_cumulant and self.verdict(region.samples(1, 4)[0]) == CONVEX:
            return
        verdicts = [(point, self.verdict(point)) for point in region.samples(count, 4)]
        if any(verdict == CONVEX for _, verdict in verdicts):  # one such point proves that the family is minimal
            verdicts = [(point, verdict) for point, verdict in verdicts if verdict != UNSURE]
        for point, verdict in [*verdicts, *((point, self.verdict(point)) for point in self._suspects(region))]:
            if verdict != CONVEX:
                raise self.complaint(point, verdict)
        if len(region.theta) == 1:
            self.prove_convex(region)
        for point in region.samples(count // 2, 30):  # far out, only a proved failure counts
            with working_bits(256):
                if pivots(square(self.space.function(self.hessian)(*point)))[-1] < 0:
                    raise self.complaint(point, NOT_CONVEX)

    def prove_convex(self, region: Region) -> bool:
        """By the signs of the leading minors. False if one is unknown; raises if there is a witness against it."""
        if holds(Cumulant, self.psi):  # cumulant functions are convex, but what else ψ holds cannot be examined
            return self._is_cumulant
        field, size = Field(region.positive), len(region.theta)
        try:
            rows = square(list(map(field, self.hessian)))
            minors = [eliminate([row[:k] for row in rows[:k]], invert=False)[0] for k in range(1, size + 1)]
        except (TooLarge, DivisionByZero):
            return False
        for minor in minors:
            signs = region.signs(field.expression(minor)) or {}
            if (witness := signs.get(-1)) and (verdict := self.verdict(witness)) != CONVEX:
                raise self.complaint(witness, verdict)
            if signs.keys() != {1}:
                return False
        return True

    def _suspects(self, region: Region) -> Sequence[Vector]:
        """The origin, and in one dimension the zeros of ψ'', which samples would miss."""
        with working_bits(SAMPLE_BITS):
            points = [[arb(0)] * len(region.theta)]
            if len(region.theta) == 1:
                (curvature,) = substitute(self.hessian, trial_values(region.constants))
                try:
                    zeros = [ball(root) for root in roots(Field(), curvature, region.theta[0])]
                except Unsolved:
                    zeros = []
                points += [[zero] for zero in zeros if zero.is_finite() and finite(self.jet(zero))]
            return [point for point in points if region.side(point) > 0]
